// A step that sends no request. It lets the SDK run stored calls, or end a turn, by its own rules.
import { type ModelMessage, stepCountIs, type StopCondition, type ToolSet } from 'ai'
import type { Fields } from '../../events/json.ts'
import type { ToolRequest } from '../../recorder/tool-call.ts'
import type { CallSettings } from './call-settings.ts'
import type { SdkModel, StreamPart } from './model-output.ts'
import { EVERY_URL } from './step-prompt.ts'

export interface CannedAnswer {
  readonly text: string
  readonly calls: readonly ToolRequest[]
}

const usage = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
}

function cannedModel({ specificationVersion, provider, modelId }: SdkModel, { text, calls }: CannedAnswer): SdkModel {
  const callParts = calls.map(
    ({ id, name, arguments: input }) => ({ type: 'tool-call', toolCallId: id, toolName: name, input }) as const,
  )
  const finishReason = { unified: calls.length > 0 ? 'tool-calls' : 'stop', raw: undefined } as const
  const textParts: StreamPart[] = [
    { type: 'text-start', id: 'text' },
    { type: 'text-delta', id: 'text', delta: text },
    { type: 'text-end', id: 'text' },
  ]
  const streamed: StreamPart[] = [...(text ? textParts : []), ...callParts, { type: 'finish', finishReason, usage }]
  return {
    specificationVersion,
    provider,
    modelId,
    supportedUrls: EVERY_URL,
    doGenerate: async () => ({
      content: text ? [{ type: 'text', text }] : callParts,
      finishReason,
      usage,
      warnings: [],
    }),
    doStream: async () => ({ stream: ReadableStream.from(streamed) }),
  }
}

/** What `prepareStep` gives for such a step. Tools and approval policies are shown the messages before the stored answer. */
export function cannedStep(
  model: SdkModel,
  answer: CannedAnswer | undefined,
  history: readonly ModelMessage[],
): Fields {
  const before = history.slice(
    0,
    history.findLastIndex(({ role }) => role === 'assistant'),
  )
  return {
    model: cannedModel(model, answer ?? { text: '', calls: [] }),
    messages: before.length > 0 ? before : history,
    toolChoice: 'auto',
  }
}

/** The canned step is not one of the model's, so the application's conditions do not see it. */
export const notCountingFirstStep = (given: CallSettings['stopWhen'] = stepCountIs(1)): StopCondition<ToolSet>[] =>
  [given]
    .flat()
    .map(
      (condition) => (options) => options.steps.length > 1 && condition({ ...options, steps: options.steps.slice(1) }),
    )
