import { fieldsOf } from '../../events/json.ts'
import { type Call, saysNotStarted } from '../calls.ts'
import { shownTo } from '../message.ts'
import { passedOverChunks, resultChunk, type RevealOptions } from './derived-chunks.ts'
import type { ToolPart } from './message-builder.ts'
import type { UiChunk } from './protocol.ts'

/** The chunks that bring a call's part level with the log, wherever in the log its verdict and its result are. */
export function outcomeChunks(call: Call, part: ToolPart | undefined, options: RevealOptions): UiChunk[] {
  if (!part || (part.state.startsWith('output-') && part.preliminary !== true)) return []
  const { toolCallId } = part
  const { verdict, lateOutput } = call
  const approvalId = part.state === 'approval-requested' ? fieldsOf(part.approval).id : undefined
  const result = call.result && shownTo('page', call.result)
  if (approvalId && !verdict && result && saysNotStarted(result)) return passedOverChunks(toolCallId, approvalId)
  const reply = { type: 'tool-approval-response', approvalId, approved: verdict?.approved, reason: verdict?.reason }
  return [
    ...(approvalId && verdict ? [reply] : []),
    ...(result ? [lateOutput ?? resultChunk(result, call, options)] : []),
  ]
}
