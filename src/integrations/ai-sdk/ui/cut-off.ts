// A failure, a crash or a stop can leave the page and the model with different amounts of an answer's last step.
import { blocksOf, textOf } from '../../../events/content.ts'
import { type Fields, fieldsOf } from '../../../events/json.ts'
import { replaceNodes } from '../../../recorder/replacements.ts'
import { callsOfLastAnswer, lastAnswerIn } from '../../../session/call-pairs.ts'
import type { Session } from '../../../session/session.ts'
import { deriveEventMessage, messageIn } from '../../../session/surface.ts'
import type { StoredAnswer } from '../../../conversation/page/page-answer.ts'

/** If it does, no step of the last answer can be missing from the model's history. */
export const endsInAnswer = ({ surfaceNodes }: Session): boolean =>
  (surfaceNodes.findLast(deriveEventMessage)?.type ?? 'assistant/message') === 'assistant/message'

/** The parts of the answer's last step, if the page has them and the model's history does not. */
export function unloggedStep(
  session: Session,
  { isCutOff, builder, from }: StoredAnswer,
): readonly Fields[] | undefined {
  if (!isCutOff || builder.stepCount === 0 || endsInAnswer(session)) return undefined
  const logged = callsOfLastAnswer(session.surfaceNodes).map(({ block }) => block.id)
  const isLogged = builder.lastStep.some(({ toolCallId }) => logged.includes(toolCallId))
  // A paced stream may not have got as far as the calls of an answer that the log has whole.
  const last = session.surfaceNodes[lastAnswerIn(session.surfaceNodes)]
  const isBehind = logged.length > 0 && last!.seq > from && !logged.some((id) => builder.toolPart(id))
  return isLogged || isBehind ? undefined : builder.lastStep
}

/** A transform that paces the stream leaves the page behind the model. After a stop, the model keeps only what was shown. */
export function trimToShownText(session: Session, shown: string): void {
  const last = session.surfaceNodes.at(-1)
  if (last?.type !== 'assistant/message' || fieldsOf(last.data).turn !== session.lifecycle.turn) return
  const message = messageIn(last)
  const isProse = blocksOf(message).every(({ type }) => type === 'text' || type === 'reasoning')
  if (!isProse || textOf(message).length <= shown.length || !textOf(message).startsWith(shown)) return
  const content = shown ? [{ type: 'text', text: shown }] : []
  replaceNodes(session, [
    { ...last, data: { ...fieldsOf(last.data), message: { ...message, content }, interrupted: true } },
  ])
}
