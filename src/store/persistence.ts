import type { CompleteBackend, Listing } from '../contract/backend.ts'
import { SessionExistsError, SessionNotFoundError, SessionStateError } from '../contract/errors.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import { quote, type SessionLocation } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { createHeader, type SessionHeader } from '../events/header.ts'
import { readEvents } from '../session/event-log.ts'
import type { Session } from '../session/session.ts'
import { copyEvents } from '../session/timeline.ts'
import { untilAborted } from './abort.ts'
import type { HandlePool } from './handle-pool.ts'
import type { LiveSessions, PreparedSession } from './live-sessions.ts'
import { KeyedQueue } from './queues.ts'
import type { StoredEvents, StoreReader } from './reader.ts'
import type { SessionHandle } from './session-handle.ts'
import type { Warn } from './warnings.ts'

export interface RawLog {
  readonly meta: SessionHeader
  readonly filename: 'session.jsonl'
  readonly content: string
}

export interface PersistenceParts {
  readonly backend: CompleteBackend
  readonly reader: StoreReader
  readonly pool: HandlePool
  readonly live: LiveSessions
}

/** Stored sessions as lists of events. Calls for one id run one at a time. */
export class SessionPersistence {
  readonly #parts: PersistenceParts
  readonly #warn: Warn
  /** Sessions that were created and have no events yet. */
  readonly #declared = new Map<string, SessionHeader>()
  readonly #queue = new KeyedQueue()
  readonly #running = new Set<Promise<unknown>>()
  readonly #reported = new Set<string>()

  /** @internal */
  constructor(parts: PersistenceParts, warn: Warn) {
    this.#parts = parts
    this.#warn = warn
  }

  get supportsRawArtifacts(): boolean {
    return this.#parts.backend.files !== undefined
  }

  /** Where the session's file is, or would be. It does no I/O. */
  locate(header: SessionHeader): SessionLocation | undefined {
    return this.#parts.backend.files?.locate(header)
  }

  /** Declares a session for `append`. Nothing is written until then. */
  async create(given: SessionHeader): Promise<void> {
    const { backend, pool } = this.#parts
    const header = createHeader(given.id, given)
    const { id } = header
    backend.checkHeader(header)
    return this.#run(id, async () => {
      if (await backend.catalog.has(id)) throw new SessionExistsError(id, 'stored')
      if (pool.writerFor(id) || this.#declared.has(id)) throw new SessionExistsError(id, 'live')
      this.#declared.set(id, header)
    })
  }

  /** Stores events that continue the log, with the checks of loading. Resolves once they are durable. */
  async append(id: string, events: readonly SessionEvent[]): Promise<void> {
    const copies = copyEvents(events)
    if (copies.length === 0) return
    return this.#run(id, async () => {
      const { pool } = this.#parts
      const handle = pool.reuseIdle(id) ?? (await this.#takeForBatches(id))
      const { timeline } = handle.writer!
      const before = timeline.state.capture()
      try {
        timeline.extend(copies)
        await handle.flush()
        this.#declared.delete(id)
      } catch (error) {
        // The caller has the events, and would store them twice by trying again.
        timeline.rewind(before)
        throw error
      } finally {
        pool.keepIdle(handle)
      }
    })
  }

  /** Every event, with the repair of a crash stored. It needs ownership only if there is something to repair. */
  load(id: string): Promise<StoredEvents> {
    const { live: sessions, pool, reader } = this.#parts
    return this.#run(id, async () => {
      const live = sessions.get(id)
      if (live) return this.#loadLive(live)
      await pool.settle(id)
      const { log, events } = await reader.events(id, 0)
      const isOurs = pool.writerFor(id) !== undefined
      if (isOurs || !(log.hasOwner || log.tornTail || log.closers.length > 0)) return { meta: log.header, events }

      return pool.take(id, 'batches', {}, async (handle) => {
        const { writer, recovery } = await handle.openSession({})
        const { log: repaired, state } = writer.timeline
        const repairedEvents = readEvents(repaired, 0, state.seq)
        await handle.release()
        return {
          meta: writer.header,
          events: repairedEvents,
          ...(recovery?.tornTail && { tornTail: recovery.tornTail }),
        }
      })
    })
  }

  /** Every event, with a crash repaired in memory only. A turn that is still running stays open. */
  inspect(id: string, signal?: AbortSignal): Promise<StoredEvents> {
    const read = async (): Promise<StoredEvents> => {
      const live = this.#parts.live.get(id)
      if (live) return { meta: live.header, events: live.events }
      const { log, events } = await this.#parts.reader.events(id, 0, signal)
      const { header, tornTail } = log
      // Only a live session is running. A log that this store's `append` left open reads as cut off.
      const closers = this.#parts.pool.writerFor(id) ? log.timeline.state.closers() : log.closers
      return { meta: header, events: events.concat(closers), ...(tornTail && { tornTail }) }
    }
    return untilAborted(this.#run(id, read, signal), signal)
  }

  /** The stored events from `fromSeq` on, with no repair. */
  readFrom(id: string, fromSeq: number, signal?: AbortSignal): Promise<StoredEvents> {
    const read = async (): Promise<StoredEvents> => {
      const { log, events } = await this.#parts.reader.events(id, fromSeq, signal)
      return { meta: log.header, events }
    }
    return untilAborted(this.#run(id, read, signal), signal)
  }

  /** The repaired session, owned but not live, until it is entered or this is disposed. */
  prepare(id: string, signal?: AbortSignal): Promise<PreparedSession> {
    return this.#run(id, () => this.#parts.live.prepareStored(id, { signal }), signal)
  }

  /** The uncompressed text of a log file, or `undefined` if there is no such session. */
  readRaw(id: string, signal?: AbortSignal): Promise<RawLog | undefined> {
    const { reader } = this.#parts
    const read = async (): Promise<RawLog | undefined> => {
      if (!this.supportsRawArtifacts) throw new SessionStateError('this store has no log files; use readFrom')
      try {
        return await reader.withLog(id, async ({ header, file }) => {
          await file?.scan(() => {})
          return { meta: header, filename: 'session.jsonl', content: [...(file?.text() ?? [])].join('') }
        })
      } catch (error) {
        if (error instanceof SessionNotFoundError) return undefined
        throw error
      }
    }
    return untilAborted(this.#run(id, read, signal), signal)
  }

  /** The stored sessions, and beside them whatever could not be listed. */
  async scan(signal?: AbortSignal): Promise<Listing> {
    this.#parts.pool.checkOpen()
    signal?.throwIfAborted()
    return untilAborted(this.#parts.backend.list(signal), signal)
  }

  /** In no set order. What cannot be listed is reported once, as a warning. */
  async listSnapshots(signal?: AbortSignal): Promise<SessionSnapshot[]> {
    const { sessions, problems } = await this.scan(signal)
    for (const { message } of problems) {
      if (!this.#reported.has(message)) this.#warn({ code: 'TURNLOG_UNLISTED', message })
      this.#reported.add(message)
    }
    return sessions
  }

  async list(signal?: AbortSignal): Promise<SessionHeader[]> {
    return (await this.listSnapshots(signal)).map(({ header }) => header)
  }

  /** Resolves once the calls made so far have ended, well or badly. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#running)
  }

  #takeForBatches(id: string): Promise<SessionHandle> {
    const header = this.#declared.get(id)
    return this.#parts.pool.take(id, 'batches', { header }, async (handle) => {
      if (header && (await handle.lock.open())) throw new SessionExistsError(id, 'stored')
      await handle.openSession({ header, history: false })
      return handle
    })
  }

  async #loadLive(session: Session): Promise<StoredEvents> {
    const { header, events } = session
    const { inTurn } = session.lifecycle
    if (events.length === 0) throw new SessionNotFoundError(header.id)
    await this.#parts.live.flush(session)
    if (inTurn) throw new SessionStateError(`session ${quote(header.id)} is in the middle of a turn; use inspect`)
    return { meta: header, events }
  }

  async #run<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { pool } = this.#parts
    pool.checkOpen()
    const running = this.#queue.run(id, () => pool.drained(id).then(work), signal)
    this.#running.add(running)
    return running.finally(() => this.#running.delete(running))
  }
}
