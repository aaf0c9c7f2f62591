import { setTimeout as sleep } from 'node:timers/promises'
import type { UIMessageChunk } from 'ai'
import { SessionNotFoundError, StoreDrainingError } from '../contract/errors.ts'
import type { Envelope } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { REWIND_EVENT } from '../events/vocabulary.ts'
import { withoutRewound } from '../recorder/rewind.ts'
import { interruptedTurnIn } from '../recorder/interrupted-turn.ts'
import { readTail } from '../store/tails.ts'
import type { ChatAddress } from './address.ts'
import { isPrompt } from '../integrations/ai-sdk/ui/conversation.ts'
import { RECONNECT } from '../conversation/page/events.ts'
import { StoredAnswer } from '../conversation/page/page-answer.ts'

const OWNER_CHECK_MS = 1000
/** How long an interrupted answer is waited for, if this process has a watcher that is to continue it, and if not. */
const RECOVERY_WAIT_MS = { watched: 60_000, unwatched: 3000 }

const endingOf = (event: Pick<Envelope, 'type' | 'data'> | undefined): unknown =>
  event?.type === 'turn/end' ? fieldsOf(fieldsOf(event.data).reason).kind : undefined

/** Whether the last turn is interrupted, and nobody is to be expected to continue it any more. */
async function isAbandoned({ log, id, watcher }: ChatAddress, waitedMs: number): Promise<boolean> {
  const { records, isRunning } = await readTail(log.sessions.core, id, { turns: 1, skipChunks: true })
  // Otherwise the follower has yet to read the events that end the answer.
  if (isRunning || !records.some((record) => endingOf(record) === 'interrupted')) return false
  const turn = interruptedTurnIn(records)
  if (!turn || turn.wasGivenUp) return true
  return waitedMs >= (watcher?.isDue(turn, id) ? RECOVERY_WAIT_MS.watched : RECOVERY_WAIT_MS.unwatched)
}

/** Each new event, through any interruptions, until the answer ends or is abandoned. */
async function* laterEvents(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<Envelope> {
  const { sessions } = chat.log
  const events = sessions.follow(chat.id, { from, signal })
  for (let next: ReturnType<typeof events.next> | undefined, waitedMs = 0; ;) {
    // A stream that stayed open would keep the server from ending, and this process continues no answer any more.
    sessions.core.engine.turns.draining.throwIfAborted()
    const timer = new AbortController()
    const result = await Promise.race([(next ??= events.next()), sleep(OWNER_CHECK_MS, undefined, timer)]).finally(() =>
      timer.abort(),
    )
    if (!result) {
      waitedMs = (await sessions.core.reader.hasOwner(chat.id)) ? 0 : waitedMs + OWNER_CHECK_MS
      if (waitedMs > 0 && (await isAbandoned(chat, waitedMs))) return
      continue
    }
    if (result.done || isPrompt(result.value) || result.value.type === REWIND_EVENT) return
    yield result.value
    if ((endingOf(result.value) ?? 'interrupted') !== 'interrupted') return
    next = undefined
  }
}

/** The events of the answer that began at `from`: those that are stored, and then the rest. */
async function* eventsOfAnswer(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<Envelope> {
  const { log, events: stored } = await chat.log.sessions.core.reader.events(chat.id, from, signal)
  const kept = withoutRewound(stored)
  for (const event of kept) {
    if (isPrompt(event)) return
    yield event
  }
  const { seq, lifecycle } = log.timeline.state
  if (lifecycle.inTurn || endingOf(kept.findLast(endingOf)) === 'interrupted') yield* laterEvents(chat, seq, signal)
}

async function* followAnswer(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<UIMessageChunk> {
  const answer = new StoredAnswer(chat, from)
  try {
    for await (const event of eventsOfAnswer(chat, from, signal)) {
      // A request shows that the answer goes on, so the end of its earlier turn no longer counts.
      if (event.type === 'request/header') answer.ending = undefined
      yield* await answer.add(event)
    }
  } catch (error) {
    if (error instanceof StoreDrainingError) return yield { type: 'error', errorText: RECONNECT }
    if (!(error instanceof SessionNotFoundError)) throw error
  }
  const { closed } = chat.log.sessions.core.engine
  if (closed.aborted) yield { type: 'error', errorText: RECONNECT }
  else yield* answer.end()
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
