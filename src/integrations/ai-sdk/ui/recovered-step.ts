// Brings a page's last step level with the log, before a recovery goes on from there.
import type { UIMessageChunk } from 'ai'
import { callsOfLastAnswer, lastAnswerIn } from '../../../session/call-pairs.ts'
import type { Session } from '../../../session/session.ts'
import { parseInput } from '../from-blocks.ts'
import type { AnswerStream } from '../../../chat/answer-stream.ts'
import { DerivedChunks } from '../../../conversation/page/derived-chunks.ts'
import { isPending, isToolPart } from '../../../conversation/page/message-builder.ts'
import type { AnswerSource, StoredAnswer } from '../../../conversation/page/page-answer.ts'

/** Returns whether the page has the stored final answer whole. If not, the recovery's first step writes it again. */
export function prepareForFinalAnswer(answer: AnswerStream, stored: StoredAnswer): boolean {
  const { lastStep, stepCount } = answer.builder
  const isInLastStep = stepCount > 0 && !lastStep.some((part) => isToolPart(part) && !part.providerExecuted)
  if (isInLastStep && !stored.endsWithWholeStep) answer.restartStep()
  return isInLastStep && stored.endsWithWholeStep
}

/** Ends the text of the last stored answer, and shows each result that the page lacks, so that no tool is left spinning. */
export async function settleCalls(
  answer: AnswerStream,
  session: Session,
  source: AnswerSource,
  answerFrom: number,
): Promise<void> {
  const { builder } = answer
  const nodes = session.surfaceNodes
  const place = lastAnswerIn(nodes)
  const derived = new DerivedChunks(source.files, builder, { redactToolErrors: source.redactToolErrors })
  const isProseEnd = ({ type }: UIMessageChunk): boolean => type === 'text-end' || type === 'reasoning-end'
  for (const chunk of builder.closingChunks('').filter(isProseEnd)) answer.write(chunk)
  for (const { block, answeredAt } of callsOfLastAnswer(nodes)) {
    const [toolCallId, result] = [String(block.id), answeredAt === undefined ? undefined : nodes[place + answeredAt]]
    const isOfThisAnswer = nodes[place]!.seq > answerFrom
    const part = builder.toolPart(toolCallId)
    if (!result || (part ? !isPending(part) : !isOfThisAnswer)) continue
    if (!part || part.state === 'input-streaming')
      answer.write({
        type: 'tool-input-available',
        toolCallId,
        toolName: String(block.name),
        input: parseInput(block.arguments),
        dynamic: part?.type === 'dynamic-tool' || undefined,
      })
    for (const chunk of await derived.resultChunks(result.data)) answer.write(chunk)
  }
}
