// `chat.generateText`, `chat.streamText` and an agent's two calls, which give the SDK's own results.
import type { TextStreamPart, ToolSet } from 'ai'
import type { ChatAddress } from '../../chat/address.ts'
import { ChatRun } from '../../chat/chat-run.ts'
import type { TurnFailure } from '../../chat/driver.ts'
import { appendUiEvent, type HiddenKind } from '../../conversation/page/events.ts'
import type { Session } from '../../session/session.ts'
import { RecordedCall } from './recorded-call.ts'
import { type CallOptions, startGenerating, startStream, type Streaming } from './start-call.ts'

/** Holds the end of the stream back until the turn is stored, so that whoever awaits the result can rely on that. */
function closing(
  call: RecordedCall,
  outcome: { failure?: TurnFailure },
): TransformStream<TextStreamPart<ToolSet>, TextStreamPart<ToolSet>> {
  let closed: Promise<void> | undefined
  const close = (controller: TransformStreamDefaultController): Promise<void> =>
    (closed ??= call.close(outcome.failure).catch((error: unknown) => controller.enqueue({ type: 'error', error })))
  return new TransformStream({
    async transform(part, controller) {
      if (part.type === 'error') outcome.failure = part
      if (part.type === 'finish-step' && part.finishReason !== 'error') outcome.failure = undefined
      if (part.type === 'abort') outcome.failure = { error: new Error(part.reason ?? 'the call was cancelled') }
      if (part.type === 'finish' || part.type === 'abort') await close(controller)
      controller.enqueue(part)
    },
    // The SDK also flushes a transform before it retries a step, and that step has not failed yet.
    flush: (controller) => outcome.failure && close(controller),
  })
}

/** Notes what the result's own UI stream leaves out, so that a reload leaves it out too. */
function noteHiddenParts(result: Streaming, session: Session): void {
  const toUIMessageStream = result.toUIMessageStream.bind(result)
  result.toUIMessageStream = (options = {}) => {
    const hides: HiddenKind[] = options.sendSources ? [] : ['source']
    if (options.sendReasoning === false) hides.push('reasoning')
    if (hides.length > 0 && session.canAppend) appendUiEvent(session, { hides })
    return toUIMessageStream(options)
  }
}

async function inTurn<Result>(
  { log, id, runOptions }: ChatAddress,
  { abortSignal }: CallOptions,
  start: (call: RecordedCall, session: Session) => Promise<Result>,
): Promise<Result> {
  const run = await ChatRun.acquire(log, id, runOptions, abortSignal)
  return start(new RecordedCall(run), run.session).catch((error: unknown) => run.fail(error))
}

export async function generateIn(call: RecordedCall, options: object): Promise<unknown> {
  const result = await startGenerating(options, call)
  await call.close()
  return result
}

/** `ended` resolves once the turn is stored, to its failure if it had one. */
export async function streamIn(
  call: RecordedCall,
  session: Session,
  options: object,
): Promise<{ result: Streaming; ended: Promise<TurnFailure | undefined> }> {
  const { experimental_transform: given = [] }: CallOptions = options
  const outcome: { failure?: TurnFailure } = {}
  const result = await startStream(
    { ...options, experimental_transform: [given, () => closing(call, outcome)].flat() },
    call,
  )
  // This tells a recovery that the turn was streamed.
  appendUiEvent(session, {})
  noteHiddenParts(result, session)
  // Read to its end here, so that the turn goes on when a browser goes away.
  const ended = Promise.resolve(result.consumeStream({ onError: (error) => (outcome.failure = { error }) }))
    .then(() => call.close(outcome.failure))
    .then(
      () => outcome.failure,
      (error: unknown) => ({ error }),
    )
  return { result, ended }
}

export const generate = (chat: ChatAddress, options: object): Promise<unknown> =>
  inTurn(chat, options, (call) => generateIn(call, options))

export const stream = (chat: ChatAddress, options: object): Promise<unknown> =>
  inTurn(chat, options, async (call, session) => (await streamIn(call, session, options)).result)
