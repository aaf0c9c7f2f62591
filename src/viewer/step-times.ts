// What happened in one step, and when.
import { asText } from '../events/content.ts'
import type { SessionEvent } from '../events/event.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import { REQUEST_EVENT } from '../recorder/request.ts'
import { isToken } from '../projections/stats-unit.ts'
import { isToolError } from '../projections/wording.ts'
import { TOOL_OUTCOME_UNKNOWN } from '../session/closers.ts'
import type { Step } from './api.ts'

export const LONGEST_NAME = 100

/** What has to be remembered of the last step until the next begins. It is plain JSON. */
export interface OpenStep {
  /** Whether the next output is the first of a request. */
  isAsking: boolean
  hasAnswer?: boolean
  /** Where the step took a message back, if it added nothing afterwards. A refused request still had that message. */
  retractedAt?: number
  /** The id of each of the step's tools. */
  readonly callIds: unknown[]
}

export const numberIn = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined)

export const wantsToken = (step: Step, { hasAnswer }: OpenStep): boolean =>
  !hasAnswer && step.firstTokenMs === undefined

/** A step that is tried again shows its last request, which is the one that its answer is to. */
function noteOutput(step: Step, open: OpenStep, seq: number): void {
  if (open.isAsking) step.askedAt = seq
  open.isAsking = false
}

/** Ends the request that is waiting, as a failed one. */
export function noteFailure(step: Step, at: number): void {
  if (!step.model || step.model.to !== undefined) return
  step.failures.push({ from: step.model.from, to: Math.max(step.model.from, at) })
  step.model = step.firstTokenMs = undefined
}

export function noteSilence(step: Step): void {
  step.isSilent = true
  step.model = undefined
}

function noteRequest(step: Step, open: OpenStep, from: number): void {
  step.model = { from }
  step.firstTokenMs = undefined
  open.isAsking = true
}

function noteAnswer(
  step: Step,
  open: OpenStep,
  { seq, sourceEventSeqs }: SessionEvent,
  data: Fields,
  at: number,
): void {
  noteOutput(step, open, seq)
  open.hasAnswer = true
  step.model = { from: step.model?.from ?? step.failures.at(-1)?.to ?? 0, to: at }
  // An import makes answers without asking a model, and so does a recovery that keeps the text which was cut off.
  const isImported = fieldsOf(fieldsOf(data.message).source).model === 'imported'
  if (isImported || (data.interrupted && sourceEventSeqs === undefined)) noteSilence(step)
  const { inputTokens, cacheReadTokens, cacheWriteTokens } = fieldsOf(data.usage)
  const input = numberIn(inputTokens)
  if (input !== undefined)
    step.contextTokens = input + (numberIn(cacheReadTokens) ?? 0) + (numberIn(cacheWriteTokens) ?? 0)
}

function noteResult(
  step: Step,
  open: OpenStep,
  event: SessionEvent<'tool/result'>,
  at: number,
  refused: readonly unknown[],
): void {
  const { message, error } = event.data
  const { callId } = fieldsOf(message.source)
  const tool = step.tools.find(
    ({ to, outcome }, index) => to === undefined && !outcome && open.callIds[index] === callId,
  )
  if (!tool) return
  // The time of a crash's stand-in for a result is not the time at which the tool ended.
  if (fieldsOf(error).code === TOOL_OUTCOME_UNKNOWN) tool.outcome = 'unknown'
  else {
    tool.to = Math.max(tool.from, at)
    if (refused.includes(callId)) tool.outcome = 'refused'
    else if (isToolError(message)) tool.outcome = 'error'
  }
}

/** `refused` are the ids of the calls that a person refused in this turn. */
export function addToStep(step: Step, open: OpenStep, event: SessionEvent, refused: readonly unknown[]): void {
  const data = fieldsOf(event.data)
  const at = Math.max(0, event.time - step.time)
  step.durationMs = Math.max(step.durationMs, at)
  const type: string = event.type
  if ((type === 'tool/call' || type === 'tool/result') && step.askedAt === undefined && step.failures.length === 0)
    noteSilence(step)
  if (event.type === 'tool/result') return noteResult(step, open, event, at, refused)
  switch (type) {
    case 'assistant/chunk': {
      const chunk = fieldsOf(data.chunk)
      noteOutput(step, open, event.seq)
      if (wantsToken(step, open) && isToken(chunk)) step.firstTokenMs = at - (step.model?.from ?? 0)
      if ('failure' in fieldsOf(chunk.reason)) noteFailure(step, at)
      return
    }
    case 'assistant/message':
      return noteAnswer(step, open, event, data, at)
    case REQUEST_EVENT:
      step.differenceSeq = event.seq
      if (data.failure === undefined) return
      step.retries++
      noteFailure(step, at)
      return noteRequest(step, open, at)
    case 'llm/retry':
      step.retries++
      // The recorder logs a retry when it begins, and dsh when the request fails.
      return noteFailure(step, data.policyKey === 'caller' ? at - (numberIn(data.delayMs) ?? 0) : at)
    case 'llm/retry-started':
      return noteRequest(step, open, at)
    case 'compaction/end':
      // A summary is made before the step's request, and its time is not that request's.
      return open.hasAnswer || step.isSilent ? undefined : noteRequest(step, open, at)
    case 'tool/call':
      step.tools.push({ name: asText(data.name).slice(0, LONGEST_NAME), from: at })
      open.callIds.push(data.callId)
  }
}
