// A tool call with its verdict and its result, which may each come in a later turn than the call.
import { asText, blocksOf } from '../events/content.ts'
import type { Envelope, SurfaceEvent } from '../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import { TOOL_NOT_STARTED } from '../session/closers.ts'
import { messageIn } from '../session/surface.ts'
import type { Entry } from './message.ts'

export interface Call {
  readonly id: unknown
  name: string
  arguments: string
  /** Whether the provider runs it. Such a call is listed only if it needs approval, and its result is part of a step. */
  readonly isHosted?: boolean
  /** The AI SDK's parts for the call and for its request for approval, which may be signed. */
  request?: readonly Fields[]
  verdict?: { readonly approved: boolean; readonly reason: unknown; readonly seq: number }
  /** Every result that it was given. The earlier ones are stand-ins that were withdrawn. */
  readonly results: Entry[]
  /** The result that counts. */
  result?: Entry
  /** Whether its tool may have run. */
  hasStarted?: boolean
  /** Set if its turn ended so that a person can decide, or the page can run it, and that has not happened yet. */
  waitsFor?: 'approval' | 'output'
  /** The chunk in which the page got its output, if that was during the next answer. */
  lateOutput?: Fields & { readonly type: string }
}

export const ABORTED_BEFORE_DISPATCH_CODE = 'ABORTED_BEFORE_DISPATCH'

export const errorCodeOf = ({ data }: Pick<Envelope, 'data'>): unknown => fieldsOf(fieldsOf(data).error).code

/** Whether a result says that its tool never began. */
export const saysNotStarted = (result: Pick<Envelope, 'data'>): boolean =>
  errorCodeOf(result) === TOOL_NOT_STARTED || errorCodeOf(result) === ABORTED_BEFORE_DISPATCH_CODE

/** The calls of a step. Where the step replaces an earlier form of itself, each call keeps what is known of it. */
export function callsIn(step: SurfaceEvent, earlier: readonly Call[] = []): Call[] {
  const left = [...earlier]
  return blocksOf(messageIn(step))
    .filter(({ type }) => type === 'tool-call')
    .map(({ id, name, arguments: text }) => {
      const index = left.findIndex((call) => call.id === id)
      const call = index < 0 ? { id, results: [] } : left.splice(index, 1)[0]!
      return Object.assign(call, { name: asText(name), arguments: asText(text) })
    })
}

/** Takes the payload of a `turnlog/approvals` event, in which each call is followed by its request. */
export function addRequests(step: Entry, data: unknown): void {
  const parts = itemsOf(fieldsOf(data).parts).map(fieldsOf)
  for (const { type, toolCallId: id, toolName, input } of parts) {
    if (type !== 'tool-call') continue
    const request = parts.filter(({ toolCallId }) => toolCallId === id)
    const call = step.calls.find((each) => each.id === id)
    if (call) call.request = request
    else step.calls.push({ id, name: asText(toolName), arguments: asText(input), isHosted: true, request, results: [] })
  }
}

/**
 * Marks the calls that a blocked turn left open. The AI SDK lists those that need approval, and the page runs the others.
 * Where nothing lists them, they all wait for approval.
 */
export function leaveWaiting(calls: readonly Call[], areRequestsListed: boolean): void {
  for (const call of calls) {
    if (call.result || (call.isHosted && call.verdict)) continue
    // The Agents SDK has each call logged as begun before it knows that the call needs approval.
    call.hasStarted = false
    call.waitsFor = !call.verdict && (call.request || !areRequestsListed) ? 'approval' : 'output'
  }
}

export function addResult(call: Call, result: Entry): void {
  call.results.push(result)
  call.result = result
  call.waitsFor = undefined
  call.hasStarted &&= !saysNotStarted(result.event)
}
