import { setTimeout as sleep } from 'node:timers/promises'
import type { UIMessageChunk } from 'ai'
import type { Envelope } from '../../../events/event.ts'
import { withoutRewound } from '../../../recorder/rewind.ts'
import type { ChatAddress } from './address.ts'
import { isPrompt } from './conversation.ts'
import { StoredAnswer } from './stored-answer.ts'

const OWNER_CHECK_MS = 1000

/** The next event, or `undefined` once the writer has died without one. */
async function nextEvent(
  { log, id }: ChatAddress,
  next: Promise<IteratorResult<Envelope, void>>,
): Promise<Envelope | void> {
  for (let isOwned = true; ; isOwned = await log.sessions.core.reader.hasOwner(id)) {
    const timer = new AbortController()
    const result = await Promise.race([next, sleep(OWNER_CHECK_MS, undefined, timer)]).finally(() => timer.abort())
    if (result || !isOwned) return result?.value
  }
}

/** The events of the answer that began at `from`: those that are stored, and then each new one until its turn ends. */
async function* eventsOfAnswer(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<Envelope> {
  const { sessions } = chat.log
  const { log, events: stored } = await sessions.core.reader.events(chat.id, from, signal)
  for (const event of withoutRewound([...stored, ...log.closers])) {
    if (isPrompt(event)) return
    yield event
  }
  const { seq, lifecycle } = log.timeline.state
  if (!log.hasOwner || !lifecycle.inTurn) return
  const later = sessions.follow(chat.id, { from: seq, signal })
  for (let event; (event = await nextEvent(chat, later.next())) && !isPrompt(event);) {
    yield event
    if (event.type === 'turn/end') return
  }
}

async function* followAnswer(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<UIMessageChunk> {
  const answer = new StoredAnswer(chat, from)
  for await (const event of eventsOfAnswer(chat, from, signal)) yield* await answer.add(event)
  yield* answer.end()
}

/** The answer that began at `from`: what is stored of it, and then the rest as any process writes it. */
export function reconnect(chat: ChatAddress, from: number): ReadableStream<UIMessageChunk> {
  const stop = new AbortController()
  const chunks = followAnswer(chat, from, stop.signal)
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
