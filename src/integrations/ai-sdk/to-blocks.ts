// The SDK's messages and usage, as the log has them.
import type { ModelMessage } from 'ai'
import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Message, Usage } from '../../events/shapes.ts'
import { toBlocks, toToolOutput } from '../../formats/ai-sdk-blocks.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'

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
