// Reads one stored answer as a page has it.
import type { Conversation } from '../conversation/conversation.ts'
import type { ChatMessage } from '../conversation/message.ts'
import type { RevealOptions } from '../conversation/page/derived-chunks.ts'
import { PageAnswer } from '../conversation/page/page-answer.ts'
import type { Session } from '../session/session.ts'
import { liveTails, readConversation, type TailSource } from '../store/conversations.ts'

/** The text of a step that was cut off is only in its chunks, so the turns of such an answer are read again with those. */
export async function pageAnswerOf(
  source: TailSource,
  conversation: Conversation,
  message: ChatMessage,
  options: RevealOptions,
): Promise<PageAnswer> {
  let answer = new PageAnswer(conversation, message, options)
  if (answer.lacksChunks) {
    const until = ({ start }: Conversation): boolean => start <= conversation.start
    const { conversation: whole } = await readConversation(source, { until, withChunks: true })
    answer = new PageAnswer(whole, whole.messages.find(({ seq }) => seq === message.seq) ?? message, options)
  }
  answer.settle()
  return answer
}

/** Reads back as far as the message before the last, which shows that the last one is whole. */
export const readLastMessages = async (session: Session): Promise<Conversation> =>
  (await readConversation(liveTails(session), { until: ({ last }) => last?.follows !== undefined })).conversation

/** `undefined` if the conversation ends with a prompt. */
export async function readLastAnswer(session: Session, options: RevealOptions): Promise<PageAnswer | undefined> {
  const conversation = await readLastMessages(session)
  const { last } = conversation
  return last && last.role !== 'user' ? pageAnswerOf(liveTails(session), conversation, last, options) : undefined
}
