// Reads a live session's earlier events. On PostgreSQL they must have been fetched with `loadHistory`.
import { type Envelope, isSurfaceEvent } from '../events/event.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import type { Session } from './session.ts'
import { Surface, type SurfaceNode } from './surface.ts'

export function* eventsWithoutChunks(session: Session, from: number, to: number): Generator<Envelope> {
  for (const record of session.records(from, to, { skipChunks: true }))
    if (!isPackedRow(record) && record.type !== 'assistant/chunk') yield record
}

/** The surface as it was before the event at this seq. */
export function foldSurfaceAt(session: Session, seq: number): readonly SurfaceNode[] {
  const surface = new Surface()
  for (const event of eventsWithoutChunks(session, 0, seq)) if (isSurfaceEvent(event)) surface.apply(event)
  return surface.nodes
}
