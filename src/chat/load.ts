import { SessionNotFoundError } from '../contract/errors.ts'
import type { Conversation } from '../conversation/conversation.ts'
import { choicesAt } from '../conversation/message-tree.ts'
import {
  authorOf,
  type ChatMessage,
  entriesOf,
  type Entry,
  isEmpty,
  isStep,
  type MessageState,
  stateOf,
} from '../conversation/message.ts'
import type { UiMessage } from '../conversation/page/protocol.ts'
import { showNewest, type ShownMessage } from '../conversation/page/shown.ts'
import type { Rating } from '../conversation/ratings.ts'
import { withMessageFiles } from '../formats/ui-files.ts'
import { checkPageOptions, type PageOptions, turnsFor } from '../projections/paging.ts'
import { readConversation, storedTails } from '../store/conversations.ts'
import { type ChatAddress, checkServed } from './address.ts'

export type ChatStatus = 'idle' | 'running' | 'waiting' | 'interrupted' | 'failed'

export interface StoredChat<Message = UiMessage> {
  /** Oldest first. */
  readonly messages: Message[]
  /** Of the chat as a whole. A page of older messages has none. */
  readonly status?: ChatStatus
  /** Present if there are older messages. Give it to `load` to get them. */
  readonly before?: number
  /** Present while an answer is being written. That answer is not in `messages`: give this to `reconnect`. */
  readonly resumeFrom?: number
  /** If the status is `failed`, the text that the page was given. */
  readonly error?: string
  /** For each of these messages that was edited or regenerated: the ids of its versions, its own among them, oldest first. */
  readonly versions?: Record<string, string[]>
  /** If the last answer failed with no output, the ids of the versions that it was to replace. */
  readonly earlierAnswers?: string[]
  /** For each of these answers that an agent with a name gave: that name. */
  readonly authors?: Record<string, string>
  /** The ids of the prompts that the current model refuses, and is not sent. The newest page names those of older pages too. */
  readonly refused?: string[]
  /** The ids of the prompts and tool calls whose files the current model is not sent. Only the newest page has it. */
  readonly filesLeftOut?: string[]
  /** The ids of these prompts that a guardrail blocked, or whose answers it blocked, if any. */
  readonly blocked?: string[]
  /** By message id, if there are any. A page may have some for older messages, and these replace the older page's. */
  readonly ratings?: Record<string, Rating | null>
}

const STATUSES: Partial<Record<MessageState, ChatStatus>> = {
  waiting: 'waiting',
  interrupted: 'interrupted',
  failed: 'failed',
  blocked: 'failed',
}

/**
 * A cursor is the seq of a page's oldest message, and the older page reads only the log before it. This is added to it in
 * the rare case that later events have changed older messages. That page then reads to the end of the log.
 */
const READS_TO_END = 2 ** 48

function cursorAt(conversation: Conversation, oldest: ChatMessage): number {
  const earlier = [oldest.follows, oldest.follows?.follows].flatMap((message) => (message ? entriesOf(message) : []))
  const changesLater = ({ event, replacements, calls }: Entry): boolean =>
    event.seq > oldest.seq ||
    replacements.some(({ seq, reason }) => seq > oldest.seq && reason !== 'summary') ||
    calls.some(({ verdict }) => verdict && verdict.seq > oldest.seq)
  return oldest.seq + (conversation.selectedAt > oldest.seq || earlier.some(changesLater) ? READS_TO_END : 0)
}

function stateIn(conversation: Conversation, isRunning: boolean, last: ShownMessage | undefined): Partial<StoredChat> {
  if (isRunning) return { status: 'running', resumeFrom: conversation.openAnswerAt }
  const status = (last?.answer && STATUSES[stateOf(last.source)]) ?? 'idle'
  return { status, ...(status === 'failed' && { error: last?.answer?.errorText }) }
}

/** Leaves out each list or map that is empty. */
const withoutEmpty = <Value extends object>(value: Value): Partial<Value> =>
  Object.fromEntries(Object.entries(value).filter(([, field]) => Object.keys(field).length > 0)) as Partial<Value>

function aboutMessages(
  conversation: Conversation,
  shown: readonly ChatMessage[],
  isNewestPage: boolean,
  running: ChatMessage | undefined,
): Partial<StoredChat> {
  const { messages, last } = conversation
  const lastStep = messages.flatMap(({ entries }) => entries).findLast(isStep)
  const { prompts: withheld = [], files = [] } = (isNewestPage && lastStep?.leftOut) || {}
  const prompts = shown.filter(({ role }) => role === 'user')
  const blocked = messages.filter((each) => stateOf(each) === 'blocked')
  const blockedPrompts = new Set(blocked.map((each) => (each.role === 'user' ? each : each.follows)))
  const versions = [...shown, ...(running ? [running] : [])].map(
    (each) => [each.id, choicesAt(each).map(({ id }) => id)] as const,
  )
  return withoutEmpty({
    versions: Object.fromEntries(versions.filter(([, ids]) => ids.length > 1)),
    earlierAnswers: (isNewestPage && last?.role === 'assistant' && last !== running && isEmpty(last)
      ? choicesAt(last)
      : []
    ).flatMap((each) => (each === last ? [] : [each.id])),
    authors: Object.fromEntries(
      shown.flatMap((each) => (authorOf(each).name ? [[each.id, authorOf(each).name!]] : [])),
    ),
    refused: [...prompts.filter((each) => stateOf(each) === 'refused').map(({ id }) => id), ...withheld],
    filesLeftOut: [...files],
    blocked: prompts.filter((each) => blockedPrompts.has(each)).map(({ id }) => id),
  })
}

/** Everything that was said and not taken back, compacted or not, or one page of it. Rejects if there is no such chat. */
export async function readChat(chat: ChatAddress, options: PageOptions): Promise<StoredChat> {
  checkPageOptions(options)
  const { limit = Infinity, before } = options
  const end = before === undefined ? Infinity : before % READS_TO_END
  const source = storedTails(chat.log.sessions.core, chat.id, before === end ? before : undefined)
  for (let turns = turnsFor(limit + 1), withChunks = false; ;) {
    const { conversation, tail } = await readConversation(source, { turns, until: () => true, withChunks })
    checkServed(chat, tail.header)
    const running = tail.isRunning ? conversation.openAnswer : undefined
    const earlier = conversation.messages.filter((each) => each !== running && each.seq < end)
    const all = showNewest(conversation, earlier, {
      ...chat,
      limit: limit + 2,
      endsChat: before === undefined && !tail.isRunning,
    })
    const visible = all.filter(({ isShown }) => isShown)
    // The two messages before the page tell whether later events have changed them.
    if (visible.length < limit + 2 && tail.from > 0) turns *= 2
    else if (!withChunks && all.some(({ answer }) => answer?.lacksChunks)) withChunks = true
    else {
      const page = visible.slice(Math.max(0, visible.length - limit))
      const hasOlder = page.length < visible.length
      const messages = await Promise.all(page.map(({ message }) => withMessageFiles(message, chat.files)))
      const ratings = [...conversation.ratings.latest].filter(
        ([id, rating]) => hasOlder || (messages.some((each) => each.id === id) && (rating || before !== undefined)),
      )
      return {
        messages,
        ...(before === undefined && stateIn(conversation, tail.isRunning, all.at(-1))),
        ...(hasOlder && { before: cursorAt(conversation, page[0]!.source) }),
        ...aboutMessages(
          conversation,
          page.map((each) => each.source),
          before === undefined,
          before === undefined ? running : undefined,
        ),
        ...withoutEmpty({ ratings: Object.fromEntries(ratings) }),
      }
    }
  }
}

/** A chat that does not exist yet has no messages. */
export const loadChat = (chat: ChatAddress, options: PageOptions = {}): Promise<StoredChat> =>
  readChat(chat, options).catch((error: unknown) =>
    error instanceof SessionNotFoundError ? { messages: [], status: 'idle' } : Promise.reject(error),
  )
