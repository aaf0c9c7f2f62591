// turnlog's tools for the SDK, and the SDK's models for turnlog's titles and summaries.
import { generateText, jsonSchema, type LanguageModel, tool, type ToolSet } from 'ai'
import type { SessionTool } from '../../query/tools.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import type { TitleModel } from '../../titles/llm-provider.ts'
import { type Ask, summarizerOf, titleModelOf } from '../plain-requests.ts'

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
    const { text, finishReason } = await generateText({
      model,
      instructions,
      prompt,
      maxOutputTokens: maxTokens,
      abortSignal: signal,
    })
    return { content: text, finishReason: finishReason === 'length' ? 'max-tokens' : 'stop' }
  }

export const asTitleModel = (model: LanguageModel): TitleModel => titleModelOf(asking(model))
export const asSummarizer = (model: LanguageModel): CompactOptions['summarize'] => summarizerOf(asking(model))
