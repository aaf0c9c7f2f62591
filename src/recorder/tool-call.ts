import { randomUUID } from 'node:crypto'
import { ABORTED_BEFORE_DISPATCH_CODE } from '../conversation/calls.ts'
import { messageOf } from '../events/errors.ts'
import type { SessionEventMap, SurfaceMarks } from '../events/event.ts'
import type { JsonValue } from '../events/json.ts'
import type { ContentBlock } from '../events/shapes.ts'
import { missingResult } from '../session/closers.ts'
import type { Session } from '../session/session.ts'
import { untilAborted } from '../store/abort.ts'
import { toolGraceFor } from '../store/open-turns.ts'
import { failureOf } from './failures.ts'
import { toBlocks } from './model-call.ts'

export interface ToolRequest {
  readonly id: string
  readonly name: string
  /** The model's text, which need not be valid JSON. */
  readonly arguments: string
}

export interface ToolContext {
  readonly call: ToolRequest
  readonly signal: AbortSignal
}

/** Return one from a tool to choose the result's blocks, or to report an error without throwing. */
export class ToolOutput {
  readonly content: ContentBlock[]
  readonly isError: boolean
  readonly meta: JsonValue | undefined

  constructor(content: string | readonly ContentBlock[], options: { isError?: boolean; meta?: JsonValue } = {}) {
    this.content = toBlocks(content)
    this.isError = options.isError ?? false
    this.meta = options.meta
  }
}

export interface ToolCallSetting {
  readonly session: Session
  readonly at: { readonly turn: number; readonly step: number }
  readonly flush: () => Promise<unknown>
  readonly signal: AbortSignal
  readonly abortGraceMs: number
}

export const ABORTED_BEFORE_DISPATCH = {
  name: 'AbortError',
  code: ABORTED_BEFORE_DISPATCH_CODE,
  text: 'The turn was cancelled before this tool began.',
}

export const DENIED = 'The user did not allow this call.'

const outputOf = (value: unknown): ToolOutput =>
  value instanceof ToolOutput
    ? value
    : new ToolOutput(typeof value === 'string' ? value : (JSON.stringify(value) ?? ''))

const marksOf = (callSeq: number): SurfaceMarks => ({ surfaceOp: 'append', sourceEventSeqs: [callSeq] })

/** Appends a call's result, and gives its seq. */
export type Answer = (output: ToolOutput, error?: SessionEventMap['tool/result']['error']) => number

export function appendCall(
  session: Session,
  at: ToolCallSetting['at'],
  call: ToolRequest,
): { callSeq: number; answer: Answer } {
  const { id: callId, name } = call
  const callSeq = session.append('tool/call', { ...at, callId, name, arguments: call.arguments }).seq
  const answer: Answer = ({ content, isError, meta }, error) => {
    const block = { type: 'tool-result', toolCallId: callId, content, isError } as const
    const message = {
      id: randomUUID(),
      role: 'user' as const,
      content: [block],
      source: { kind: 'tool', callId } as const,
    }
    return session.append('tool/result', { ...at, message, error, meta }, marksOf(callSeq)).seq
  }
  return { callSeq, answer }
}

/** Runs a tool once its call is durable, and gives the call exactly one result whatever happens. */
export async function recordToolCall<T>(
  { session, at, flush, signal, abortGraceMs }: ToolCallSetting,
  call: ToolRequest,
  run: (context: ToolContext) => T | Promise<T>,
): Promise<T> {
  const { id: callId } = call
  const { callSeq, answer } = appendCall(session, at, call)
  const answerError = (text: string, errorName: string, code: string): number =>
    answer(new ToolOutput(text, { isError: true }), { name: errorName, code })
  const answerMissing = (wasStarted: boolean): void => {
    const pending = { id: callId, step: at.step, ...(wasStarted && { callSeq }) }
    session.append('tool/result', missingResult(at.turn, pending, session.seq).data, marksOf(callSeq))
  }

  try {
    await flush()
  } catch (error) {
    answerMissing(false)
    throw error
  }
  if (signal.aborted) {
    answerError(ABORTED_BEFORE_DISPATCH.text, ABORTED_BEFORE_DISPATCH.name, ABORTED_BEFORE_DISPATCH.code)
    throw signal.reason
  }

  let value: T
  try {
    value = await untilAborted((async () => run({ call, signal }))(), signal, (reason) =>
      toolGraceFor(reason, abortGraceMs),
    )
  } catch (error) {
    // A tool that was cancelled may have done any part of its work.
    if (signal.aborted) answerMissing(true)
    else {
      const { message, code } = failureOf(error)
      answerError(message, error instanceof Error ? error.name : 'Error', code)
    }
    throw error
  }
  try {
    answer(outputOf(value))
  } catch (error) {
    answerError(`The tool ran, but its output could not be stored: ${messageOf(error)}`, 'Error', 'TOOL_OUTPUT_REFUSED')
    throw error
  }
  return value
}
