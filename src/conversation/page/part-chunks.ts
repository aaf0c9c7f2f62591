import { fieldsOf } from '../../events/json.ts'
import { isToolPart, toolNameOf, type ToolPart } from './message-builder.ts'
import type { UiChunk, UiPart } from './protocol.ts'

function toolChunks(part: ToolPart): UiChunk[] {
  const { toolCallId, state, input, output, errorText, providerExecuted } = part
  const { id: approvalId, approved, reason } = fieldsOf(part.approval)
  const dynamic = part.type === 'dynamic-tool' || undefined
  return [
    { type: 'tool-input-available', toolCallId, toolName: toolNameOf(part), input, providerExecuted, dynamic },
    ...(approvalId ? [{ type: 'tool-approval-request', toolCallId, approvalId }] : []),
    ...(approved === undefined ? [] : [{ type: 'tool-approval-response', approvalId, approved, reason }]),
    ...(state.startsWith('output-') ? [{ type: `tool-${state}`, toolCallId, output, errorText }] : []),
  ]
}

/** The chunks that give a page a part of an imported answer, when that answer is continued or asked for again. */
export function chunksOfPart(part: UiPart, index: number): UiChunk[] {
  const { type, text: delta, providerMetadata } = part
  if (isToolPart(part)) return toolChunks(part)
  if (type === 'step-start') return [{ type: 'start-step' }]
  if (type !== 'text' && type !== 'reasoning') return /^(data-|source-|custom$|.*file$)/.test(type) ? [part] : []
  const id = String(part.id ?? index)
  return [
    { type: `${type}-start`, id },
    { type: `${type}-delta`, id, delta },
    { type: `${type}-end`, id, providerMetadata },
  ]
}
