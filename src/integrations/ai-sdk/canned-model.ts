import type { ToolRequest } from '../../recorder/tool-call.ts'
import type { SdkModel } from './model-output.ts'

const usage = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
}

/** Stands in for the model in a step that must send no request. It asks the SDK for these calls, and says nothing else. */
export function cannedModel(
  { specificationVersion, provider, modelId }: SdkModel,
  calls: readonly ToolRequest[],
): SdkModel {
  const content = calls.map(
    ({ id, name, arguments: input }) => ({ type: 'tool-call', toolCallId: id, toolName: name, input }) as const,
  )
  const finishReason = { unified: calls.length > 0 ? 'tool-calls' : 'stop', raw: undefined } as const
  return {
    specificationVersion,
    provider,
    modelId,
    supportedUrls: {},
    doGenerate: async () => ({ content, finishReason, usage, warnings: [] }),
    doStream: async () => ({
      stream: ReadableStream.from([...content, { type: 'finish', finishReason, usage } as const]),
    }),
  }
}

/** The SDK wants a prompt even for a model that reads none. */
export const UNREAD_PROMPT = [{ role: 'user', content: 'Go on.' }] as const
