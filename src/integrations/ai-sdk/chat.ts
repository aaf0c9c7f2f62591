import {
  type Agent,
  generateText,
  type Output,
  streamText,
  type ModelMessage,
  type TextStreamPart,
  ToolLoopAgent,
  type ToolSet,
  type UIMessageChunk,
} from 'ai'
import { refuse } from '../../events/errors.ts'
import type { Fields } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import type { PageOptions } from '../../projections/paging.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import type { AcquireOptions } from '../../store/session-store.ts'
import { type CallSettings, RecordedCall } from './recorded-call.ts'
import { loadChat, type StoredChat } from './load.ts'
import { reconnect } from './reconnect.ts'

export interface ChatOptions extends Pick<AcquireOptions, 'meta' | 'lockWaitMs'> {
  /** Applied before each call and between its steps. If it fails, that is a warning and the call goes on. */
  readonly compaction?: Omit<CompactOptions, 'signal'>
}

type Context = Record<string, unknown>

/** The SDK's own calls, each recorded as a turn. Give them only the new message: the history is in the log. */
export interface Chat {
  readonly generateText: typeof generateText
  /** As the SDK's, but it has to be awaited, because it waits for the session. */
  streamText<
    Tools extends ToolSet,
    Runtime extends Context = Context,
    Out extends Output.Output = Output.Output<string, string, never>,
  >(
    options: Parameters<typeof streamText<Tools, Runtime, Out>>[0],
  ): Promise<ReturnType<typeof streamText<Tools, Runtime, Out>>>
  agent<Options, Tools extends ToolSet, Runtime extends Context, Out extends Output.Output>(
    agent: ToolLoopAgent<Options, Tools, Runtime, Out>,
  ): Agent<Options, Tools, Runtime, Out>
  /** The messages for `useChat`: all of them, or with a limit, the newest. */
  load(options?: PageOptions): Promise<StoredChat>
  reconnect(resumeFrom: number): ReadableStream<UIMessageChunk>
}

type StepListener = (step: { response: { messages: ModelMessage[] } }) => unknown

interface CallOptions extends CallSettings {
  readonly abortSignal?: AbortSignal
  readonly onStepEnd?: StepListener
  readonly onStepFinish?: StepListener
  readonly experimental_transform?: unknown
  readonly experimental_steering?: unknown
  readonly experimental_toolCallers?: unknown
}

interface Streaming {
  consumeStream(options: { onError(error: unknown): void }): PromiseLike<void>
}

type Start<Result> = (options: CallOptions, call: RecordedCall) => Promise<Result>

/** Holds the end of the stream back until the turn is stored, so that whoever awaits the result can rely on that. */
function closing(call: RecordedCall): TransformStream<TextStreamPart<ToolSet>, TextStreamPart<ToolSet>> {
  let failure: { error: unknown } | undefined
  let closed: Promise<void> | undefined
  const close = (controller: TransformStreamDefaultController): Promise<void> =>
    (closed ??= call.close(failure).catch((error: unknown) => controller.enqueue({ type: 'error', error })))
  return new TransformStream({
    async transform(part, controller) {
      if (part.type === 'error') failure = part
      if (part.type === 'finish-step' && part.finishReason !== 'error') failure = undefined
      if (part.type === 'abort') failure = { error: new Error(part.reason ?? 'the call was cancelled') }
      if (part.type === 'finish' || part.type === 'abort') await close(controller)
      controller.enqueue(part)
    },
    flush: close,
  })
}

/** Makes the AI SDK's calls crash-safe, in the session with this id. Calls for one id take turns. */
export function crashSafe(log: Turnlog, id: string, { compaction, ...acquiring }: ChatOptions = {}): Chat {
  async function inTurn<Result>(options: CallOptions, start: Start<Result>): Promise<Result> {
    if (options.experimental_steering || options.experimental_toolCallers)
      refuse('steering and tool callers cannot be recorded')
    const signal = options.abortSignal
    const session = await log.sessions.acquire(id, { ...acquiring, signal, history: false })
    const call = new RecordedCall(log, session, signal, compaction)
    const onStepEnd: StepListener = (step) => {
      call.noteStep(step.response.messages)
      return (options.onStepEnd ?? options.onStepFinish)?.(step)
    }
    try {
      return await start({ ...options, onStepEnd }, call)
    } catch (error) {
      // The first error is the one to throw. Events that could not be stored stay in line, and `close` reports them.
      await call.close({ error }).catch(() => {})
      throw error
    }
  }

  const generating = (start: Start<unknown>) => (options: CallOptions) =>
    inTurn(options, async (given, call) => {
      const result = await start(given, call)
      await call.close()
      return result
    })

  const streaming = (start: Start<Streaming>) => (options: CallOptions) =>
    inTurn(options, async (given, call) => {
      const transforms = [given.experimental_transform ?? [], () => closing(call)].flat()
      const result = await start({ ...given, experimental_transform: transforms }, call)
      // Read to its end here, so that the turn goes on when a browser goes away.
      let failure: { error: unknown } | undefined
      Promise.resolve(result.consumeStream({ onError: (error) => (failure = { error }) }))
        .then(() => call.close(failure))
        .catch(() => {})
      return result
    })

  const recording = ({ settings }: ToolLoopAgent, call: RecordedCall): ToolLoopAgent =>
    new ToolLoopAgent({
      ...settings,
      prepareCall: async (given: Fields) =>
        call.begin(((await settings.prepareCall?.(given as never)) ?? given) as CallSettings),
    } as never)

  return {
    generateText: generating(async (options, call) => generateText((await call.begin(options)) as never)) as never,
    streamText: streaming(async (options, call) => streamText((await call.begin(options)) as never)) as never,
    agent: (agent) =>
      ({
        version: agent.version,
        id: agent.id,
        tools: agent.tools,
        generate: generating((options, call) => recording(agent as never, call).generate(options as never)),
        stream: streaming((options, call) => recording(agent as never, call).stream(options as never)),
      }) as never,
    load: (options) => loadChat(log, id, options),
    reconnect: (resumeFrom) => reconnect(log, id, resumeFrom),
  }
}
