import { setTimeout as sleep } from 'node:timers/promises'
import { quote, refuse } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { isUint } from '../events/json.ts'
import { readEvents } from '../session/event-log.ts'
import { SessionNotFoundError, SessionPersistenceCorruptionError, SessionStorageError } from '../contract/errors.ts'
import { untilAborted } from './abort.ts'
import { History } from './history.ts'
import type { StoreReader } from './reader.ts'

/** Polling needs no state in a connection, so it survives a lost one and works through a pooler. */
const POLL_MS = 20
const RECONNECT_MS = 250
/** The most that is held for a slow reader. */
const PAGE_EVENTS = 5000

export interface Following {
  readonly from: number
  readonly signal: AbortSignal | undefined
  readonly closed: AbortSignal
  mayYetBeStored(): boolean
}

export async function* followLog(
  reader: StoreReader,
  id: string,
  { from, signal, closed, mayYetBeStored }: Following,
): AsyncGenerator<SessionEvent, void> {
  if (!isUint(from)) refuse(`from must be a whole number, not ${quote(from)}`)
  let next = from
  let history: History | undefined
  let createdAt: number | undefined

  async function isStillSameLog(): Promise<boolean> {
    if (history && !(await reader.refresh(history.log))) history = undefined
    return history !== undefined
  }

  async function nextPage(): Promise<SessionEvent[]> {
    await isStillSameLog()
    // Any later record may have an older shape, and upgrading leaves the others as they are.
    history ??= new History((await reader.read(id, { signal })).history.log, true)
    const { header, length } = history.log
    if (header.createdAt !== (createdAt ??= header.createdAt)) throw new SessionNotFoundError(id)
    const to = Math.min(length, next + PAGE_EVENTS)
    await history.fetch(next, to)
    return readEvents(history, next, to)
  }

  while (!closed.aborted) {
    signal?.throwIfAborted()
    // All followers wake on the same tick, so that a database gets one query for them all.
    let pause = POLL_MS - (Date.now() % POLL_MS)
    let page: SessionEvent[] = []
    try {
      page = await untilAborted(nextPage(), signal)
    } catch (error) {
      if (closed.aborted) return
      // A writer that undid a failed write changes bytes that were already seen. Opening the log anew settles it.
      const isStale = error instanceof SessionPersistenceCorruptionError && history !== undefined
      const isOutage = error instanceof SessionStorageError && createdAt !== undefined
      const isEarly = error instanceof SessionNotFoundError && createdAt === undefined && mayYetBeStored()
      if (!isStale && !isOutage && !isEarly) throw error
      history = undefined
      if (isOutage) pause = RECONNECT_MS
    }
    let checkedAt = Date.now()
    for (const event of page) {
      signal?.throwIfAborted()
      // A slow reader must not be handed, out of this page, text that has been erased since.
      if (Date.now() - checkedAt > POLL_MS) {
        if (!(await isStillSameLog().catch(() => false))) break
        checkedAt = Date.now()
      }
      next++
      yield event
    }
    if (page.length < PAGE_EVENTS) await sleep(pause)
  }
}
