import { AsyncLocalStorage } from 'node:async_hooks'
import {
  type Model,
  type ModelRequest,
  type ModelResponse,
  type StreamEvent,
  Usage as SdkUsage,
} from '@openai/agents-core'
import { Relay } from '../../chat/relay.ts'
import { blocksOf, textOf } from '../../events/content.ts'
import { asJson, type Fields, fieldsOf } from '../../events/json.ts'
import type { StreamChunk, Usage } from '../../events/shapes.ts'
import { type Model as ModelFunction, unusedCallId } from '../../recorder/model-call.ts'
import type { RequestSettings } from '../../recorder/step.ts'
import type { Session } from '../../session/session.ts'
import type { ItemTurn } from './item-turn.ts'
import type { RunInput } from './run-input.ts'
import { isMessage } from './to-blocks.ts'

export interface Recording {
  readonly items: ItemTurn
  readonly provider: string | undefined
  /** Every call id in the conversation. The SDK itself goes wrong if a server repeats one. */
  readonly callIds: Set<string>
  /** The next model call is the run's own, and not that of an agent inside a tool. */
  isExpected: boolean
  readonly input: RunInput
  /** The name of the agent whose request is next. */
  agent?: string
  /** In a recovery: the stored items that the next step is given, in place of a model's answer. */
  canned?: readonly Fields[]
  /** In a recovery: the run's input guardrails have passed already. */
  readonly skipsInputGuardrails?: boolean
}

/** Agents outlive a run, in its saved state, so a model finds the run that it is in through this. */
export const recordings = new AsyncLocalStorage<Recording>()

const ORIGINAL = Symbol('original')

const MINIFIED = /^.{0,3}$/

/**
 * Names who signs a model's reasoning. A minifier renames classes and leaves methods, so the class's name serves only where
 * the session is already stored under it, or nothing better is known.
 */
export function providerOf(model: Model, session: Session): string {
  const { name } = model.constructor
  if (name === session.requestHeader()?.config.provider) return name
  return '_buildResponsesCreateRequest' in model ? 'OpenAIResponsesModel' : MINIFIED.test(name) ? 'unknown' : name
}

function settingsOf(request: ModelRequest, provider: string, model: string, { input }: Recording): RequestSettings {
  const {
    temperature,
    maxTokens,
    reasoning,
    topP,
    frequencyPenalty,
    presencePenalty,
    toolChoice,
    parallelToolCalls,
    truncation,
    store,
  } = request.modelSettings
  const settings = {
    topP,
    frequencyPenalty,
    presencePenalty,
    toolChoice,
    parallelToolCalls,
    truncation,
    store,
    outputType: request.outputType === 'text' ? undefined : request.outputType,
    reasoningItemIdPolicy: input.options.omitsReasoningIds ? 'omit' : undefined,
  }
  const tools = request.tools
    .map(fieldsOf)
    .map(({ name, description = '', parameters = {} }) => ({ name, description, parameters }))
  const handoffs = request.handoffs.map((each) => ({
    name: each.toolName,
    description: each.toolDescription,
    parameters: each.inputJsonSchema,
  }))
  const config = { provider, model, temperature, maxTokens, reasoningEffort: reasoning?.effort ?? undefined }
  return asJson({
    config,
    settings,
    system: request.systemInstructions,
    tools: [...tools, ...handoffs],
  }) as RequestSettings
}

export function usageOf(usage: {
  inputTokens: number
  outputTokens: number
  inputTokensDetails?: unknown
  outputTokensDetails?: unknown
}): Usage {
  const count = (details: unknown, key: string): number =>
    [details].flat().reduce<number>((sum, each) => sum + Number(fieldsOf(each)[key] ?? 0), 0)
  const cacheReadTokens = count(usage.inputTokensDetails, 'cached_tokens')
  const cacheWriteTokens = count(usage.inputTokensDetails, 'cache_write_tokens')
  return {
    inputTokens: usage.inputTokens - cacheReadTokens - cacheWriteTokens,
    ...(cacheWriteTokens > 0 && { cacheWriteTokens }),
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

const toSend = ({ input }: Recording, given: ModelRequest): ModelRequest =>
  input.rebuilt ? { ...given, input: input.rebuilt } : given

/** The agent's model, asked for plain text with none of the agent's tools or output type. */
function summaryModelOf(model: Model, request: ModelRequest, isStreamed: boolean): ModelFunction {
  const {
    toolChoice: _choice,
    parallelToolCalls: _parallel,
    maxTokens: _most,
    ...modelSettings
  } = request.modelSettings
  return async ({ system: systemInstructions, messages, signal }) => {
    const input = messages.map((message) => ({ type: 'message', role: 'user', content: textOf(message) }) as const)
    const { tracing } = request
    const plain: ModelRequest = {
      systemInstructions,
      input,
      modelSettings,
      tools: [],
      handoffs: [],
      outputType: 'text',
      tracing,
      signal,
    }
    let response: (Pick<ModelResponse, 'output'> & { usage: Parameters<typeof usageOf>[0] }) | undefined
    if (!isStreamed) response = await model.getResponse(plain)
    else
      for await (const event of model.getStreamedResponse(plain))
        if (event.type === 'response_done') response = event.response
    const parts = (response?.output ?? []).flatMap((item) => (isMessage(item) ? blocksOf(item) : []))
    const content = parts.map(({ type, text }) => (type === 'output_text' ? String(text) : '')).join('')
    return { content, usage: response && usageOf(response.usage) }
  }
}

async function cannedResponse(recording: Recording): Promise<ModelResponse> {
  const output = recording.canned as ModelResponse['output']
  recording.canned = undefined
  recording.isExpected = false
  await recording.items.startCalls()
  return { output, usage: new SdkUsage() }
}

async function* cannedStream(recording: Recording): AsyncGenerator<StreamEvent> {
  const { output, usage } = await cannedResponse(recording)
  yield { type: 'response_done', response: { id: '', output, usage } } as StreamEvent
}

/** The SDK is handed an answer only when all of its calls are durable. That is the barrier before every kind of tool. */
export function recordedModel(given: Model, name?: string): Model {
  const model = (Reflect.get(given, ORIGINAL) as Model | undefined) ?? given

  async function ask(
    recording: Recording,
    request: ModelRequest,
    answer: ModelFunction,
    isStreamed = false,
  ): Promise<void> {
    const { items, input, agent } = recording
    const provider = providerOf(model, items.run.session)
    const settings = settingsOf(request, recording.provider ?? provider, name || provider, recording)
    await items.run.ask(
      { ...settings, agent, edit: input.edit, summaryModel: summaryModelOf(model, request, isStreamed) },
      answer,
    )
    recording.isExpected = false
    await recording.items.startCalls()
  }

  async function getResponse(request: ModelRequest): Promise<ModelResponse> {
    const recording = recordings.getStore()
    if (!recording?.isExpected) return model.getResponse(request)
    if (recording.canned) return cannedResponse(recording)
    let response: ModelResponse | undefined
    await ask(recording, request, async () => {
      response = await model.getResponse(toSend(recording, request))
      response.output = withUsableIds(response.output, recording)
      return { content: await recording.items.blocksOf(response.output as Fields[]), usage: usageOf(response.usage) }
    })
    return response!
  }

  function getStreamedResponse(request: ModelRequest): AsyncIterable<StreamEvent> {
    const recording = recordings.getStore()
    if (!recording?.isExpected) return model.getStreamedResponse(request)
    if (recording.canned) return cannedStream(recording)
    const relay = new Relay<StreamEvent>()
    let last: Extract<StreamEvent, { type: 'response_done' }> | undefined
    async function* chunks(): AsyncGenerator<StreamChunk | string> {
      for await (const event of model.getStreamedResponse(toSend(recording!, request))) {
        if (!relay.isRead) break
        if (event.type === 'output_text_delta') yield event.delta
        if (event.type === 'response_done') last = event
        else relay.pass(event)
      }
      if (!last) throw new Error('the model’s stream ended before its answer did')
      last.response.output = withUsableIds(last.response.output, recording!)
      const blocks = await recording!.items.blocksOf(last.response.output as Fields[])
      for (const [index, block] of blocks.entries()) yield { type: 'block-end', index, block }
      yield { type: 'usage', usage: usageOf(last.response.usage) }
    }
    ask(recording, request, chunks, true).then(
      () => relay.end(last),
      (error: unknown) => relay.fail(error),
    )
    return relay.stream
  }

  const own: Record<PropertyKey, unknown> = { getResponse, getStreamedResponse, [ORIGINAL]: model }
  return new Proxy(model, {
    get(target, key) {
      const value: unknown = Object.hasOwn(own, key) ? own[key] : Reflect.get(target, key)
      return typeof value === 'function' && key !== 'constructor' ? (value.bind(target) as unknown) : value
    },
  })
}
