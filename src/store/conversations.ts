// Reads a conversation from its end, and no further back than the caller needs.
import type { TailRequest } from '../contract/tail.ts'
import { Conversation, CONVERSATION_TYPES } from '../conversation/conversation.ts'
import type { Entry } from '../conversation/message.ts'
import type { Session } from '../session/session.ts'
import type { StoreCore } from './store-core.ts'
import { readTail, type Tail, tailOfTimeline } from './tails.ts'

/** Gives at least this many of a log's last turns. */
export type TailSource<Read extends Pick<Tail, 'from' | 'records'> = Pick<Tail, 'from' | 'records'>> = (
  request: TailRequest,
) => Promise<Read>

export const storedTails =
  (core: StoreCore, id: string, before?: number): TailSource<Tail> =>
  (request) =>
    readTail(core, id, { ...request, before })

export const liveTails =
  ({ timeline }: Pick<Session, 'timeline'>): TailSource =>
  (request) =>
    tailOfTimeline(timeline, request)

export interface ReadBack {
  /** Whether enough has been read. Default: nothing is enough but the whole log. */
  readonly until?: (conversation: Conversation) => boolean
  /** How many turns to read first. */
  readonly turns?: number
  /** Chunks are needed only for the text of a step that was cut off, or is being written. */
  readonly withChunks?: boolean
}

/** Reads further and further back, until it has enough or has the whole log. */
export async function readConversation<Read extends Pick<Tail, 'from' | 'records'>>(
  source: TailSource<Read>,
  { until, turns: first = until ? 1 : Infinity, withChunks }: ReadBack = {},
): Promise<{ conversation: Conversation; tail: Read }> {
  for (let turns = first; ; turns *= 3) {
    const tail = await source(withChunks ? { turns } : { turns, skipChunks: true, types: CONVERSATION_TYPES })
    const conversation = new Conversation(tail.from, tail.records)
    if (tail.from === 0 || until?.(conversation)) return { conversation, tail }
  }
}

/** What the conversation knows of the message at this seq. It reads back only as far as that message. */
export async function readEntry(session: Session, seq: number): Promise<Entry | undefined> {
  const { conversation } = await readConversation(liveTails(session), { until: (read) => !!read.entryAt(seq) })
  return conversation.entryAt(seq)
}

/** A whole conversation, with chunks if a page is shown text that only they have. */
export async function readForPage(source: TailSource): Promise<Conversation> {
  const { conversation } = await readConversation(source)
  return conversation.output.lacksChunks
    ? (await readConversation(source, { withChunks: true })).conversation
    : conversation
}
