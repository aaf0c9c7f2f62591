// A conversation's messages as a page shows them after a reload.
import type { Conversation } from '../conversation.ts'
import { type ChatMessage, isEmpty } from '../message.ts'
import type { RevealOptions } from './derived-chunks.ts'
import { PageAnswer } from './page-answer.ts'
import { promptMessage } from './prompt.ts'
import type { UiMessage } from './protocol.ts'

export interface ShownMessage {
  readonly source: ChatMessage
  /** Its files are only named. */
  readonly message: UiMessage
  /** False for a message of which the page has nothing. */
  readonly isShown: boolean
  readonly answer?: PageAnswer
}

export function show(
  conversation: Conversation,
  source: ChatMessage,
  isLast: boolean,
  options: RevealOptions,
): ShownMessage {
  if (source.role === 'user') return { source, message: promptMessage(source), isShown: !isEmpty(source) }
  const answer = new PageAnswer(conversation, source, options)
  answer.end({ isLast })
  return { source, message: answer.message(), isShown: answer.isShown, answer }
}

export interface ShowOptions extends RevealOptions {
  /** How many to show. The empty messages among them are given too, and do not count. */
  readonly limit?: number
  /** Whether nothing follows the last of the messages. */
  readonly endsChat: boolean
}

/** The newest of some current messages, oldest first. */
export function showNewest(
  conversation: Conversation,
  messages: readonly ChatMessage[],
  options: ShowOptions,
): ShownMessage[] {
  const { limit = Infinity, endsChat } = options
  const shown: ShownMessage[] = []
  for (let index = messages.length - 1, count = 0; index >= 0 && count < limit; index--) {
    const next = show(conversation, messages[index]!, endsChat && count === 0, options)
    shown.push(next)
    count += Number(next.isShown)
  }
  return shown.reverse()
}
