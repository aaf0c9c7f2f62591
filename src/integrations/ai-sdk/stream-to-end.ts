import { type ChatRun, hasMoved } from '../../chat/chat-run.ts'
import type { TurnFailure } from '../../chat/driver.ts'
import type { RecordedAnswer } from '../../chat/recorded-answer.ts'
import { CUT_OFF, NOT_RUN, RECONNECT, STOPPED, type UiChunk } from '../../conversation/page/protocol.ts'
import { blocksOf, textOf } from '../../events/content.ts'
import { fieldsOf } from '../../events/json.ts'
import { replaceNodes } from '../../recorder/replacements.ts'
import type { Session } from '../../session/session.ts'
import { messageIn } from '../../session/surface.ts'
import { untilAborted } from '../../store/abort.ts'
import type { RecordedCall } from './recorded-call.ts'
import type { PartForwarder } from './stream-parts.ts'

/** After an abort, how long the SDK's stream has to end. A transform that paces it could take much longer. */
const ABORT_WAIT_MS = 50

interface Streamed {
  readonly run: ChatRun
  readonly call: RecordedCall
  readonly answer: RecordedAnswer
  readonly parts: PartForwarder
}

/** A transform that paces the stream leaves the page behind the model. After a stop, the model keeps only what was shown. */
function trimToShownText(session: Session, shown: string): void {
  const last = session.surfaceNodes.at(-1)
  if (last?.type !== 'assistant/message' || fieldsOf(last.data).turn !== session.lifecycle.turn) return
  const message = messageIn(last)
  const isProse = blocksOf(message).every(({ type }) => type === 'text' || type === 'reasoning')
  if (!isProse || textOf(message).length <= shown.length || !textOf(message).startsWith(shown)) return
  const content = shown ? [{ type: 'text', text: shown }] : []
  const data = { ...fieldsOf(last.data), message: { ...message, content }, interrupted: true }
  replaceNodes(session, [{ ...last, data }], 'stop')
}

/** Ends the calls that the SDK will not run, so that the page does not wait for them. */
function closeDeclinedCalls(answer: RecordedAnswer): void {
  const { lastStep } = answer.builder
  const declined = lastStep.filter((part) => part.state === 'input-available' && !part.providerExecuted)
  for (const { toolCallId } of declined) answer.write({ type: 'tool-output-error', toolCallId, errorText: NOT_RUN })
  if (declined.length > 0 && !lastStep.some(({ state }) => state === 'approval-requested'))
    answer.preventAutomaticPost()
}

/** Stores the answer's end and the turn's, and gives the page's last chunk. */
async function closeTurn({ run, call, answer, parts }: Streamed, failure: TurnFailure | undefined): Promise<UiChunk> {
  const { signal, session } = run
  if (hasMoved(signal.reason) || hasMoved(failure?.error)) {
    await call.close(failure)
    return { type: 'error', errorText: RECONNECT }
  }
  const isAborted = signal.aborted || parts.isAborted
  const last: UiChunk = isAborted ? { type: 'abort' } : failure ? parts.errorChunk(failure.error) : parts.finish
  if (last.type !== 'finish')
    for (const chunk of answer.builder.closingChunks(isAborted ? STOPPED : CUT_OFF)) answer.write(chunk)
  else if (await call.callsWereDeclined()) closeDeclinedCalls(answer)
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
): Promise<TurnFailure | undefined> {
  const { run, call, answer, parts } = streamed
  const forwarding = parts.forward(stream).then(() => answer.writer.drained())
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
