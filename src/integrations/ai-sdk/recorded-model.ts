import { Relay } from '../../chat/relay.ts'
import { asJson } from '../../events/json.ts'
import { toBlocks } from '../../formats/ai-sdk-blocks.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import type { Model, ModelRequest, Reply } from '../../recorder/model-call.ts'
import type { RequestSettings } from '../../recorder/step.ts'
import { asModel, asTextModel, type ModelOptions } from './as-model.ts'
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

/** A summary goes to the same account by the same route as the step, such as a gateway's or one that stores nothing. */
const routingOf = ({ providerOptions, headers }: CallOptions): ModelOptions => ({ providerOptions, headers })

/** The parts that a stream may have before it turns out to be a refusal. */
const PREAMBLE: ReadonlySet<string> = new Set(['stream-start', 'response-metadata', 'raw'])

/**
 * The stream is read as fast as it comes, and its `finish` is held back until the answer is in the log. Its preamble and
 * its errors are held back until output follows them, so that the SDK sees nothing of a try that is refused and made again.
 */
function recordStream(model: SdkModel, options: CallOptions, step: Step): Promise<StreamResult> {
  return new Promise((resolve, reject) => {
    let reader: ReadableStreamDefaultReader<StreamPart> | undefined
    let latest: { held: StreamPart[]; reported: Set<unknown>; finish?: Finish } | undefined
    const relay = new Relay<StreamPart>((reason) => reader?.cancel(reason))
    const release = (): void => {
      for (const part of latest?.held.splice(0) ?? []) relay.pass(part)
    }
    let hasBegun = false
    let wasRefusedInStream = false
    const pass = (part: StreamPart): void => {
      if (part.type === 'error') latest!.reported.add(part.error)
      wasRefusedInStream ||= part.type === 'error'
      if (part.type === 'finish') latest!.finish = part
      else if (part.type === 'error' || (!hasBegun && PREAMBLE.has(part.type))) latest!.held.push(part)
      else {
        if (latest!.held.length > 0) release()
        hasBegun = true
        relay.pass(part)
      }
    }
    const answer: Model = async (request) => {
      latest = undefined
      const result = await model.doStream(await step.optionsFor(request, options))
      latest = { held: [], reported: new Set() }
      reader = result.stream.getReader()
      resolve({ ...result, stream: relay.stream })
      return chunksOf(reader, options, step.files, pass)
    }
    const end = (): void => {
      release()
      relay.end(latest?.finish)
    }
    const fail = (error: unknown): void => {
      // What the provider itself reported is passed on, and the SDK decides whether to try again.
      if (latest?.reported.has(error) || error instanceof CutOff) end()
      // The SDK already has a stream from an earlier try, which failed with an error part. It calls `onError` only for such a part.
      else if (wasRefusedInStream && !hasBegun && !options.abortSignal?.aborted) relay.end({ type: 'error', error })
      else relay.fail(error)
      reject(error)
      reader?.cancel(error).catch(() => {})
    }
    const summaryModel: Model = (request) => asModel(model, routingOf(options))(request)
    step.ask({ ...settingsOf(model, options), edit: step.edit, summaryModel }, answer).then(end, fail)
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
      const summaryModel = asTextModel(model, routingOf(options))
      await step.ask({ ...settingsOf(model, options), edit: step.edit, summaryModel }, async (request) => {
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
