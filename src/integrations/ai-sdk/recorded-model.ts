import type { wrapLanguageModel } from 'ai'
import { asJson, type Fields, fieldsOf } from '../../events/json.ts'
import type { StreamChunk } from '../../events/shapes.ts'
import { type Model, type ModelRequest, type Reply, unusedCallId } from '../../recorder/model-call.ts'
import type { RequestSettings } from '../../recorder/turn.ts'
import type { Files } from './files.ts'
import { toBlock, toBlocks, toUsage } from './to-blocks.ts'

export type SdkModel = ReturnType<typeof wrapLanguageModel>
export type CallOptions = Parameters<SdkModel['doStream']>[0]
type StreamResult = Awaited<ReturnType<SdkModel['doStream']>>
type StreamPart = StreamResult['stream'] extends ReadableStream<infer Part> ? Part : never

/** Records one call of the model, once its request is durable. */
export type Ask = (settings: RequestSettings, model: Model) => Promise<Reply>

/** What a recorded model needs of its step. */
export interface Step {
  readonly ask: Ask
  readonly files: Files
  /** Given if the SDK is not to go by the model's own. */
  readonly supportedUrls?: SdkModel['supportedUrls']
  optionsFor(request: ModelRequest, given: CallOptions): CallOptions | Promise<CallOptions>
}

const WHOLE_PARTS = new Set([
  'tool-call',
  'tool-result',
  'tool-approval-request',
  'file',
  'reasoning-file',
  'source',
  'custom',
])

const finishOf = (reason: string): string => (reason === 'length' ? 'max-tokens' : reason)

function settingsOf({ provider, modelId }: SdkModel, options: CallOptions): RequestSettings {
  const { temperature, maxOutputTokens: maxTokens, stopSequences: stop, reasoning: reasoningEffort } = options
  return asJson({
    config: { provider, model: modelId, temperature, maxTokens, stop, reasoningEffort },
    system: options.prompt.flatMap(({ role, content }) => (role === 'system' ? [content] : [])).join('\n\n'),
    tools: options.tools?.map((tool) => ({
      name: tool.name,
      description: (tool.type === 'function' && tool.description) || '',
      parameters: tool.type === 'function' ? tool.inputSchema : tool.args,
    })),
  }) as RequestSettings
}

/** Done before the SDK sees a call, so that it and the log agree on the id. */
function withUsableId<Part extends { type: string }>(part: Part, taken: Set<string>): Part {
  const { type, providerExecuted, toolCallId } = fieldsOf(part)
  if (type !== 'tool-call' || providerExecuted) return part
  return { ...part, toolCallId: unusedCallId(toolCallId as string, taken) }
}

/** Turns the parts of one stream into chunks. */
class Chunker {
  readonly #files: Files
  readonly #open = new Map<string, { index: number; block: Fields }>()
  #count = 0

  constructor(files: Files) {
    this.#files = files
  }

  async whole(part: StreamPart): Promise<StreamChunk> {
    return { type: 'block-end', index: this.#count++, block: await toBlock(part, this.#files) }
  }

  /** Text and reasoning. A signature may come with any of a block's parts, and the last one counts. */
  prose(part: StreamPart): StreamChunk | undefined {
    const [, type, stage] = /^(text|reasoning)-(start|delta|end)$/.exec(part.type) ?? []
    if (!type) return undefined
    const { id, delta, providerMetadata, citations } = fieldsOf(part)
    const key = `${type} ${String(id)}`
    if (!this.#open.has(key)) this.#open.set(key, { index: this.#count++, block: { type, text: '' } })
    const { index, block } = this.#open.get(key)!
    if (providerMetadata) block.providerOptions = providerMetadata
    if (stage === 'start') return undefined
    if (stage === 'delta') {
      block.text += delta as string
      return delta ? { type: `${type}-delta` as 'text-delta', index, text: delta as string } : undefined
    }
    this.#open.delete(key)
    return { type: 'block-end', index, block: asJson({ ...block, citations }) as never }
  }
}

/** The stream is read as fast as it comes, and its `finish` is held back until the answer is in the log. */
function recordStream(
  open: (request: ModelRequest) => PromiseLike<StreamResult>,
  record: (model: Model) => Promise<Reply>,
  files: Files,
): Promise<StreamResult> {
  return new Promise((resolve, reject) => {
    let reader: ReadableStreamDefaultReader<StreamPart> | undefined
    let output: ReadableStreamDefaultController<StreamPart> | undefined
    let finish: Extract<StreamPart, { type: 'finish' }> | undefined
    let reported: { error: unknown } | undefined
    const stream = new ReadableStream<StreamPart>({
      start: (controller) => void (output = controller),
      cancel(reason) {
        output = undefined
        return reader?.cancel(reason)
      },
    })

    async function* chunks(request: ModelRequest): AsyncGenerator<StreamChunk> {
      const result = await open(request)
      reader = result.stream.getReader()
      resolve({ ...result, stream })
      const chunker = new Chunker(files)
      const ids = new Set<string>()
      for (let next; !(next = await reader.read()).done;) {
        const part = withUsableId(next.value, ids)
        const chunk = WHOLE_PARTS.has(part.type) ? await chunker.whole(part) : chunker.prose(part)
        if (chunk) yield chunk
        if (part.type === 'error') reported ??= part
        if (part.type === 'finish') finish = part
        else output?.enqueue(part)
      }
      // A provider's package says `interrupted` for a stream that was closed in mid-answer.
      if (!finish || ['error', 'interrupted'].includes(finish.finishReason.unified))
        throw (reported ??= { error: new Error('the model’s stream ended before its answer did') }).error
      const usage = toUsage(finish.usage)
      if (usage) yield { type: 'usage', usage }
      yield { type: 'finish', reason: { kind: finishOf(finish.finishReason.unified) as 'stop' } }
    }

    const end = (failure?: { error: unknown }): void => {
      // What the provider itself reported has been passed on, and the SDK decides whether to try again.
      if (failure && failure.error !== reported?.error) output?.error(failure.error)
      else {
        if (finish) output?.enqueue(finish)
        output?.close()
      }
      output = undefined
      if (!failure) return
      reject(failure.error)
      reader?.cancel(failure.error).catch(() => {})
    }
    record(chunks).then(
      () => end(),
      (error: unknown) => end({ error }),
    )
  })
}

export function recordedModel(model: SdkModel, { ask, files, supportedUrls, optionsFor }: Step): SdkModel {
  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    supportedUrls: supportedUrls ?? model.supportedUrls,
    async doGenerate(options) {
      let result: Awaited<ReturnType<SdkModel['doGenerate']>> | undefined
      await ask(settingsOf(model, options), async (request) => {
        const given = await model.doGenerate(await optionsFor(request, options))
        const ids = new Set<string>()
        result = { ...given, content: given.content.map((part) => withUsableId(part, ids)) }
        const content = await toBlocks(result.content, files)
        return { content, usage: toUsage(given.usage), finishReason: finishOf(given.finishReason.unified) }
      })
      return result!
    },
    doStream: (options) =>
      recordStream(
        async (request) => model.doStream(await optionsFor(request, options)),
        (chunks) => ask(settingsOf(model, options), chunks),
        files,
      ),
  }
}
