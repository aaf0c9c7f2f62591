import type { UIMessageChunk } from 'ai'
import { SessionOwnershipLostError, StoreDrainingError } from '../contract/errors.ts'
import { untilAborted } from '../store/abort.ts'
import type { ChatRun } from './chat-run.ts'
import type { CallFailure, RecordedCall } from '../integrations/ai-sdk/recorded-call.ts'
import type { AnswerStream } from './answer-stream.ts'
import { trimToShownText } from '../integrations/ai-sdk/ui/cut-off.ts'
import { RECONNECT } from '../conversation/page/events.ts'
import { CUT_OFF } from '../conversation/page/page-answer.ts'
import type { PartForwarder } from '../integrations/ai-sdk/stream-parts.ts'
import type { BufferedWriter } from './writer.ts'

/** After an abort, how long the SDK's stream has to end. A transform that paces it could take much longer. */
const ABORT_WAIT_MS = 50
const STOPPED = 'The answer was stopped.'

interface Streamed {
  readonly run: ChatRun
  readonly call: RecordedCall
  readonly answer: AnswerStream
  readonly parts: PartForwarder
}

/** The answer is left open in the log, and another process goes on with it. */
const hasMoved = (error: unknown): boolean =>
  error instanceof StoreDrainingError || error instanceof SessionOwnershipLostError

/** Stores the answer's end and the turn's, and gives the page's last chunk. */
async function closeTurn(
  { run, call, answer, parts }: Streamed,
  failure: CallFailure | undefined,
): Promise<UIMessageChunk> {
  const { signal, session } = run
  if (hasMoved(signal.reason) || hasMoved(failure?.error)) {
    await call.close(failure)
    return { type: 'error', errorText: RECONNECT }
  }
  const isAborted = signal.aborted || parts.isAborted
  const last: UIMessageChunk = isAborted ? { type: 'abort' } : failure ? parts.errorChunk(failure.error) : parts.finish
  if (last.type !== 'finish')
    for (const chunk of answer.builder.closingChunks(isAborted ? STOPPED : CUT_OFF)) answer.write(chunk)
  answer.endWith(last)
  if (signal.aborted) await run.answered.catch(() => {})
  if (signal.aborted && parts.shownText !== undefined) trimToShownText(session, parts.shownText)
  await call.close(failure)
  return last
}

/** Reads the SDK's stream to its end whether or not the page still listens, and then closes the turn. It never rejects. */
export async function streamToEnd(
  streamed: Streamed,
  stream: Parameters<PartForwarder['forward']>[0],
  writer: BufferedWriter,
): Promise<CallFailure | undefined> {
  const { run, call, answer, parts } = streamed
  const forwarding = parts.forward(stream).then(() => writer.drained())
  const failure = await untilAborted(forwarding, run.signal, ABORT_WAIT_MS).then(
    () => parts.failure,
    (error: unknown) => ({ error }),
  )
  try {
    answer.close(await closeTurn(streamed, failure))
    return failure
  } catch (error) {
    await call.close({ error }).catch(() => {})
    answer.close(hasMoved(error) ? { type: 'error', errorText: RECONNECT } : parts.errorChunk(error))
    return { error }
  }
}
