// turnlog's tools for the SDK, and the SDK's agents for turnlog's titles and summaries.
import { Agent, type Tool, type Model, run, tool, type ToolInputParameters } from '@openai/agents-core'
import type { SessionTool } from '../../query/tools.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import { type Ask, summarizerOf } from '../../recorder/plain-requests.ts'
import { type TitleModel, titleModelOf } from '../../titles/llm-provider.ts'
import { usageOf } from './recorded-model.ts'

export const asTools = (tools: readonly SessionTool[]): Tool[] =>
  tools.map(({ name, description, parameters, execute }) =>
    tool({
      name,
      description,
      parameters: parameters as Extract<ToolInputParameters, { additionalProperties: true }>,
      strict: false,
      execute: (input, _context, details) => execute(input, { signal: details?.signal }),
    }),
  )

const asking =
  (model: string | Model): Ask =>
  async ({ instructions, prompt, maxTokens, signal }) => {
    const agent = new Agent({ name: 'turnlog', model, instructions, modelSettings: { maxTokens } })
    const { finalOutput = '', runContext } = await run(agent, prompt, { signal })
    return { content: finalOutput, usage: usageOf(runContext.usage) }
  }

export const asTitleModel = (model: string | Model): TitleModel => titleModelOf(asking(model))
export const asSummarizer = (model: string | Model): CompactOptions['summarize'] => summarizerOf(asking(model))
