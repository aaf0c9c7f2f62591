import { gateway, type LanguageModel, wrapLanguageModel } from 'ai'
import { textOf } from '../../events/content.ts'
import { fieldsOf } from '../../events/json.ts'
import { Files } from '../../formats/ai-sdk-files.ts'
import type { Model, ModelRequest } from '../../recorder/model-call.ts'
import { signerOf } from '../../recorder/provider-quirks.ts'
import { toModelMessages } from './from-blocks.ts'
import { type CallOptions, chunksOf, finishOf, type SdkModel } from './model-output.ts'
import { withMessages } from './step-prompt.ts'
import { toUsage } from './to-blocks.ts'

export type ModelOptions = Pick<CallOptions, 'providerOptions' | 'headers'>

const optionsOf = ({ config, settings, system, tools, signal }: ModelRequest): CallOptions => ({
  ...settings,
  prompt: system ? [{ role: 'system', content: system }] : [],
  tools: tools?.map(({ name, description, parameters }) => ({
    type: 'function',
    name,
    description: description || undefined,
    inputSchema: fieldsOf(parameters),
  })),
  temperature: config.temperature,
  maxOutputTokens: config.maxTokens,
  stopSequences: config.stop,
  reasoning: config.reasoningEffort as CallOptions['reasoning'],
  abortSignal: signal,
})

/** The SDK looks an id up in its default provider, which is the gateway unless the application has set another. */
export const modelFor = (given: LanguageModel): SdkModel =>
  wrapLanguageModel({
    model: typeof given === 'string' ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(given) : given,
    middleware: {},
  })

async function callOptionsOf(
  model: SdkModel,
  request: ModelRequest,
  options: ModelOptions,
  files: Files,
): Promise<CallOptions> {
  const messages = await toModelMessages(request.messages, signerOf(request.config), files)
  return withMessages(model, { ...optionsOf(request), ...options }, messages, undefined)
}

/** Any of the SDK's models as the recorder's `model`. It streams, and makes one request for each call. */
export function asModel(given: LanguageModel, options: ModelOptions = {}): Model {
  const model = modelFor(given)
  return async function* (request) {
    const files = new Files(request.files ?? {})
    const sent = await callOptionsOf(model, request, options, files)
    const reader = (await model.doStream(sent)).stream.getReader()
    try {
      yield* chunksOf(reader, sent, files)
    } finally {
      reader.cancel().catch(() => {})
    }
  }
}

/** As `asModel`, for an answer of text that is not streamed. */
export const asTextModel =
  (model: SdkModel, options: ModelOptions): Model =>
  async (request) => {
    const sent = await callOptionsOf(model, request, options, new Files({}))
    const { content, usage, finishReason } = await model.doGenerate(sent)
    return { content: textOf({ content }), usage: toUsage(usage), finishReason: finishOf(finishReason.unified) }
  }
