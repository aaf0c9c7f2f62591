// What a user does to a stored message, by the id that the page knows it by.
import { editSession } from '../edits/sender.ts'
import { branchAt } from '../recorder/branch.ts'
import { MessageNotFoundError } from '../recorder/failures.ts'
import { rewindTo } from '../recorder/rewind.ts'
import type { ChatAddress } from './address.ts'
import {
  type Conversation,
  eventsOf,
  type Exchange,
  findExchange,
  hasMessage,
  liveTails,
  storedTails,
  type TailSource,
} from '../integrations/ai-sdk/ui/conversation.ts'
import { checkedRating, ratingEdit } from './ratings.ts'

async function exchangeWith(
  { id }: ChatAddress,
  source: TailSource,
  messageId: string,
): Promise<Conversation & { exchange: Exchange }> {
  const { exchange, ...conversation } = await findExchange(source, (each) => hasMessage(each, messageId))
  if (!exchange) throw new MessageNotFoundError(id, messageId)
  return { ...conversation, exchange }
}

export async function rewindChat(chat: ChatAddress, messageId: string): Promise<void> {
  const { sessions } = chat.log
  await sessions.core.reader.peek(chat.id)
  const { lockWaitMs } = chat.runOptions
  const session = await sessions.acquire(chat.id, { lockWaitMs, history: false })
  try {
    const { prompt, afterPrompt } = (await exchangeWith(chat, liveTails(session), messageId)).exchange
    await rewindTo(session, prompt?.id === messageId ? prompt.event.seq : afterPrompt)
  } finally {
    await sessions.release(session)
  }
}

export async function branchChat(chat: ChatAddress, messageId: string, newId: string | undefined): Promise<string> {
  const { sessions, query, titles } = chat.log
  const { exchange, exchanges, tail } = await exchangeWith(chat, storedTails(sessions.core, chat.id), messageId)
  const isPrompt = exchange.prompt?.id === messageId
  const next = exchanges[exchanges.indexOf(exchange) + 1]
  const rewindFrom = isPrompt ? exchange.afterPrompt : next?.prompt?.event.seq
  // An answer's last events may be in the turn of the next prompt, and a fork can only end where a turn does.
  const lastOwn = isPrompt ? undefined : exchange.events.findLast(({ type }) => type !== 'turn/start')
  const end = eventsOf(tail).find(
    ({ type, seq }) => type === 'turn/end' && seq >= (lastOwn?.seq ?? exchange.answerFrom),
  )
  const isRunning = !next && tail.isRunning
  const boundary = isRunning ? undefined : (end?.seq ?? tail.length - 1)
  const isRewound = rewindFrom !== undefined && rewindFrom <= (boundary ?? -1)
  const child = await branchAt(sessions, chat.id, { boundary, rewindFrom: isRewound ? rewindFrom : undefined }, newId)
  try {
    const [parent] = await query.readTitleSnapshots([chat.id])
    const title = parent?.status === 'fulfilled' ? parent.value.title : undefined
    // The fork has only the titles up to its end, and the user knows the chat by its present one.
    if (title && title.eventSeq > boundary!) titles.rename(child, title.title)
  } finally {
    await sessions.release(child)
  }
  return child.id
}

export async function rateMessage(chat: ChatAddress, messageId: string, given: unknown): Promise<void> {
  const { core } = chat.log.sessions
  const rating = checkedRating(given)
  const { prompt, events } = (await exchangeWith(chat, storedTails(core, chat.id), messageId)).exchange
  const rated = prompt?.id === messageId ? prompt.event : events.findLast(({ type }) => type === 'assistant/message')
  await editSession(core, chat.id, ratingEdit({ messageId, seq: rated?.seq }, rating))
}
