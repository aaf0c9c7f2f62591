// A log's last turns as a page has them: prompts, each with its answer, and without what was taken back.
import { type Envelope, isNewMessage, isReplacementSurfaceEvent } from '../../../events/event.ts'
import { fieldsOf, isName, itemsOf } from '../../../events/json.ts'
import { isPackedRow } from '../../../events/packed-rows.ts'
import {
  APPROVALS,
  APPROVAL_EVENT,
  RATING_EVENT,
  REWIND_EVENT,
  STOP_EVENT,
  UI_EVENT,
  UI_PROMPT_EVENT,
} from '../../../events/vocabulary.ts'
import { isRetraction } from '../../../recorder/replacements.ts'
import { withoutRewound } from '../../../recorder/rewind.ts'
import type { Session } from '../../../session/session.ts'
import { messageIn } from '../../../session/surface.ts'
import type { StoreCore } from '../../../store/store-core.ts'
import { readTail, type Tail, tailOfTimeline } from '../../../store/tails.ts'

export interface Prompt {
  readonly id: string
  readonly event: Envelope
  /** The payload of its `turnlog/ui-prompt` event, if it has one. */
  extras?: unknown
}

/** A prompt, and all that follows it up to the next. The first exchange of a log may lack a prompt, and so may an imported one. */
export interface Exchange {
  readonly prompt?: Prompt
  /** The seq after the prompt's own events. To take the answer back is to rewind to it. */
  afterPrompt: number
  /** The seq at which the current answer begins, which is later than `afterPrompt` once an answer has been taken back. */
  answerFrom: number
  readonly events: Envelope[]
}

export interface Conversation {
  /** Oldest first. An answer whose prompt is older than the tail is left out. */
  readonly exchanges: Exchange[]
  readonly tail: Tail
}

/** Gives at least this many of a log's last turns. */
export type TailSource = (turns: number) => Promise<Tail>

const types = new Set([
  'turn/start',
  'turn/end',
  'user/message',
  'assistant/message',
  'tool/result',
  APPROVALS,
  APPROVAL_EVENT,
  RATING_EVENT,
  REWIND_EVENT,
  STOP_EVENT,
  UI_EVENT,
  UI_PROMPT_EVENT,
])

export const storedTails =
  (core: StoreCore, id: string, before?: number): TailSource =>
  (turns) =>
    readTail(core, id, { before, turns, skipChunks: true, types })

export const liveTails =
  ({ timeline }: Session): TailSource =>
  async (turns) => ({ ...(await tailOfTimeline(timeline, { turns, skipChunks: true })), isRunning: false })

export const isPrompt = (event: Envelope): boolean =>
  event.type === 'user/message' && isNewMessage(event) && messageIn(event).source.kind === 'user'

export const eventsOf = ({ records }: Tail): Envelope[] =>
  records.flatMap((record) => (!isPackedRow(record) && types.has(record.type) ? [record] : []))

const startingAt = (seq: number, prompt?: Prompt): Exchange => ({
  prompt,
  afterPrompt: seq,
  answerFrom: seq,
  events: [],
})

export function conversationIn(tail: Tail): Conversation {
  const exchanges = tail.from === 0 ? [startingAt(0)] : []
  for (const event of withoutRewound(eventsOf(tail))) {
    const last = exchanges.at(-1)
    if (isPrompt(event)) exchanges.push(startingAt(event.seq + 1, { id: String(fieldsOf(event.data).id), event }))
    else if (event.type === UI_EVENT && fieldsOf(event.data).standsAlone)
      exchanges.push({ ...startingAt(event.seq), events: [event] })
    else if (event.type === UI_PROMPT_EVENT && last?.prompt) {
      last.prompt.extras = event.data
      last.answerFrom = last.afterPrompt = event.seq + 1
    } else if (event.type === REWIND_EVENT && last?.events.length === 0) last.answerFrom = event.seq + 1
    else last?.events.push(event)
  }
  return { exchanges, tail }
}

/** Reads further and further back, until it has an exchange that passes the test, or the whole log. */
export async function findExchange(
  source: TailSource,
  isWanted: (exchange: Exchange) => boolean = () => true,
): Promise<Conversation & { exchange: Exchange | undefined }> {
  for (let turns = 1; ; turns *= 4) {
    const conversation = conversationIn(await source(turns))
    const exchange = conversation.exchanges.findLast(isWanted)
    if (exchange || conversation.tail.from === 0) return { ...conversation, exchange }
  }
}

/** An answer that has no stored id gets one from its place, which never changes. */
export function answerIdOf({ events, answerFrom }: Pick<Exchange, 'events' | 'answerFrom'>): string {
  const named = events.findLast(({ type, data }) => type === UI_EVENT && isName(fieldsOf(data).messageId))
  return named ? String(fieldsOf(named.data).messageId) : `answer-${answerFrom}`
}

export const hasMessage = (exchange: Exchange, id: string): boolean =>
  exchange.prompt?.id === id || answerIdOf(exchange) === id

/** Whether the provider refused the prompt, which has therefore left the model's context. */
export const isRefused = ({ prompt, events }: Exchange): boolean =>
  events.some(
    (event) =>
      isReplacementSurfaceEvent(event) &&
      isRetraction(messageIn(event)) &&
      itemsOf(event.sourceEventSeqs).includes(prompt?.event.seq),
  )
