// The AI SDK's message parts as content blocks. A part that format 0 has no block for is kept whole, under its own type.
import { KEPT } from '../conversation/blocks.ts'
import { asJson, type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import type { ContentBlock } from '../events/shapes.ts'
import { DENIED, ToolOutput } from '../recorder/tool-call.ts'
import { type Files, isFilePart } from './ai-sdk-files.ts'
import { asBlock } from './blocks.ts'

export const kept = (part: Fields): ContentBlock => asBlock({ type: `${KEPT}${String(part.type)}`, part })

/** Takes a part of a message or of a model's answer, which name their provider's data differently. */
export async function toBlock(given: unknown, files: Files): Promise<ContentBlock> {
  const { providerMetadata, providerOptions = providerMetadata, ...rest } = fieldsOf(given)
  const part: Fields = { ...rest, providerOptions }
  const { type, toolCallId, toolName, input, takesText } = part
  if (type === 'text' || type === 'reasoning') return asBlock(part)
  if (type === 'tool-call' && !part.providerExecuted)
    return asBlock({ type, id: toolCallId, name: toolName, arguments: input, providerOptions, takesText })
  return kept(isFilePart(part) ? await files.store(part) : part)
}

export const toBlocks = (parts: readonly unknown[], files: Files): Promise<ContentBlock[]> =>
  Promise.all(parts.map((part) => toBlock(part, files)))

/** The text is what any reader of the log sees. `output` on the first block says which of the SDK's kinds it was. */
export async function toToolOutput(given: unknown, files: Files): Promise<ToolOutput> {
  const { value, ...output } = fieldsOf(given)
  const kind = String(output.type)
  const isError = kind.startsWith('error') || kind === 'execution-denied'
  const text = kind.endsWith('json') ? JSON.stringify(value ?? null) : (value ?? (output.reason || DENIED))
  const [first, ...others] = kind === 'content' ? await toBlocks(itemsOf(value), files) : [{ type: 'text', text }]
  const isPlain = kind.endsWith('text') && !output.providerOptions
  const content = first ? [isPlain ? first : { ...first, output: asJson(output) }, ...others] : []
  return new ToolOutput(content as ContentBlock[], { isError })
}
