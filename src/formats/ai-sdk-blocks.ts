// The SDK's message parts as content blocks. A part that format 0 has no block for is kept whole, under its own type.
import { asJson, type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import type { ModelMessage } from 'ai'
import { blocksOf } from '../events/content.ts'
import type { ContentBlock, Message, Usage } from '../events/shapes.ts'
import { DENIED, ToolOutput } from '../recorder/tool-call.ts'
import { asBlock } from '../integrations/adapter/blocks.ts'
import { type Files, isFilePart } from './ai-sdk-files.ts'

export const KEPT = 'ai-sdk/'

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

/** A message that an application added or changed. A tool message must have one part. */
export async function toMessage(message: ModelMessage, provider: string, files: Files): Promise<Omit<Message, 'id'>> {
  const { role, content: given } = message
  const parts = typeof given === 'string' ? [{ type: 'text', text: given }] : blocksOf(message)
  const [first = {}]: Fields[] = parts
  if (role === 'tool' && first.type === 'tool-result') {
    const [callId, { content, isError }] = [String(first.toolCallId), await toToolOutput(first.output, files)]
    return {
      role: 'user',
      content: [{ type: 'tool-result', toolCallId: callId, content, isError }],
      source: { kind: 'tool', callId },
    }
  }
  const withTextInput = (part: Fields): Fields =>
    part.type === 'tool-call' ? { ...part, input: JSON.stringify(part.input) } : part
  const content = await toBlocks(parts.map(withTextInput), files)
  if (role === 'assistant') return { role, content, source: { kind: 'model', provider, model: 'application' } }
  return { role: role === 'system' ? role : 'user', content, source: { kind: 'plugin', plugin: 'application' } }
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
