// A page's replies to an answer that waits: verdicts on approvals, and the outputs of tools that the page runs.
import { isPending, isToolPart, type MessageBuilder, type ToolPart } from '../conversation/page/message-builder.ts'
import type { UiChunk } from '../conversation/page/protocol.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import type { Waiting } from './waiting.ts'

export interface Reply {
  /** The stored part that it answers. */
  readonly part: ToolPart
  readonly chunks: UiChunk[]
  readonly hasOutput: boolean
}

function verdictIn(posted: ToolPart, stored: ToolPart, { parts }: Waiting): UiChunk[] {
  const { id, approved, reason } = fieldsOf(posted.approval)
  const isAsked = stored.state === 'approval-requested' && fieldsOf(stored.approval).id === id
  if (!isAsked || typeof approved !== 'boolean' || !parts.some(({ approvalId }) => approvalId === id)) return []
  return [
    { type: 'tool-approval-response', approvalId: String(id), approved, ...(typeof reason === 'string' && { reason }) },
  ]
}

function outputIn({ state, toolCallId, output = null, errorText }: ToolPart, { calls }: Waiting): UiChunk[] {
  if (!calls.some(({ id }) => id === toolCallId)) return []
  if (state === 'output-available') return [{ type: 'tool-output-available', toolCallId, output }]
  return state === 'output-error' ? [{ type: 'tool-output-error', toolCallId, errorText: String(errorText) }] : []
}

/** The replies that the log is waiting for. Nothing else of the posted parts is used, not even a call's input. */
export function repliesIn(posted: readonly Fields[], stored: MessageBuilder, waiting: Waiting): Reply[] {
  return stored.toolParts.filter(isPending).flatMap((part) => {
    const given = posted.filter(isToolPart).findLast(({ toolCallId }) => toolCallId === part.toolCallId)
    if (!given) return []
    const verdict = verdictIn(given, part, waiting)
    const isAllowed = part.state !== 'approval-requested' || (verdict.length > 0 && fieldsOf(given.approval).approved)
    const output = isAllowed ? outputIn(given, waiting) : []
    return verdict.length + output.length > 0
      ? [{ part, chunks: [...verdict, ...output], hasOutput: output.length > 0 }]
      : []
  })
}

/** Whether a posted part claims a reply that is not one of these, and that the log does not have either. */
export function hasUnaskedReply(posted: readonly Fields[], stored: MessageBuilder, replies: readonly Reply[]): boolean {
  return posted.filter(isToolPart).some(({ toolCallId, state, approval }) => {
    const part = stored.toolPart(toolCallId)
    if (state === 'approval-responded') return !part || fieldsOf(part.approval).id !== fieldsOf(approval).id
    const isAccepted = replies.some((reply) => reply.part === part && reply.hasOutput)
    return String(state).startsWith('output-') && !isAccepted && (!part || isPending(part))
  })
}

/** Leaves out the calls of the answer before, which the page was streamed ahead of this answer's first step. */
export function withoutEarlierCalls(posted: readonly Fields[], stored: MessageBuilder): Fields[] {
  const firstStep = posted.findIndex(({ type }) => type === 'step-start')
  const isEarlier = (part: Fields, index: number): boolean =>
    (firstStep < 0 || index < firstStep) && isToolPart(part) && !stored.toolPart(part.toolCallId)
  return posted.filter((part, index) => !isEarlier(part, index))
}
