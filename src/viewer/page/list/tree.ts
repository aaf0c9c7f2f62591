import type { SessionRow } from '../../api.ts'

export interface TreeRow {
  readonly session: SessionRow
  readonly depth: number
  readonly childCount: number
}

/** The rows in the order of a tree, the last active family first. One whose parent is not among them is a root. */
export function treeOf(sessions: readonly SessionRow[], folded: ReadonlySet<string>): TreeRow[] {
  const byId = new Map<string | undefined, SessionRow>(sessions.map((session) => [session.id, session]))
  const children = new Map<SessionRow | undefined, SessionRow[]>()
  const placed = new Set<SessionRow>()
  // The latest session places itself and its ancestors first, so each list of children comes out in order.
  const latestFirst = sessions.toSorted(
    (a, b) => (b.lastActivity ?? -1) - (a.lastActivity ?? -1) || (a.id < b.id ? -1 : 1),
  )
  for (const start of latestFirst) {
    const line = new Set<SessionRow | undefined>()
    for (let session: SessionRow | undefined = start; session && !placed.has(session);) {
      placed.add(session)
      const named = byId.get(session.parent)
      // Parents that form a loop are cut at the one that closes it.
      const parent: SessionRow | undefined = line.add(session).has(named) ? undefined : named
      if (!children.get(parent)?.push(session)) children.set(parent, [session])
      session = parent
    }
  }

  const rows: TreeRow[] = []
  const below = (parent: SessionRow | undefined, depth: number): TreeRow[] =>
    (children.get(parent) ?? [])
      .map((session) => ({ session, depth, childCount: children.get(session)?.length ?? 0 }))
      .reverse()
  for (let pending = below(undefined, 0), row; (row = pending.pop());) {
    rows.push(row)
    if (!folded.has(row.session.id)) for (const child of below(row.session, row.depth + 1)) pending.push(child)
  }
  return rows
}
