import type { Listing } from '../contract/backend.ts'
import { SessionExistsError, SessionNotFoundError, SessionStateError } from '../contract/errors.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import { quote, type SessionLocation } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { createHeader, type SessionHeader } from '../events/header.ts'
import { readEvents } from '../session/event-log.ts'
import type { Session } from '../session/session.ts'
import { copyEvents } from '../session/timeline.ts'
import { untilAborted } from './abort.ts'
import type { BatchCalls } from './batch-calls.ts'
import type { PreparedSession } from './live-sessions.ts'
import type { StoredEvents } from './reader.ts'
import type { SessionHandle } from './session-handle.ts'
import type { StoreCore } from './store-core.ts'
import { isIn, stamped } from './wall/scope.ts'

export interface RawLog {
  readonly meta: SessionHeader
  readonly filename: 'session.jsonl'
  readonly content: string
}

/** Stored sessions as lists of events. Calls for one id run one at a time. */
export class SessionPersistence {
  readonly #core: StoreCore
  readonly #calls: BatchCalls

  /** @internal */
  constructor(core: StoreCore) {
    this.#core = core
    this.#calls = core.engine.batchCalls
  }

  get supportsRawArtifacts(): boolean {
    return this.#core.backend.files !== undefined
  }

  /** Where the session's file is, or would be. It does no I/O. */
  locate(header: SessionHeader): SessionLocation | undefined {
    return this.#core.backend.files?.locate(header)
  }

  /** Declares a session for `append`. Nothing is written until then. */
  async create(given: SessionHeader): Promise<void> {
    const { backend, reader, engine, scope } = this.#core
    const header = createHeader(given.id, stamped(scope, given))
    const { id } = header
    backend.checkHeader(header)
    return this.#run(id, async () => {
      if (await backend.catalog.has(id)) {
        const isHidden = await reader.peek(id).then(
          () => false,
          (error: unknown) => error instanceof SessionNotFoundError,
        )
        throw new SessionExistsError(id, isHidden ? 'elsewhere' : 'stored')
      }
      const rival = engine.pool.writerFor(id)?.writer?.header ?? this.#calls.declared.get(id)
      if (rival) throw new SessionExistsError(id, isIn(scope, rival) ? 'live' : 'elsewhere')
      this.#calls.declared.set(id, header)
    })
  }

  /** Stores events that continue the log, with the checks of loading. Resolves once they are durable. */
  async append(id: string, events: readonly SessionEvent[]): Promise<void> {
    const copies = copyEvents(events)
    if (copies.length === 0) return
    return this.#run(id, async () => {
      const { pool } = this.#core
      const handle = pool.reuseIdle(id) ?? (await this.#takeForBatches(id))
      const { timeline } = handle.writer!
      const before = timeline.state.capture()
      try {
        timeline.extend(copies)
        await handle.flush()
        this.#calls.declared.delete(id)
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
    const { live: sessions, pool, reader } = this.#core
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
      const live = this.#core.live.get(id)
      if (live) return { meta: live.header, events: live.events }
      const { log, events } = await this.#core.reader.events(id, 0, signal)
      const { header, tornTail } = log
      // Only a live session is running. A log that this store's `append` left open reads as cut off.
      const closers = this.#core.pool.writerFor(id) ? log.timeline.state.closers() : log.closers
      return { meta: header, events: events.concat(closers), ...(tornTail && { tornTail }) }
    }
    return untilAborted(this.#run(id, read, signal), signal)
  }

  /** The stored events from `fromSeq` on, with no repair. */
  readFrom(id: string, fromSeq: number, signal?: AbortSignal): Promise<StoredEvents> {
    const read = async (): Promise<StoredEvents> => {
      const { log, events } = await this.#core.reader.events(id, fromSeq, signal)
      return { meta: log.header, events }
    }
    return untilAborted(this.#run(id, read, signal), signal)
  }

  /** The repaired session, owned but not live, until it is entered or this is disposed. */
  prepare(id: string, signal?: AbortSignal): Promise<PreparedSession> {
    return this.#run(id, () => this.#core.live.prepareStored(id, { signal }), signal)
  }

  /** The uncompressed text of a log file, or `undefined` if there is no such session. */
  readRaw(id: string, signal?: AbortSignal): Promise<RawLog | undefined> {
    const { reader } = this.#core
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
    this.#core.pool.checkOpen()
    signal?.throwIfAborted()
    return untilAborted(this.#core.backend.list(signal), signal)
  }

  /** In no set order. What cannot be listed is reported once, as a warning. */
  async listSnapshots(signal?: AbortSignal): Promise<SessionSnapshot[]> {
    const { sessions, problems } = await this.scan(signal)
    for (const { message } of problems) {
      if (!this.#calls.reported.has(message)) this.#core.engine.options.onWarning({ code: 'TURNLOG_UNLISTED', message })
      this.#calls.reported.add(message)
    }
    return sessions
  }

  async list(signal?: AbortSignal): Promise<SessionHeader[]> {
    return (await this.listSnapshots(signal)).map(({ header }) => header)
  }

  /** Resolves once the calls made so far have ended, well or badly. */
  idle(): Promise<void> {
    return this.#calls.idle()
  }

  #takeForBatches(id: string): Promise<SessionHandle> {
    const declared = this.#calls.declared.get(id)
    const header = declared && isIn(this.#core.scope, declared) ? declared : undefined
    return this.#core.pool.take(id, 'batches', { header }, async (handle) => {
      if (header && (await handle.lock.open())) throw new SessionExistsError(id, 'stored')
      await handle.openSession({ header, history: false })
      return handle
    })
  }

  async #loadLive(session: Session): Promise<StoredEvents> {
    const { header, events } = session
    const { inTurn } = session.lifecycle
    if (events.length === 0) throw new SessionNotFoundError(header.id)
    await this.#core.live.flush(session)
    if (inTurn) throw new SessionStateError(`session ${quote(header.id)} is in the middle of a turn; use inspect`)
    return { meta: header, events }
  }

  async #run<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { pool } = this.#core
    pool.checkOpen()
    return this.#calls.run(id, () => pool.drained(id).then(work), signal)
  }
}
