import { type LanguageModel, wrapLanguageModel } from 'ai'
import { refuse } from '../../events/errors.ts'
import { fieldsOf } from '../../events/json.ts'
import type { Model, ModelRequest } from '../../recorder/model-call.ts'
import { Files } from '../../formats/ai-sdk-files.ts'
import { toModelMessages } from './from-blocks.ts'
import { type CallOptions, chunksOf } from './model-output.ts'
import { withMessages } from './step-prompt.ts'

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

/** Any of the SDK's providers as the recorder's `model`. It streams, and makes one request for each call. */
export function asModel(given: Exclude<LanguageModel, string>, options: ModelOptions = {}): Model {
  if (typeof given !== 'object') refuse('asModel needs a model object, such as gateway(id), and not an id')
  const model = wrapLanguageModel({ model: given, middleware: {} })
  return async function* (request) {
    const files = new Files(request.files ?? {})
    const messages = await toModelMessages(request.messages, request.config.provider, files)
    const sent = await withMessages(model, { ...optionsOf(request), ...options }, messages, undefined)
    const reader = (await model.doStream(sent)).stream.getReader()
    try {
      yield* chunksOf(reader, sent, files)
    } finally {
      reader.cancel().catch(() => {})
    }
  }
}
