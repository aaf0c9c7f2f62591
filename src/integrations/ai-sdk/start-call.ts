// Hands a call to the SDK, with the settings that record it.
import {
  generateText,
  type ModelMessage,
  streamText,
  type TextStreamPart,
  ToolLoopAgent,
  type ToolSet,
  type UIMessage,
  type UIMessageStreamOptions,
} from 'ai'
import { fieldsOf, itemsOf } from '../../events/json.ts'
import type { CallSettings } from './call-settings.ts'
import type { RecordedCall } from './recorded-call.ts'
import type { AnyAgent, LooseAgent } from './respond-options.ts'

type StepListener = (step: { response: { messages: ModelMessage[] } }) => unknown

/** The options of `generateText` or `streamText`, or with `agent`, those of that agent's call. */
export interface CallOptions extends CallSettings {
  readonly agent?: AnyAgent
  readonly abortSignal?: AbortSignal
  readonly onStepEnd?: StepListener
  readonly onStepFinish?: StepListener
  readonly experimental_transform?: unknown
}

export interface Streaming {
  readonly stream: ReadableStream<TextStreamPart<ToolSet>>
  consumeStream(options: { onError(error: unknown): void }): PromiseLike<void>
  toUIMessageStream(options?: UIMessageStreamOptions<UIMessage>): unknown
}

const START_LISTENERS = ['onStart', 'experimental_onStart', 'telemetry', 'experimental_telemetry']

/** Whether anyone is shown the messages that the call starts with. */
const isStartWatched = (given: CallOptions): boolean =>
  itemsOf(fieldsOf(globalThis).AI_SDK_TELEMETRY_INTEGRATIONS).length > 0 ||
  [given, given.agent?.settings].some((options) => START_LISTENERS.some((key) => fieldsOf(options)[key]))

function recordedAgent({ settings }: Pick<LooseAgent, 'settings'>, call: RecordedCall, isWatched: boolean): AnyAgent {
  const prepareCall = async (given: Parameters<NonNullable<typeof settings.prepareCall>>[0]): Promise<unknown> => {
    const prepared = (await settings.prepareCall?.(given)) ?? given
    return call.begin(prepared as typeof prepared & CallSettings, isWatched)
  }
  return new ToolLoopAgent({ ...settings, prepareCall } as typeof settings)
}

function watched(given: CallOptions, call: RecordedCall): CallOptions {
  const { agent: _agent, ...options } = given
  const onStepEnd: StepListener = (step) => {
    call.noteStep(step.response.messages)
    return (options.onStepEnd ?? options.onStepFinish)?.(step)
  }
  return { ...options, onStepEnd, abortSignal: call.signal }
}

// The SDK's functions are generic in their tools and output. `begin` keeps those types, so the options are still theirs.
type Generate = Parameters<typeof generateText>[0] & CallOptions
type Stream = Parameters<typeof streamText>[0] & CallOptions

export async function startGenerating(given: object, call: RecordedCall): Promise<unknown> {
  const { agent }: CallOptions = given
  const options = watched(given, call)
  return agent
    ? recordedAgent(agent, call, isStartWatched(given)).generate(options as Parameters<AnyAgent['generate']>[0])
    : generateText(await call.begin(options as Generate, isStartWatched(given)))
}

export async function startStream(given: object, call: RecordedCall): Promise<Streaming> {
  const { agent }: CallOptions = given
  const options = watched(given, call)
  return agent
    ? recordedAgent(agent, call, isStartWatched(given)).stream(options as Parameters<AnyAgent['stream']>[0])
    : streamText(await call.begin(options as Stream, isStartWatched(given)))
}
