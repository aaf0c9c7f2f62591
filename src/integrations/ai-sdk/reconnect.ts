import { setTimeout as sleep } from 'node:timers/promises'
import type { UIMessageChunk } from 'ai'
import type { Envelope } from '../../events/event.ts'
import { fieldsOf } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import { Files } from './files.ts'
import { answerId, isPrompt, UiChunker } from './ui-chunks.ts'

const OWNER_CHECK_MS = 1000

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
  const chunker = new UiChunker(new Files({ get: (ref) => log.blobs.get(ref) }))
  yield { type: 'start', messageId: answerId(from) }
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
