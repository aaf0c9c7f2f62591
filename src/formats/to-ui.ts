// A chat as its user knows it: what the page shows, and all else that the user wrote and the store still has.
import type { Conversation } from '../conversation/conversation.ts'
import type { ChatMessage } from '../conversation/message.ts'
import type { UiMessage } from '../conversation/page/protocol.ts'
import { show, showNewest } from '../conversation/page/shown.ts'
import type { Rating } from '../conversation/ratings.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { withMessageFiles } from './ui-files.ts'

/** A message that was edited away, regenerated or taken back. */
export interface TakenBackMessage {
  /** The id of the message before it, which is in `messages` or in this list. It is `null` for a first message. */
  readonly follows: string | null
  readonly message: UiMessage
}

export interface UiExport {
  readonly messages: UiMessage[]
  /** Oldest first. */
  readonly takenBack: TakenBackMessage[]
  /** Every rating that was given, oldest first. One with neither a value nor a comment removed the one before it. */
  readonly ratings: (Rating & { readonly messageId: string })[]
}

export async function uiExportOf(
  conversation: Conversation,
  isRunning: boolean,
  files: Pick<SessionFiles, 'get'>,
): Promise<UiExport> {
  const { messages: current, allMessages, openAnswer, ratings } = conversation
  const finished = current.filter((each) => !isRunning || each !== openAnswer)
  const shown = showNewest(conversation, finished, { endsChat: !isRunning }).filter(({ isShown }) => isShown)
  const shownSeqs = new Set([...shown.map(({ source }) => source.seq), openAnswer?.seq])
  const others = [...new Map(allMessages.map((each) => [each.seq, each])).values()]
    .filter(({ seq }) => !shownSeqs.has(seq))
    .map((each) => show(conversation, each, false, {}))
    .filter(({ isShown, source }) => isShown || source.role === 'user')
  const listed = new Set([...shown, ...others].map(({ source }) => source.seq))
  function idBefore(message: ChatMessage): string | null {
    let earlier = message.follows
    while (earlier && !listed.has(earlier.seq)) earlier = earlier.follows
    return earlier?.id ?? null
  }
  return {
    messages: await Promise.all(shown.map(({ message }) => withMessageFiles(message, files))),
    takenBack: await Promise.all(
      others.map(async ({ source, message }) => ({
        follows: idBefore(source),
        message: await withMessageFiles(message, files),
      })),
    ),
    ratings: ratings.given.map(({ messageId, rating }) => ({ messageId, ...rating })),
  }
}
