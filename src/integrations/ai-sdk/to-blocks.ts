// The SDK's message parts as content blocks. A part that format 0 has no block for is kept whole, under its own type.
import { asJson, type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import type { ContentBlock, Usage } from '../../events/shapes.ts'
import { ToolOutput } from '../../recorder/tool-call.ts'
import { type Files, isFilePart } from './files.ts'

export const KEPT = 'ai-sdk/'

export const kept = (part: Fields): ContentBlock => asJson({ type: `${KEPT}${String(part.type)}`, part }) as never

/** Takes a part of a message or of a model's answer, which name their provider's data differently. */
export async function toBlock(given: unknown, files: Files): Promise<ContentBlock> {
  const { providerMetadata, providerOptions = providerMetadata, ...rest } = fieldsOf(given)
  const part: Fields = { ...rest, providerOptions }
  const { type, toolCallId, toolName, input } = part
  if (type === 'text' || type === 'reasoning') return asJson(part) as never
  if (type === 'tool-call' && !part.providerExecuted)
    return asJson({ type, id: toolCallId, name: toolName, arguments: input, providerOptions }) as never
  return kept(isFilePart(part) ? await files.store(part) : part)
}

export const toBlocks = (parts: readonly unknown[], files: Files): Promise<ContentBlock[]> =>
  Promise.all(parts.map((part) => toBlock(part, files)))

const DENIED = 'The user did not allow this call.'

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

export function toUsage(usage: unknown): Usage | undefined {
  const input = fieldsOf(fieldsOf(usage).inputTokens) as Record<string, number | undefined>
  const output = fieldsOf(fieldsOf(usage).outputTokens) as Record<string, number | undefined>
  if (input.total === undefined && output.total === undefined) return undefined
  return {
    inputTokens: input.noCache ?? (input.total ?? 0) - (input.cacheRead ?? 0) - (input.cacheWrite ?? 0),
    outputTokens: output.total ?? 0,
    cacheReadTokens: input.cacheRead,
    cacheWriteTokens: input.cacheWrite,
    reasoningTokens: output.reasoning,
  }
}
