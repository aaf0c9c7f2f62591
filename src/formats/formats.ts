import { quote, refuse } from '../events/errors.ts'
import { blocksOf } from '../events/content.ts'
import type { Fields } from '../events/json.ts'
import { anthropic } from './anthropic.ts'
import { openai } from './openai.ts'

export const PROVIDER_FORMATS = { openai, anthropic }
export type ProviderFormatName = 'openai' | 'anthropic'
/** OpenAI's Chat Completions, Anthropic's Messages, or the AI SDK's UI messages. */
export type ChatFormat = ProviderFormatName | 'ui'

export function checkFormat(format: unknown): asserts format is ChatFormat {
  if (format !== 'openai' && format !== 'anthropic' && format !== 'ui')
    refuse(`format must be 'openai', 'anthropic' or 'ui', not ${quote(format)}`)
}

const isAnthropic = (block: Fields): boolean =>
  /^(tool_use|tool_result|thinking|redacted_thinking|server_tool_use)$/.test(String(block.type)) ||
  block.source !== undefined ||
  block.citations !== undefined

const isOpenAi = ({ role, tool_calls: calls }: Fields): boolean => calls !== undefined || role === 'tool'

/** A chat of text alone reads the same in both providers' formats. */
export function formatOf(messages: readonly Fields[], system: unknown): ChatFormat {
  if (messages.some(({ toolInvocations, experimental_attachments: files }) => toolInvocations ?? files))
    refuse('these are messages of AI SDK 4; convert them to those of version 5 or later first')
  if (messages.some(({ parts }) => parts !== undefined)) return 'ui'
  const blocks = messages.flatMap(blocksOf)
  if (blocks.some(({ type }) => type === 'tool-call' || type === 'tool-result'))
    refuse("these are the AI SDK's model messages; give its UI messages, which have parts")
  if (messages.some(isOpenAi)) return 'openai'
  return system !== undefined || blocks.some((block) => isAnthropic(block) || block.cache_control)
    ? 'anthropic'
    : 'openai'
}
