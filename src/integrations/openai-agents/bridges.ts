// turnlog's tools for the SDK, and the SDK's agents for turnlog's titles and summaries.
import { Agent, type FunctionTool, type Model, run, tool } from '@openai/agents-core'
import type { SessionTool } from '../../query/tools.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import type { TitleModel } from '../../titles/llm-provider.ts'
import { type Ask, summarizerOf, titleModelOf } from '../plain-requests.ts'

export const asTools = (tools: readonly SessionTool[]): FunctionTool[] =>
  tools.map(
    ({ name, description, parameters, execute }) =>
      tool({
        name,
        description,
        parameters: parameters as never,
        strict: false,
        execute: (input, _context, details) => execute(input, { signal: details?.signal }),
      }) as FunctionTool,
  )

const asking =
  (model: string | Model): Ask =>
  async ({ instructions, prompt, maxTokens, signal }) =>
    (await run(new Agent({ name: 'turnlog', model, instructions, modelSettings: { maxTokens } }), prompt, { signal }))
      .finalOutput ?? ''

export const asTitleModel = (model: string | Model): TitleModel => titleModelOf(asking(model))
export const asSummarizer = (model: string | Model): CompactOptions['summarize'] => summarizerOf(asking(model))
