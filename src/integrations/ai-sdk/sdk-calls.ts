// `chat.generateText`, `chat.streamText` and an agent's two calls, which give the SDK's own results.
import type { TextStreamPart, ToolSet } from 'ai'
import type { Session } from '../../session/session.ts'
import { ChatRun } from '../adapter/chat-run.ts'
import { RecordedCall } from './recorded-call.ts'
import { type CallOptions, startGenerating, startStream, type Streaming } from './start-call.ts'
import type { ChatAddress } from './ui/address.ts'
import { appendUiEvent, type HiddenKind } from './ui/events.ts'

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

export const generate = (chat: ChatAddress, options: object): Promise<unknown> =>
  inTurn(chat, options, async (call) => {
    const result = await startGenerating(options, call)
    await call.close()
    return result
  })

export const stream = (chat: ChatAddress, options: object): Promise<unknown> =>
  inTurn(chat, options, async (call, session) => {
    const { experimental_transform: given = [] }: CallOptions = options
    const result = await startStream({ ...options, experimental_transform: [given, () => closing(call)].flat() }, call)
    noteHiddenParts(result, session)
    // Read to its end here, so that the turn goes on when a browser goes away.
    let failure: { error: unknown } | undefined
    Promise.resolve(result.consumeStream({ onError: (error) => (failure = { error }) }))
      .then(() => call.close(failure))
      .catch(() => {})
    return result
  })
