import { isNewMessage, type SessionEvent } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { fieldsOf, type JsonObject } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { ERASURE_EVENT, KNOWN_SESSION_EVENT_TYPES, STOP_EVENT } from '../events/vocabulary.ts'
import { newEvent } from '../session/new-event.ts'
import type { Session } from '../session/session.ts'
import type { Timeline } from '../session/timeline.ts'
import { untilAborted } from '../store/abort.ts'
import type { StoreCore } from '../store/store-core.ts'

export interface EditEvent {
  readonly type: string
  readonly data: object
}

/** Events that may be appended at any point of a turn, such as a title, a rating or a stop. */
export interface Edit {
  readonly events: readonly EditEvent[]
  /** The edit is dropped if the log has gained such an event at or after this seq. An erasure counts as a new title too. */
  readonly unless?: { readonly gained: 'title' | 'prompt' | 'erasure'; readonly since: number }
  /** The edit is dropped unless the session was created at this time. An id can be deleted and used again. */
  readonly createdAt?: number
}

const isErasure = ({ type }: SessionEvent): boolean => type === ERASURE_EVENT

const IS_GAIN = {
  erasure: isErasure,
  title: (event: SessionEvent) =>
    isErasure(event) || (event.type === 'session/title' && fieldsOf(fieldsOf(event.data).source).kind !== 'fallback'),
  prompt: (event: SessionEvent) =>
    isNewMessage(event) && event.type === 'user/message' && event.data.source.kind === 'user',
}

const fetchFor = ({ log, state }: Timeline, { unless }: Edit): Promise<void> | undefined =>
  unless && log.fetch(Math.min(unless.since, state.seq), state.seq)

/** Call `fetchFor` first. */
function eventsToAppend({ log, state }: Timeline, { createdAt }: SessionHeader, edit: Edit): readonly EditEvent[] {
  const { unless, events } = edit
  if ((edit.createdAt ?? createdAt) !== createdAt) return []
  if (!unless) return events
  const since = [...log.records(Math.min(unless.since, state.seq), state.seq, { skipChunks: true })]
  return since.some((record) => !isPackedRow(record) && IS_GAIN[unless.gained](record)) ? [] : events
}

const marksFor = (type: string): { ignorable: boolean } => ({ ignorable: !KNOWN_SESSION_EVENT_TYPES.has(type) })

export function appendEvents(session: Session, events: readonly EditEvent[]): void {
  for (const { type, data } of events) session.append(type, data as JsonObject, marksFor(type) as { ignorable: true })
}

/** How long a stop waits for the turn to end. A loop of the application's own may never end it. */
const STOP_WAIT_MS = 2000

async function stopTurn({ engine, hooks }: StoreCore, session: Session): Promise<void> {
  let stopListening = (): void => {}
  const ended = new Promise<void>((resolve) => {
    stopListening = hooks.on(
      'session/event',
      (each, { type }) => void (each === session && type === 'turn/end' && resolve()),
    )
  })
  engine.turns.abort(session)
  if (session.lifecycle.inTurn) await untilAborted(ended, AbortSignal.timeout(STOP_WAIT_MS)).catch(() => {})
  stopListening()
}

/**
 * Applies an edit to a live session, without flushing. Resolves to false if the session was released before that could
 * be done. An edit with no condition is appended before the first `await`.
 */
export async function appendEdit(core: StoreCore, session: Session, edit: Edit): Promise<boolean> {
  if (edit.unless) await fetchFor(session.timeline, edit)
  if (session.isReleased) return false
  const events = eventsToAppend(session.timeline, session.header, edit)
  appendEvents(session, events)
  if (events.some(({ type }) => type === STOP_EVENT)) await stopTurn(core, session)
  return true
}

/** For a log that is locked, and has no live session. */
export async function addEdit(timeline: Timeline, header: SessionHeader, edit: Edit): Promise<void> {
  await fetchFor(timeline, edit)
  for (const { type, data } of eventsToAppend(timeline, header, edit))
    timeline.addOwn([newEvent(timeline.state, type, data, marksFor(type)) as SessionEvent])
}
