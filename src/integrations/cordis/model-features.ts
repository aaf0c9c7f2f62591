import type { Context } from '@deepseek-ai/cordis'
import type { Turnlog } from '../../open.ts'
import { queryError } from '../../query/errors.ts'
import { type SessionToolOptions, sessionTools } from '../../query/tools.ts'
import {
  allPromptsTitles,
  firstPromptTitles,
  type LlmTitleOptions,
  type TitleModel,
} from '../../titles/llm-provider.ts'
import { hostOf, type ToolExecution } from './host.ts'

export type ModelTitlesConfig = LlmTitleOptions & { readonly automatic?: 'first-prompt' | 'all-prompts' }

/** Titles from `ctx.llm`, for as long as there is one. */
export function addModelTitles(
  outer: Context,
  { titles }: Turnlog,
  { automatic = 'first-prompt', ...options }: ModelTitlesConfig,
): void {
  if (automatic !== 'first-prompt' && automatic !== 'all-prompts')
    throw new TypeError(`automatic must be 'first-prompt' or 'all-prompts'`)
  let model: TitleModel
  const provider = (automatic === 'first-prompt' ? firstPromptTitles : allPromptsTitles)(
    (request) => model(request),
    options,
  )
  outer.inject(['llm'], (ctx) => {
    model = ({ config, ...request }) => hostOf(ctx).llm.stream({ ...config, ...request })
    ctx.effect(() => titles.register(provider))
  })
}

/** The five tools on `ctx.tools`, for as long as there is one. Each call is scoped to the agent that makes it. */
export function addTools(outer: Context, { query }: Turnlog, options: SessionToolOptions): void {
  outer.inject(['tools'], (ctx) => {
    for (const [index, { name, description, parameters }] of sessionTools(query, { cwd: '' }).entries()) {
      const execute = async (input: unknown, { agent, signal }: ToolExecution): Promise<string> => {
        if (!agent) throw queryError('TOOL_MISSING_AGENT', 'This tool can only be called by an agent.')
        return sessionTools(query, agent.session, options)[index]!.execute(input, { signal })
      }
      const output = { schema: { type: 'string' }, render: (_: unknown, text: string) => [{ type: 'text', text }] }
      hostOf(ctx).tools.register({ name, description, parameters, output, execute, isConcurrencySafe: () => true })
    }
  })
}
