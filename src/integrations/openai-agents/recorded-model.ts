import { AsyncLocalStorage } from 'node:async_hooks'
import type { Model, ModelRequest, ModelResponse, StreamEvent } from '@openai/agents-core'
import { asJson, type Fields, fieldsOf } from '../../events/json.ts'
import type { StreamChunk, Usage } from '../../events/shapes.ts'
import {
  type Model as ModelFunction,
  type ModelRequest as TurnRequest,
  unusedCallId,
} from '../../recorder/model-call.ts'
import type { RequestSettings } from '../../recorder/turn.ts'
import type { ItemTurn } from './item-turn.ts'

export interface Recording {
  readonly items: ItemTurn
  readonly provider: string | undefined
  /** Every call id in the conversation. The SDK itself goes wrong if a server repeats one. */
  readonly callIds: Set<string>
  /** The next model call is the run's own, and not that of an agent inside a tool. */
  isExpected: boolean
  /** The input of a second try, whose messages have notices in them. */
  inputFor(request: TurnRequest): Promise<ModelRequest['input']>
}

/** Agents outlive a run, in its saved state, so a model finds the run that it is in through this. */
export const recordings = new AsyncLocalStorage<Recording>()

const ORIGINAL = Symbol('original')

export const providerOf = (model: Model): string => model.constructor.name

function settingsOf(request: ModelRequest, provider: string, model: string): RequestSettings {
  const { temperature, maxTokens, reasoning } = request.modelSettings
  const tools = request.tools
    .map(fieldsOf)
    .map(({ name, description = '', parameters = {} }) => ({ name, description, parameters }))
  const handoffs = request.handoffs.map((each) => ({
    name: each.toolName,
    description: each.toolDescription,
    parameters: each.inputJsonSchema,
  }))
  const config = { provider, model, temperature, maxTokens, reasoningEffort: reasoning?.effort ?? undefined }
  return asJson({ config, system: request.systemInstructions, tools: [...tools, ...handoffs] }) as RequestSettings
}

function usageOf(usage: {
  inputTokens: number
  outputTokens: number
  inputTokensDetails?: unknown
  outputTokensDetails?: unknown
}): Usage {
  const count = (details: unknown, key: string): number =>
    [details].flat().reduce<number>((sum, each) => sum + Number(fieldsOf(each)[key] ?? 0), 0)
  const cacheReadTokens = count(usage.inputTokensDetails, 'cached_tokens')
  return {
    inputTokens: usage.inputTokens - cacheReadTokens,
    outputTokens: usage.outputTokens,
    cacheReadTokens,
    reasoningTokens: count(usage.outputTokensDetails, 'reasoning_tokens'),
  }
}

const withUsableIds = <Item>(output: readonly Item[], { callIds }: Recording): Item[] =>
  output.map((item) => {
    const { type, callId } = fieldsOf(item)
    return type === 'function_call' ? { ...item, callId: unusedCallId(callId as string, callIds) } : item
  })

const toSend = async (recording: Recording, given: ModelRequest, asked: TurnRequest): Promise<ModelRequest> =>
  asked.isSecondTry ? { ...given, input: await recording.inputFor(asked) } : given

/** The SDK is handed an answer only when all of its calls are durable. That is the barrier before every kind of tool. */
export function recordedModel(given: Model, name?: string): Model {
  const model = (Reflect.get(given, ORIGINAL) as Model | undefined) ?? given

  async function ask(recording: Recording, request: ModelRequest, answer: ModelFunction): Promise<void> {
    const provider = providerOf(model)
    await recording.items.answer(settingsOf(request, recording.provider ?? provider, name || provider), answer)
    recording.isExpected = false
    await recording.items.startCalls()
  }

  async function getResponse(request: ModelRequest): Promise<ModelResponse> {
    const recording = recordings.getStore()
    if (!recording?.isExpected) return model.getResponse(request)
    let response: ModelResponse | undefined
    await ask(recording, request, async (asked) => {
      response = await model.getResponse(await toSend(recording, request, asked))
      response.output = withUsableIds(response.output, recording)
      return { content: await recording.items.blocksOf(response.output as Fields[]), usage: usageOf(response.usage) }
    })
    return response!
  }

  function getStreamedResponse(request: ModelRequest): AsyncIterable<StreamEvent> {
    const recording = recordings.getStore()
    if (!recording?.isExpected) return model.getStreamedResponse(request)
    let output: ReadableStreamDefaultController<StreamEvent> | undefined
    let done: Extract<StreamEvent, { type: 'response_done' }> | undefined
    async function* chunks(asked: TurnRequest): AsyncGenerator<StreamChunk | string> {
      for await (const event of model.getStreamedResponse(await toSend(recording!, request, asked))) {
        if (!output) break
        if (event.type === 'output_text_delta') yield event.delta
        if (event.type === 'response_done') done = event
        else output.enqueue(event)
      }
      if (!done) throw new Error('the model’s stream ended before its answer did')
      done.response.output = withUsableIds(done.response.output, recording!)
      const blocks = await recording!.items.blocksOf(done.response.output as Fields[])
      for (const [index, block] of blocks.entries()) yield { type: 'block-end', index, block }
      yield { type: 'usage', usage: usageOf(done.response.usage) }
    }
    const stream = new ReadableStream<StreamEvent>({
      start: (controller) => void (output = controller),
      cancel: () => void (output = undefined),
    })
    const finish = (): void => {
      output?.enqueue(done!)
      output?.close()
    }
    ask(recording, request, chunks).then(finish, (error: unknown) => output?.error(error))
    return stream
  }

  const own: Record<PropertyKey, unknown> = { getResponse, getStreamedResponse, [ORIGINAL]: model }
  return new Proxy(model, {
    get(target, key) {
      const value: unknown = Object.hasOwn(own, key) ? own[key] : Reflect.get(target, key)
      return typeof value === 'function' && key !== 'constructor' ? (value.bind(target) as unknown) : value
    },
  })
}
