// The chunks that bring a page's copy of an answer level with the log's.
import type { PageAnswer } from '../conversation/page/page-answer.ts'
import type { UiChunk } from '../conversation/page/protocol.ts'
import type { Fields } from '../events/json.ts'
import type { Reply } from './replies.ts'

/** For a page that has none of the answer. `ending` is from `answer.end()`, whose closing chunks are in the answer already. */
export function wholeAnswer({ id, isShown, chunks }: PageAnswer, ending: readonly UiChunk[] = []): UiChunk[] {
  const rest = ending.filter((chunk) => !chunks.includes(chunk))
  return isShown ? [{ type: 'start', messageId: id }, ...chunks, ...rest] : rest
}

/**
 * For a page that has posted its copy, and adds whatever it is sent to that. Its last step is sent again with all the
 * later ones, unless the copy is up to date but for the replies that it brings.
 */
export function catchUp(posted: readonly Fields[], answer: PageAnswer, replies: readonly Reply[]): UiChunk[] {
  const { parts } = answer.builder
  const isSame = (part: Fields, index: number): boolean =>
    replies.some((reply) => reply.part === part) ||
    (part.state === posted[index]?.state && part.text === posted[index]?.text)
  if (posted.length === parts.length && parts.every(isSame)) return []
  const stepsOnPage = posted.filter(({ type }) => type === 'step-start').length
  const stepStarts = answer.chunks.flatMap(({ type }, index) => (type === 'start-step' ? [index] : []))
  const from = stepsOnPage === 0 ? 0 : (stepStarts[stepsOnPage - 1] ?? Infinity) + 1
  return [{ type: 'reset-step' }, ...answer.chunks.slice(from)]
}
