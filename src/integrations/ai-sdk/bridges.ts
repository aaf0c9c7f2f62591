// turnlog's tools for the SDK, and the SDK's models for turnlog's titles and summaries.
import { generateText, jsonSchema, type LanguageModel, tool, type ToolSet } from 'ai'
import type { SessionTool } from '../../query/tools.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import { type Ask, summarizerOf } from '../../recorder/plain-requests.ts'
import { type TitleModel, titleModelOf } from '../../titles/llm-provider.ts'
import { toUsage } from './to-blocks.ts'

export const asTools = (tools: readonly SessionTool[]): ToolSet =>
  Object.fromEntries(
    tools.map(({ name, description, parameters, execute }) => [
      name,
      tool({
        description,
        inputSchema: jsonSchema(parameters),
        execute: (input, { abortSignal }) => execute(input, { signal: abortSignal }),
      }),
    ]),
  )

const asking =
  (model: LanguageModel): Ask =>
  async ({ instructions, prompt, maxTokens, signal }) => {
    const { text, finishReason, usage } = await generateText({
      model,
      instructions,
      prompt,
      maxOutputTokens: maxTokens,
      abortSignal: signal,
    })
    const { noCacheTokens: noCache, cacheReadTokens: cacheRead, cacheWriteTokens: cacheWrite } = usage.inputTokenDetails
    const inputTokens = { total: usage.inputTokens, noCache, cacheRead, cacheWrite }
    const outputTokens = { total: usage.outputTokens, reasoning: usage.outputTokenDetails.reasoningTokens }
    return {
      content: text,
      finishReason: finishReason === 'length' ? 'max-tokens' : 'stop',
      usage: toUsage({ inputTokens, outputTokens }),
    }
  }

export const asTitleModel = (model: LanguageModel): TitleModel => titleModelOf(asking(model))
export const asSummarizer = (model: LanguageModel): CompactOptions['summarize'] => summarizerOf(asking(model))
