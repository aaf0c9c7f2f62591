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

/** The answer that begins at a seq, by which a page knows one that has no stored id. */
function answerFrom(events: readonly Envelope[], seq: number): Envelope[] {
  const later = events.filter((event) => event.seq >= seq)
  const end = later.findIndex(
    (event) => event.type === REWIND_EVENT || (isNewMessage(event) && messageIn(event).source.kind === 'user'),
  )
  return later
    .slice(0, end < 0 ? undefined : end)
    .filter((event) => isNewMessage(event) || (event.type === UI_EVENT && idOf(event)))
}

/** The answers that a regenerate took back. A page no longer has their ids, so they go with the one in their place. */
function earlierVersionsOf(events: readonly Envelope[], first: Envelope): Envelope[] {
  const rewinds = events.filter(({ type, seq }) => type === REWIND_EVENT && seq < first.seq)
  const last = rewinds.at(-1)
  if (!last || !answerFrom(events, last.seq + 1).includes(first)) return []
  const { from } = fieldsOf(last.data)
  const starts = rewinds.filter(({ data }) => fieldsOf(data).from === from).map(({ seq }) => seq + 1)
  const versions = [Number(from), ...starts].flatMap((seq) => answerFrom(events, seq))
  // An imported answer may follow another with no prompt between them, and is no version of it.
  return versions.some(({ data }) => fieldsOf(data).standsAlone) ? [] : versions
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
  const isWholeAnswer = !!from || all.some(({ type }) => type === UI_EVENT)
  const versions = isWholeAnswer ? [...all, ...earlierVersionsOf(events, all[0]!)] : all
  return { keys: new Set(versions.map(keyOf)), isWholeAnswer }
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
