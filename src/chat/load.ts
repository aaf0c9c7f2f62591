import type { UIMessage } from 'ai'
import { SessionNotFoundError } from '../contract/errors.ts'
import { checkPageOptions, pageOf, type PageOptions, type Placed, turnsFor } from '../projections/paging.ts'
import type { ChatAddress } from './address.ts'
import { type Conversation, conversationIn, eventsOf, type Exchange, isRefused, storedTails } from '../integrations/ai-sdk/ui/conversation.ts'
import { promptMessage } from '../formats/ui-prompts.ts'
import { type Rating, ratingsIn } from './ratings.ts'
import { type ChatStatus, StoredAnswer } from '../conversation/page/page-answer.ts'

export interface StoredChat<Message extends UIMessage = UIMessage> {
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
  /** The ids of these prompts that the provider refused, if any. The model is not sent them. */
  readonly refused?: string[]
  /** By message id, if there are any. A page may have some for older messages, and these replace the older page's. */
  readonly ratings?: Record<string, Rating | null>
}

type Item = Exchange | StoredAnswer
type State = Pick<StoredChat, 'status' | 'resumeFrom' | 'error'>

/** The messages of the newest exchanges, as many as a page needs, and the state that the last one leaves the chat in. */
async function itemsIn(
  chat: ChatAddress,
  { exchanges, tail }: Conversation,
  limit = Infinity,
): Promise<{ placed: Placed<Item>[]; state: State }> {
  const placed: Placed<Item>[] = []
  let state: State | undefined
  for (const exchange of exchanges.toReversed()) {
    if (placed.length > limit) break
    if (!state && tail.isRunning) state = { status: 'running', resumeFrom: exchange.answerFrom }
    else {
      const answer = await StoredAnswer.of(chat, exchange)
      answer.end()
      state ??= { status: answer.status, ...(answer.status === 'failed' && { error: answer.errorText }) }
      if (answer.isShown) placed.push([answer, exchange.afterPrompt])
    }
    if (exchange.prompt) placed.push([exchange, exchange.prompt.event.seq])
  }
  return { placed: placed.toReversed(), state: state ?? { status: 'idle' } }
}

/** Everything that was said and not taken back, compacted or not, or one page of it. Rejects if there is no such chat. */
export async function readChat(chat: ChatAddress, options: PageOptions): Promise<StoredChat> {
  checkPageOptions(options)
  const { limit, before } = options
  const readTail = storedTails(chat.log.sessions.core, chat.id, before)
  for (let turns = turnsFor(limit); ; turns *= 2) {
    const conversation = conversationIn(await readTail(turns))
    const { placed, state } = await itemsIn(chat, conversation, limit)
    const page = pageOf(placed, limit, conversation.tail.from === 0)
    if (!page) continue
    const messages = await Promise.all(
      page.items.map((item) =>
        item instanceof StoredAnswer ? item.message() : promptMessage(item.prompt!, chat.files),
      ),
    )
    const refused = page.items.flatMap((item) =>
      item instanceof StoredAnswer || !isRefused(item) ? [] : item.prompt!.id,
    )
    const mayBeShown = (id: string): boolean => page.before !== undefined || messages.some((each) => each.id === id)
    const isWholeChat = before === undefined && page.before === undefined
    const ratings = [...ratingsIn(eventsOf(conversation.tail))].filter(
      ([id, rating]) => mayBeShown(id) && (rating || !isWholeChat),
    )
    return {
      messages,
      ...(before === undefined && state),
      ...(page.before !== undefined && { before: page.before }),
      ...(refused.length > 0 && { refused }),
      ...(ratings.length > 0 && { ratings: Object.fromEntries(ratings) }),
    }
  }
}

/** A chat that does not exist yet has no messages. */
export const loadChat = (chat: ChatAddress, options: PageOptions = {}): Promise<StoredChat> =>
  readChat(chat, options).catch((error: unknown) =>
    error instanceof SessionNotFoundError ? { messages: [], status: 'idle' } : Promise.reject(error),
  )
