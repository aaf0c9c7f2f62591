// Finds the events of a message: in its own session by id or seq, and in a fork by what the fork inherited.
import { type Envelope, isNewMessage, isSurfaceEvent, restoredFrom } from '../../events/event.ts'
import { fieldsOf } from '../../events/json.ts'
import { REWIND_EVENT, UI_EVENT } from '../../events/vocabulary.ts'
import { messageIn } from '../../session/surface.ts'

/** A message in a form that holds in every fork, where an inherited event has the same id and time. */
export interface MessageTarget {
  readonly keys: ReadonlySet<string>
  /** Whether it is an answer as a page has it, with every step and result of its turns. */
  readonly isWholeAnswer: boolean
}

export interface MessageEvents {
  /** The message in all its versions, with the copies that a rewind or a notice made of it. */
  readonly messages: readonly Envelope[]
  /** The turns whose whole answer it is. */
  readonly turns: ReadonlySet<unknown>
}

function idOf(event: Envelope): unknown {
  if (event.type === UI_EVENT) return fieldsOf(event.data).messageId
  return isSurfaceEvent(event) ? messageIn(event).id : undefined
}

const keyOf = (event: Envelope): string => `${event.time} ${String(idOf(event))}`

/** An answer that has no stored id is known to a page by the seq at which it begins. */
function answerFrom(events: readonly Envelope[], seq: number): Envelope[] {
  const later = events.filter((event) => event.seq >= seq)
  const end = later.findIndex(
    (event) => event.type === REWIND_EVENT || (isNewMessage(event) && messageIn(event).source.kind === 'user'),
  )
  return later.slice(0, end < 0 ? undefined : end).filter(isNewMessage)
}

export function targetIn(events: readonly Envelope[], idOrSeq: string | number): MessageTarget | undefined {
  const bySeq = (seq: unknown): Envelope | undefined =>
    events.find((event) => event.seq === seq && isSurfaceEvent(event))
  const named = bySeq(idOrSeq)
  const id = named ? idOf(bySeq(restoredFrom(named)) ?? named) : idOrSeq
  const found = events.filter((event) => idOf(event) === id)
  const [, from] = (found.length === 0 && /^answer-(\d+)$/.exec(String(id))) || []
  const all = from ? answerFrom(events, Number(from)) : found
  if (all.length === 0) return undefined
  return { keys: new Set(all.map(keyOf)), isWholeAnswer: !!from || all.some(({ type }) => type === UI_EVENT) }
}

export function eventsOfMessage(events: readonly Envelope[], { keys, isWholeAnswer }: MessageTarget): MessageEvents {
  const turnOf = new Map<Envelope, unknown>()
  let turn: unknown
  for (const event of events) {
    if (event.type === 'turn/start') turn = fieldsOf(event.data).turn
    if (idOf(event) !== undefined) turnOf.set(event, turn)
  }
  const named = [...turnOf.keys()].filter((event) => keys.has(keyOf(event)))
  const ids = new Set(named.map(idOf))
  const versions = [...turnOf.keys()].filter((event) => ids.has(idOf(event)))
  const turns = new Set(isWholeAnswer ? versions.map((event) => turnOf.get(event)) : [])

  const messages = new Map<unknown, Envelope>()
  for (const event of events.filter(isSurfaceEvent)) {
    const { seq, surfaceOp, type } = event
    const isInAnswer = type !== 'user/message' && isNewMessage(event) && turns.has(turnOf.get(event))
    // A replacement of the same type keeps part of the message that it begins with, unless it is a summary.
    const isSummary = fieldsOf(messageIn(event).source).compactionId !== undefined
    const isRewrite = surfaceOp !== 'append' && !isSummary && messages.get(surfaceOp.start)?.type === type
    if (ids.has(idOf(event)) || isInAnswer || isRewrite || messages.has(restoredFrom(event))) messages.set(seq, event)
  }
  return { messages: [...messages.values()], turns }
}
