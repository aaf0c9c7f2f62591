// The SDK's own reader takes a stream and copies the message at every chunk, which costs more than the rest of a load.
// This builds the same parts from the whole steps that `UiChunker` gives when it sees no deltas. A test compares the two.
import type { UIMessage, UIMessageChunk } from 'ai'

type Part = UIMessage['parts'][number]
type ToolPart = { type: string; toolCallId: string; state: string } & Record<string, unknown>

/** As in JSON, where a key with no value is absent. */
function defined<Value extends object>(value: Value): Value {
  for (const key in value) if (value[key] === undefined) delete value[key]
  return value
}

const approvalOf = (chunk: Extract<UIMessageChunk, { type: 'tool-approval-request' }>): object => ({
  id: chunk.approvalId,
  ...(chunk.approvalDescriptor !== undefined && { descriptor: chunk.approvalDescriptor }),
  ...('inputSchemaInput' in chunk && { inputSchemaInput: chunk.inputSchemaInput }),
  ...(chunk.reason !== undefined && { requestReason: chunk.reason }),
  ...(chunk.isAutomatic && { isAutomatic: true }),
  ...(chunk.signature !== undefined && { signature: chunk.signature }),
})

export function partsOf(chunks: readonly UIMessageChunk[]): Part[] {
  const parts: Part[] = []
  const calls = new Map<string, ToolPart>()
  const update = (id: string, change: object): void => void Object.assign(calls.get(id) ?? {}, defined(change))
  let text = ''
  for (const chunk of chunks) {
    switch (chunk.type) {
      case 'start-step':
        parts.push({ type: 'step-start' })
        break
      case 'text-delta':
      case 'reasoning-delta':
        text = chunk.delta
        break
      case 'text-end':
      case 'reasoning-end': {
        const part: Part =
          chunk.type === 'text-end'
            ? { type: 'text', text, state: 'done' }
            : { type: 'reasoning', id: chunk.id, text, state: 'done' }
        if (chunk.providerMetadata) part.providerMetadata = chunk.providerMetadata
        if (part.type === 'text' && chunk.type === 'text-end' && chunk.citations) part.citations = chunk.citations
        parts.push(part)
        break
      }
      case 'tool-input-available': {
        const { toolName, toolCallId, input, providerExecuted } = chunk
        const part = {
          type: `tool-${toolName}`,
          toolCallId,
          state: 'input-available',
          input,
          ...(providerExecuted !== undefined && { providerExecuted }),
        } as const
        calls.set(toolCallId, part)
        parts.push(part)
        break
      }
      case 'tool-approval-request':
        update(chunk.toolCallId, { state: 'approval-requested', approval: approvalOf(chunk) })
        break
      case 'tool-output-available':
        update(chunk.toolCallId, {
          state: 'output-available',
          output: chunk.output,
          providerExecuted: chunk.providerExecuted,
        })
        break
      case 'tool-output-error':
        update(chunk.toolCallId, {
          state: 'output-error',
          errorText: chunk.errorText,
          providerExecuted: chunk.providerExecuted,
        })
        break
      case 'tool-output-denied':
        update(chunk.toolCallId, { state: 'output-denied' })
        break
      case 'file':
        parts.push(chunk)
        break
      case 'source-url':
        parts.push(defined({ type: chunk.type, sourceId: chunk.sourceId, url: chunk.url, title: chunk.title }))
        break
      case 'source-document': {
        const { type, sourceId, mediaType, title, filename } = chunk
        parts.push(defined({ type, sourceId, mediaType, title, filename }))
        break
      }
      default:
    }
  }
  return parts.slice(0, parts.findLastIndex(({ type }) => type !== 'step-start') + 1)
}
