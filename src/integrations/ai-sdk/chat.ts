import {
  type Agent,
  generateText,
  type Output,
  streamText,
  type ModelMessage,
  type TextStreamPart,
  ToolLoopAgent,
  type ToolLoopAgentSettings,
  type ToolSet,
  type UIMessageChunk,
} from 'ai'
import type { Turnlog } from '../../open.ts'
import type { PageOptions } from '../../projections/paging.ts'
import { ChatRun, type ChatRunOptions } from '../adapter/chat-run.ts'
import type { CallSettings } from './call-settings.ts'
import { RecordedCall } from './recorded-call.ts'
import { loadChat, type StoredChat } from './load.ts'
import { reconnect } from './reconnect.ts'

export type ChatOptions = ChatRunOptions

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
export function crashSafe(log: Turnlog, id: string, chatOptions: ChatOptions = {}): Chat {
  async function inTurn<Result>(options: CallOptions, start: Start<Result>): Promise<Result> {
    const run = await ChatRun.acquire(log, id, chatOptions, options.abortSignal)
    const call = new RecordedCall(run)
    const onStepEnd: StepListener = (step) => {
      call.noteStep(step.response.messages)
      return (options.onStepEnd ?? options.onStepFinish)?.(step)
    }
    return start({ ...options, onStepEnd }, call).catch((error: unknown) => run.fail(error))
  }

  const generating = (start: Start<unknown>) => (options: CallOptions) =>
    inTurn(options, async (given, call) => {
      const result = await start(given, call)
      await call.close()
      return result
    })

  const streaming =
    <Result extends Streaming>(start: Start<Result>) =>
    (options: CallOptions) =>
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

  // The SDK's functions are generic in their tools and output. `begin` keeps those types, so the options are still theirs.
  type Generate = Parameters<typeof generateText>[0] & CallOptions
  type Stream = Parameters<typeof streamText>[0] & CallOptions

  return {
    generateText: generating(async (options, call) =>
      generateText(await call.begin(options as Generate)),
    ) as Chat['generateText'],
    streamText: streaming(async (options, call) =>
      streamText(await call.begin(options as Stream)),
    ) as Chat['streamText'],
    agent<Options, Tools extends ToolSet, Runtime extends Context, Out extends Output.Output>(
      agent: ToolLoopAgent<Options, Tools, Runtime, Out>,
    ) {
      type Recorded = ToolLoopAgent<Options, Tools, Runtime, Out>
      type Settings = ToolLoopAgentSettings<Options, Tools, Runtime, Out>
      const { settings } = agent
      function recording(call: RecordedCall): Recorded {
        const prepareCall = async (given: Parameters<NonNullable<Settings['prepareCall']>>[0]): Promise<unknown> => {
          const prepared = (await settings.prepareCall?.(given)) ?? given
          return call.begin(prepared as typeof prepared & CallSettings)
        }
        return new ToolLoopAgent({ ...settings, prepareCall } as Settings) as Recorded
      }
      type Call<Method extends 'generate' | 'stream'> = Parameters<Recorded[Method]>[0]
      return {
        version: agent.version,
        id: agent.id,
        tools: agent.tools,
        generate: generating((options, call) =>
          recording(call).generate(options as Call<'generate'>),
        ) as Recorded['generate'],
        stream: streaming((options, call) => recording(call).stream(options as Call<'stream'>)) as Recorded['stream'],
      }
    },
    load: (options) => loadChat(log, id, options),
    reconnect: (resumeFrom) => reconnect(log, id, resumeFrom),
  }
}
