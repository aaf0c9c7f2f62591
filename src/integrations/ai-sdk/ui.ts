import { setTimeout as sleep } from 'node:timers/promises'
import { readUIMessageStream, type UIMessage, type UIMessageChunk } from 'ai'
import { blocksOf } from '../../events/content.ts'
import type { Envelope } from '../../events/event.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import { isPackedRow } from '../../events/packed-rows.ts'
import type { Turnlog } from '../../open.ts'
import { SessionNotFoundError } from '../../contract/errors.ts'
import { Files } from './files.ts'
import { keptPart } from './from-blocks.ts'
import { UiChunker, uiFile } from './ui-chunks.ts'

export interface StoredChat {
  readonly messages: UIMessage[]
  /** Present while an answer is being written. That answer is not in `messages`: give this to `reconnect`. */
  readonly resumeFrom?: number
}

const OWNER_CHECK_MS = 1000

const isPrompt = ({ type, data, surfaceOp }: Envelope): boolean =>
  type === 'user/message' && surfaceOp === 'append' && fieldsOf(fieldsOf(data).source).kind === 'user'

const startOf = (from: number): UIMessageChunk => ({ type: 'start', messageId: `answer-${from}` })

async function promptMessage({ data }: Envelope, files: Files): Promise<UIMessage> {
  const toPart = async (block: Fields): Promise<Fields | undefined> =>
    block.type === 'text' ? { type: 'text', text: block.text } : uiFile(keptPart(block) ?? {}, files)
  const parts = (await Promise.all(blocksOf(data).map(toPart))).filter(Boolean)
  return { id: fieldsOf(data).id, role: 'user', parts } as UIMessage
}

async function answerMessage(events: readonly Envelope[], from: number, files: Files): Promise<UIMessage[]> {
  const chunker = new UiChunker(files)
  const stream = new ReadableStream<UIMessageChunk>({
    async start(chunks) {
      chunks.enqueue(startOf(from))
      for (const event of events) for (const chunk of await chunker.chunksOf(event)) chunks.enqueue(chunk)
      chunks.close()
    },
  })
  let message: UIMessage | undefined
  for await (message of readUIMessageStream({ stream, terminateOnError: true }));
  return message?.parts.length ? [message] : []
}

/** Everything that was said, compacted or not. A session that does not exist yet has no messages. */
export async function loadChat(log: Turnlog, id: string): Promise<StoredChat> {
  const read = await log.sessions.core.reader
    .read(id)
    .catch((error: unknown) => (error instanceof SessionNotFoundError ? undefined : Promise.reject(error)))
  if (!read) return { messages: [] }
  const { timeline, closers, hasOwner } = read
  await timeline.log.fetch(0, timeline.state.seq)
  const isRunning = hasOwner && timeline.state.lifecycle.inTurn
  const files = new Files(log.blobs, id)
  const messages: UIMessage[] = []
  let answer = { from: 0, events: [] as Envelope[] }
  for (const record of timeline.addOwn(closers).log.records(0, timeline.state.seq)) {
    if (isPackedRow(record) || record.type === 'assistant/chunk') continue
    if (!isPrompt(record)) answer.events.push(record)
    else {
      messages.push(...(await answerMessage(answer.events, answer.from, files)), await promptMessage(record, files))
      answer = { from: record.seq + 1, events: [] }
    }
  }
  if (isRunning) return { messages, resumeFrom: answer.from }
  return { messages: [...messages, ...(await answerMessage(answer.events, answer.from, files))] }
}

/** The next event, or `undefined` once the writer has died without one. */
async function nextEvent(
  log: Turnlog,
  id: string,
  next: Promise<IteratorResult<Envelope, void>>,
): Promise<Envelope | void> {
  for (let isOwned = true; ; isOwned = await log.sessions.core.reader.hasOwner(id)) {
    const timer = new AbortController()
    const result = await Promise.race([next, sleep(OWNER_CHECK_MS, undefined, timer)]).finally(() => timer.abort())
    if (result || !isOwned) return result?.value
  }
}

async function* followAnswer(
  log: Turnlog,
  id: string,
  from: number,
  signal: AbortSignal,
): AsyncGenerator<UIMessageChunk> {
  // An approval ends a turn in the middle of an answer, so only an end that is not yet behind us is the last.
  const storedLength = (await log.sessions.core.reader.read(id)).timeline.state.seq
  const events = log.sessions.follow(id, { from, signal })
  const chunker = new UiChunker(new Files(log.blobs, id))
  yield startOf(from)
  let ending: unknown
  for (let event; (event = await nextEvent(log, id, events.next())) && !isPrompt(event);) {
    yield* await chunker.chunksOf(event)
    if (event.type === 'turn/start') ending = undefined
    if (event.type !== 'turn/end') continue
    ending = fieldsOf(fieldsOf(event.data).reason).kind
    if (ending !== 'blocked' || event.seq >= storedLength - 1) break
  }
  if (ending === 'aborted') yield { type: 'abort' }
  else if (ending === undefined || ending === 'error' || ending === 'interrupted')
    yield { type: 'error', errorText: 'The answer was cut off.' }
  else yield { type: 'finish' }
}

/** The answer that began at `from`: what is stored of it, and then the rest as any process writes it. */
export function reconnect(log: Turnlog, id: string, from: number): ReadableStream<UIMessageChunk> {
  const stop = new AbortController()
  const chunks = followAnswer(log, id, from, stop.signal)
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next()
      if (!done) return controller.enqueue(value)
      stop.abort()
      controller.close()
    },
    cancel: () => stop.abort(),
  })
}
