import { quote } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import type { SessionView } from './corpus.ts'
import { queryError } from './errors.ts'
import { addLinks, type LinksOfEvent, linksOf, noLinks } from './event-links.ts'
import type { EventRecord, SessionRecord } from './records.ts'

export interface SessionTree {
  readonly session: SessionRecord
  /** Oldest first. */
  readonly descendants: SessionTree[]
}

export type SessionTrace = {
  readonly target: SessionRecord
  /** Nearest first. */
  readonly ancestors: SessionRecord[]
  readonly descendants: SessionTree[]
} & (
  | { readonly complete: true; readonly root: SessionRecord }
  | { readonly complete: false; readonly unresolvedParentId: string }
)

export interface EventTrace extends LinksOfEvent {
  readonly session: SessionHeader
  readonly target: EventRecord
  readonly sourceEventSeqs: number[]
}

function descendantsOf(target: SessionRecord, records: readonly SessionRecord[]): SessionTree[] {
  const oldestFirst = records.toSorted(
    ({ header: a }, { header: b }) => a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1),
  )
  const trees = new Map<string | undefined, SessionTree>(
    oldestFirst.map((session) => [session.header.id, { session, descendants: [] }]),
  )
  for (const tree of trees.values()) trees.get(tree.session.header.parentSession)?.descendants.push(tree)
  return trees.get(target.header.id)!.descendants
}

export function traceSession(target: SessionRecord, records: readonly SessionRecord[]): SessionTrace {
  const byId = new Map(records.map((record) => [record.header.id, record]))
  const line = new Set([target])
  let oldest = target
  for (let parent; (parent = byId.get(oldest.header.parentSession as string)); oldest = parent) {
    if (line.has(parent)) throw queryError('INVALID_LINEAGE', `session ${quote(parent.header.id)} is its own ancestor`)
    line.add(parent)
  }
  const trace = { target, ancestors: [...line].slice(1), descendants: descendantsOf(target, records) }
  const unresolvedParentId = oldest.header.parentSession
  return unresolvedParentId === undefined
    ? { ...trace, complete: true, root: oldest }
    : { ...trace, complete: false, unresolvedParentId }
}

export function traceEvent(view: SessionView, seq: number): EventTrace {
  const target = view.at(seq)
  const links = noLinks()
  for (const event of view.unpackedEvents()) addLinks(links, event)
  return {
    session: view.header,
    target: view.recordOf(target),
    ...linksOf(links, seq),
    sourceEventSeqs: [...(target.sourceEventSeqs ?? [])],
  }
}
