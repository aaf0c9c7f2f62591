import { setTimeout as sleep } from 'node:timers/promises'
import { SessionNotFoundError, StoreDrainingError } from '../contract/errors.ts'
import { Conversation } from '../conversation/conversation.ts'
import { endingOf } from '../conversation/message.ts'
import { PageAnswer } from '../conversation/page/page-answer.ts'
import { CUT_OFF, RECONNECT, type UiChunk } from '../conversation/page/protocol.ts'
import type { Envelope, SessionEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { withLoadedFile } from '../formats/ui-files.ts'
import { interruptedTurnIn } from '../recorder/interrupted-turn.ts'
import { readConversation, storedTails } from '../store/conversations.ts'
import { readTail } from '../store/tails.ts'
import type { ChatAddress } from './address.ts'
import { wholeAnswer } from './catch-up.ts'

const OWNER_CHECK_MS = 1000
/** How long an interrupted answer is waited for, if this process has a watcher that is to continue it, and if not. */
const RECOVERY_WAIT_MS = { watched: 60_000, unwatched: 3000 }

const endingIn = (event: Pick<Envelope, 'type' | 'data'> | undefined): unknown =>
  event?.type === 'turn/end' ? fieldsOf(fieldsOf(event.data).reason).kind : undefined

/** Whether the last turn is interrupted, and nobody is to be expected to continue it any more. */
async function isAbandoned({ log, id, watcher }: ChatAddress, waitedMs: number): Promise<boolean> {
  const { records, isRunning } = await readTail(log.sessions.core, id, { turns: 1, skipChunks: true })
  // Otherwise the follower has yet to read the events that end the answer.
  if (isRunning || !records.some((record) => endingIn(record) === 'interrupted')) return false
  const turn = interruptedTurnIn(records)
  if (!turn || turn.wasGivenUp) return true
  return waitedMs >= (watcher?.isDue(turn, id) ? RECOVERY_WAIT_MS.watched : RECOVERY_WAIT_MS.unwatched)
}

/** Each new event, through any interruptions, until a turn ends in another way or the answer is abandoned. */
async function* laterEvents(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<SessionEvent> {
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
    if (result.done) return
    yield result.value
    if ((endingIn(result.value) ?? 'interrupted') !== 'interrupted') return
    next = undefined
  }
}

/** The stored conversation with its chunks, from before the answer that begins at `from`. A crashed turn is left open. */
async function storedSoFar(chat: ChatAddress, from: number, signal: AbortSignal): Promise<[Conversation, seq: number]> {
  const { core } = chat.log.sessions
  const until = ({ messages }: Conversation): boolean => messages.some(({ seq }) => seq < from)
  const { start } = (await readConversation(storedTails(core, chat.id), { until })).conversation
  const { log, events } = await core.reader.events(chat.id, start, signal)
  return [new Conversation(start, events), log.timeline.state.seq]
}

async function* chunksOfAnswer(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<UiChunk> {
  const [conversation, seq] = await storedSoFar(chat, from, signal)
  const first = conversation.messages.find((message) => message.seq >= from)
  if (first?.role === 'user') return yield { type: 'error', errorText: CUT_OFF }
  let answer = first && new PageAnswer(conversation, first, chat)
  if (answer) yield* [...wholeAnswer(answer), ...answer.follow()]
  const isLast = (): boolean => !answer || conversation.last === answer.source
  const mayGoOn = conversation.isInTurn || (first !== undefined && endingOf(first) === 'interrupted')
  if (mayGoOn && isLast())
    for await (const event of laterEvents(chat, seq, signal)) {
      const before = conversation.last
      conversation.add(event)
      const { last } = conversation
      // Only a new answer may come while none has begun. Anything else has taken this one's place, or follows it.
      if (last !== before && (answer || last?.role === 'user' || !last || last.seq < from)) break
      if (!answer && last && last.seq >= from) yield* wholeAnswer((answer = new PageAnswer(conversation, last, chat)))
      if (answer) yield* answer.follow()
    }
  if (chat.log.sessions.core.engine.closed.aborted) yield { type: 'error', errorText: RECONNECT }
  else yield* answer?.end({ isLast: isLast() }) ?? [{ type: 'error', errorText: CUT_OFF }]
}

async function* followAnswer(chat: ChatAddress, from: number, signal: AbortSignal): AsyncGenerator<UiChunk> {
  try {
    for await (const chunk of chunksOfAnswer(chat, from, signal)) yield withLoadedFile(chunk, chat.files)
  } catch (error) {
    if (!(error instanceof StoreDrainingError || error instanceof SessionNotFoundError)) throw error
    yield { type: 'error', errorText: error instanceof StoreDrainingError ? RECONNECT : CUT_OFF }
  }
}

/** The answer that began at `from`: what is stored of it, and then the rest as any process writes it. */
export function reconnect(chat: ChatAddress, from: number): ReadableStream<UiChunk> {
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
