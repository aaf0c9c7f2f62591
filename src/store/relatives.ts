// Which sessions belong with one another, by the parent that each header names.
import type { SessionHeader } from '../events/header.ts'
import type { StoreCore } from './store-core.ts'

/** Everything that shares an ancestor with a session, itself first. A deleted parent still joins its children. */
export async function relativesOf(core: StoreCore, { id, tenant }: SessionHeader): Promise<string[]> {
  const { backend } = core.within({ tenant })
  const links = new Map<string, string[]>()
  for (const { id: child, parentSession: parent = child } of await backend.catalog.children())
    for (const [from, to] of [
      [child, parent],
      [parent, child],
    ] as const)
      if (!links.get(from)?.push(to)) links.set(from, [to])
  const family = new Set([id])
  // A set is iterated to its growing end.
  for (const member of family) for (const linked of links.get(member) ?? []) family.add(linked)
  const isOutside = (member: string): Promise<boolean> =>
    core.reader.peek(member).then(
      ({ header }) => header.tenant !== tenant,
      // One that is gone is passed over later, and one that cannot be read is reported.
      () => false,
    )
  const relatives: string[] = []
  for (const member of family) if (!(await isOutside(member))) relatives.push(member)
  return relatives
}

/** Gives a function that lists a session's subagents and theirs, each before its parent, as the store stands now. */
export async function subagentFinder({
  backend,
}: StoreCore): Promise<(parent: Pick<SessionHeader, 'id' | 'tenant'>) => string[]> {
  const byParent = new Map<unknown, SessionHeader[]>()
  for (const header of await backend.catalog.children({ mayLag: true }))
    if (header.origin === 'subagent' && !byParent.get(header.parentSession)?.push(header))
      byParent.set(header.parentSession, [header])
  return ({ id, tenant }) => {
    const line = new Set([id])
    for (const parent of line)
      for (const child of byParent.get(parent) ?? []) if (child.tenant === tenant) line.add(child.id)
    return [...line].slice(1).reverse()
  }
}
