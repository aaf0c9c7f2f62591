// Brings a page's last step level with the log, before a recovery goes on from there.
import { parseInput } from '../conversation/blocks.ts'
import { lastStepOf } from '../conversation/message.ts'
import { outcomeChunks } from '../conversation/page/call-outcomes.ts'
import type { RevealOptions } from '../conversation/page/derived-chunks.ts'
import { isToolPart } from '../conversation/page/message-builder.ts'
import type { PageAnswer } from '../conversation/page/page-answer.ts'
import { lastCallsOf } from '../recorder/open-calls.ts'
import type { CallsToRun, RecoveryPlan } from '../recorder/recovery-plan.ts'
import type { Session } from '../session/session.ts'
import type { RecordedAnswer } from './recorded-answer.ts'

/** Returns whether the page has the stored final answer whole. If not, the recovery's first step writes it again. */
function prepareForFinalAnswer(answer: RecordedAnswer, stored: PageAnswer): boolean {
  const { lastStep, stepCount } = answer.builder
  const isInLastStep = stepCount > 0 && !lastStep.some((part) => isToolPart(part) && !part.providerExecuted)
  if (isInLastStep && !stored.endsWithWholeStep) answer.restartStep()
  return isInLastStep && stored.endsWithWholeStep
}

/** Ends the last step's text, and shows each result that the page lacks, so that no tool is left spinning. */
async function settleCalls(
  answer: RecordedAnswer,
  session: Session,
  stored: PageAnswer,
  options: RevealOptions,
): Promise<void> {
  const { builder } = answer
  for (const chunk of builder.closingChunks('')) if (chunk.type.endsWith('-end')) answer.write(chunk)
  // The recovery has just withdrawn some results and given others, so the calls are read again.
  for (const call of await lastCallsOf(session)) {
    const part = builder.toolPart(call.id)
    const isOfThisAnswer = lastStepOf(stored.source) !== undefined
    if (call.result && (part ? part.state === 'input-streaming' : isOfThisAnswer))
      answer.write({
        type: 'tool-input-available',
        toolCallId: call.id,
        toolName: call.name,
        input: parseInput(call.arguments),
        dynamic: part?.type === 'dynamic-tool' || undefined,
      })
    for (const chunk of outcomeChunks(call, builder.toolPart(call.id), options)) answer.write(chunk)
  }
}

/** Resolves to whether the page has the final answer whole, so that only the end of the turn is missing. */
export async function levelWithLog(
  answer: RecordedAnswer,
  session: Session,
  stored: PageAnswer,
  recovery: RecoveryPlan,
  calls: CallsToRun,
  options: RevealOptions,
): Promise<boolean> {
  if (recovery.finalAnswer) return prepareForFinalAnswer(answer, stored)
  await settleCalls(answer, session, stored, options)
  if (calls.undecided.length > 0 && answer.builder.stepCount > 0) answer.continueStep()
  return false
}
