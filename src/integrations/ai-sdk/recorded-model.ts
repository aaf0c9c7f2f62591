import { Relay } from '../../chat/relay.ts'
import { asJson } from '../../events/json.ts'
import { toBlocks } from '../../formats/ai-sdk-blocks.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import type { Model, ModelRequest, Reply } from '../../recorder/model-call.ts'
import type { RequestSettings } from '../../recorder/send-request.ts'
import {
  type CallOptions,
  chunksOf,
  CutOff,
  type Finish,
  finishOf,
  markedIfText,
  type SdkModel,
  type StreamPart,
  type StreamResult,
  withUsableId,
} from './model-output.ts'
import { toUsage } from './to-blocks.ts'

/** Records one call of the model, once its request is durable. */
export type Ask = (settings: RequestSettings, model: Model) => Promise<Reply>

/** What a recorded model needs of its step. */
export interface Step {
  readonly ask: Ask
  readonly edit?: RequestSettings['edit']
  readonly files: Files
  /** Given if the SDK is not to go by the model's own. */
  readonly supportedUrls?: SdkModel['supportedUrls']
  optionsFor(request: ModelRequest, given: CallOptions): CallOptions | Promise<CallOptions>
}

function settingsOf({ provider, modelId }: SdkModel, options: CallOptions): RequestSettings {
  const { temperature, maxOutputTokens: maxTokens, stopSequences: stop, reasoning: reasoningEffort } = options
  const { topP, topK, presencePenalty, frequencyPenalty, seed, responseFormat, toolChoice } = options
  return asJson({
    settings: {
      topP,
      topK,
      presencePenalty,
      frequencyPenalty,
      seed,
      responseFormat: responseFormat?.type === 'text' ? undefined : responseFormat,
      toolChoice: toolChoice?.type === 'auto' ? undefined : toolChoice,
    },
    config: { provider, model: modelId, temperature, maxTokens, stop, reasoningEffort },
    system: options.prompt.flatMap(({ role, content }) => (role === 'system' ? [content] : [])).join('\n\n'),
    tools: options.tools?.map((tool) => ({
      name: tool.name,
      description: (tool.type === 'function' && tool.description) || '',
      parameters: tool.type === 'function' ? tool.inputSchema : tool.args,
    })),
  }) as RequestSettings
}

/** The stream is read as fast as it comes, and its `finish` is held back until the answer is in the log. */
function recordStream(model: SdkModel, options: CallOptions, step: Step): Promise<StreamResult> {
  return new Promise((resolve, reject) => {
    let reader: ReadableStreamDefaultReader<StreamPart> | undefined
    let finish: Finish | undefined
    const reported = new Set<unknown>()
    const relay = new Relay<StreamPart>((reason) => reader?.cancel(reason))
    const pass = (part: StreamPart): void => {
      if (part.type === 'error') reported.add(part.error)
      if (part.type === 'finish') finish = part
      else relay.pass(part)
    }
    const answer: Model = async (request) => {
      const result = await model.doStream(await step.optionsFor(request, options))
      reader = result.stream.getReader()
      resolve({ ...result, stream: relay.stream })
      return chunksOf(reader, options, step.files, pass)
    }
    const fail = (error: unknown): void => {
      // What the provider itself reported has been passed on, and the SDK decides whether to try again.
      if (reported.has(error) || error instanceof CutOff) relay.end(finish)
      else relay.fail(error)
      reject(error)
      reader?.cancel(error).catch(() => {})
    }
    step.ask({ ...settingsOf(model, options), edit: step.edit }, answer).then(() => relay.end(finish), fail)
  })
}

export function recordedModel(model: SdkModel, step: Step): SdkModel {
  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    supportedUrls: step.supportedUrls ?? model.supportedUrls,
    async doGenerate(options) {
      let result: Awaited<ReturnType<SdkModel['doGenerate']>> | undefined
      await step.ask({ ...settingsOf(model, options), edit: step.edit }, async (request) => {
        const given = await model.doGenerate(await step.optionsFor(request, options))
        const ids = new Set<string>()
        result = { ...given, content: given.content.map((part) => withUsableId(part, ids)) }
        const content = await toBlocks(
          result.content.map((part) => markedIfText(part, options)),
          step.files,
        )
        return { content, usage: toUsage(given.usage), finishReason: finishOf(given.finishReason.unified) }
      })
      return result!
    },
    doStream: (options) => recordStream(model, options, step),
  }
}
