// Deleting a fork removes the only link between its parent and its own forks. They still begin with the same events.
import { SessionNotFoundError } from '../../contract/errors.ts'
import { isSurfaceEvent } from '../../events/event.ts'
import type { SessionHeader } from '../../events/header.ts'
import { readEvents } from '../../session/event-log.ts'
import { messageIn } from '../../session/surface.ts'
import { isUnreadable } from '../../store/problems.ts'
import { relativesOf } from '../../store/relatives.ts'
import type { StoreCore } from '../../store/store-core.ts'

/** How many of a log's first events are compared. A turn's first message, with its random id, is among them. */
const FIRST_EVENTS = 4

/** Erasing changes no type, time or id, so these hold in every fork whatever has been erased from each. */
async function beginningOf({ reader }: StoreCore, id: string): Promise<{ key: string; time: number } | undefined> {
  const events = await reader
    .withLog(id, async (stored) => {
      const { log, state } = (await reader.read(stored, { saveSnapshot: false })).timeline
      const end = Math.min(FIRST_EVENTS, state.seq)
      await log.fetch(0, end)
      return readEvents(log, 0, end)
    })
    .catch((error: unknown) =>
      error instanceof SessionNotFoundError || isUnreadable(error) ? [] : Promise.reject(error),
    )
  const first = events.find(isSurfaceEvent) ?? events[0]
  const messageId = first && isSurfaceEvent(first) ? messageIn(first).id : undefined
  return first && { key: JSON.stringify([first.seq, first.type, first.time, messageId]), time: events[0]!.time }
}

/** As `relativesOf`, and the sessions that were related to those through a fork which has been deleted. */
export async function allRelativesOf(core: StoreCore, header: SessionHeader): Promise<string[]> {
  const own = core.within({ tenant: header.tenant })
  const { catalog } = own.backend
  const family = new Set(await relativesOf(core, header))
  const orphans: SessionHeader[] = []
  for (const child of await catalog.children())
    if (child.seedLength && child.parentSession && !(await catalog.has(child.parentSession))) orphans.push(child)
  const beginning = orphans.length > 0 ? await beginningOf(own, header.id) : undefined
  if (!beginning) return [...family]

  const adopt = async (candidate: SessionHeader): Promise<boolean> => {
    if (family.has(candidate.id) || (await beginningOf(own, candidate.id))?.key !== beginning.key) return false
    for (const id of await relativesOf(core, candidate)) family.add(id)
    return true
  }
  const mayLackRoot = orphans.some(({ id }) => family.has(id))
  for (const orphan of orphans) await adopt(orphan)
  if (!mayLackRoot) return [...family]
  // The first of the line was created at about the time of the event that they all begin with.
  const distance = ({ createdAt }: SessionHeader): number => Math.abs(createdAt - beginning.time)
  const roots = (await own.backend.list()).sessions.map((each) => each.header).filter(({ seedLength }) => !seedLength)
  for (const root of roots.sort((a, b) => distance(a) - distance(b))) if (await adopt(root)) break
  return [...family]
}
