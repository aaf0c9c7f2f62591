import { quote, type SessionLocation } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { createHeader, type SessionHeader } from '../events/header.ts'
import { readEvents } from '../session/event-log.ts'
import { coreOf, type Session } from '../session/session.ts'
import { copyEvents } from '../session/timeline.ts'
import type { Backend, Listing, SessionSnapshot } from './backend.ts'
import { BatchAppends } from './batch-appends.ts'
import { SessionExistsError, SessionNotFoundError, SessionStateError } from './errors.ts'
import type { Keepers, PreparedSession } from './keepers.ts'
import type { LiveSessions } from './live-sessions.ts'
import { KeyedQueue } from './queues.ts'
import type { StoredEvents, StoreReader } from './reader.ts'
import type { Warn } from './warnings.ts'
import type { Writer } from './writer.ts'
import type { Writers } from './writers.ts'

export interface RawLog {
  readonly meta: SessionHeader
  readonly filename: 'session.jsonl'
  readonly content: string
}

export interface PersistenceParts {
  readonly backend: Backend
  readonly reader: StoreReader
  readonly writers: Writers
  readonly keepers: Keepers
  readonly sessions: LiveSessions
  readonly warn: Warn
}

/** Stored sessions as lists of events. Calls for one id run one at a time. */
export class SessionPersistence {
  readonly #parts: PersistenceParts
  readonly #batches: BatchAppends
  readonly #queue = new KeyedQueue()
  readonly #running = new Set<Promise<unknown>>()
  readonly #reported = new Set<string>()

  constructor(parts: PersistenceParts) {
    this.#parts = parts
    this.#batches = new BatchAppends(parts.writers)
  }

  get supportsRawArtifacts(): boolean {
    return this.#parts.backend.readRaw !== undefined
  }

  /** Where the session's file is, or would be. It does no I/O. */
  locate(header: SessionHeader): SessionLocation | undefined {
    return this.#parts.backend.locate?.(header)
  }

  /** Declares a session for `append`. Nothing is written until then. */
  async create(given: SessionHeader): Promise<void> {
    const { backend, writers } = this.#parts
    const header = createHeader(given.id, given)
    const { id } = header
    backend.checkHeader?.(header)
    return this.#run(id, async () => {
      if (await backend.has(id)) throw new SessionExistsError(id, 'stored')
      if (writers.has(id) || this.#batches.declared.has(id)) throw new SessionExistsError(id, 'live')
      this.#batches.declared.set(id, header)
    })
  }

  /** Stores events that continue the log, with the checks of loading. Resolves once they are durable. */
  async append(id: string, events: readonly SessionEvent[]): Promise<void> {
    const copies = copyEvents(events)
    if (copies.length === 0) return
    const take = async (header?: SessionHeader): Promise<Writer> => {
      if (!header) return (await this.#parts.keepers.recover(id, { history: false })).writer
      const { writer, isNew } = await this.#parts.writers.take(id, { header })
      if (isNew) return writer
      await writer.abandon()
      throw new SessionExistsError(id, 'stored')
    }
    return this.#run(id, () => this.#batches.append(id, copies, take))
  }

  /** Every event, with the repair of a crash stored. It needs ownership only if there is something to repair. */
  load(id: string): Promise<StoredEvents> {
    const { sessions, writers, keepers, reader } = this.#parts
    return this.#run(id, async () => {
      const live = sessions.get(id)
      if (live) return this.#loadLive(live)
      await writers.settle(id)
      const { log, events } = await reader.events(id, 0)
      const isOurs = writers.has(id)
      if (isOurs || !(log.hasOwner || log.tornTail || log.closers.length > 0)) return { meta: log.header, events }

      const { writer, tornTail } = await keepers.recover(id)
      const { log: repaired, state } = writer.timeline
      await writers.retire(writer)
      return { meta: writer.header, events: readEvents(repaired, 0, state.seq), ...(tornTail && { tornTail }) }
    })
  }

  /** Every event, with a crash repaired in memory only. A turn that is still running stays open. */
  inspect(id: string, signal?: AbortSignal): Promise<StoredEvents> {
    const read = async (): Promise<StoredEvents> => {
      const live = this.#parts.sessions.get(id)
      if (live) return { meta: live.header, events: live.events }
      const { log, events } = await this.#parts.reader.events(id, 0, signal)
      const { header, tornTail } = log
      // Only a live session is running. A log that this store's `append` left open reads as cut off.
      const closers = this.#parts.writers.has(id) ? log.timeline.state.closers() : log.closers
      return { meta: header, events: events.concat(closers), ...(tornTail && { tornTail }) }
    }
    return this.#run(id, read, signal)
  }

  /** The stored events from `fromSeq` on, with no repair. */
  readFrom(id: string, fromSeq: number, signal?: AbortSignal): Promise<StoredEvents> {
    const read = async (): Promise<StoredEvents> => {
      const { log, events } = await this.#parts.reader.events(id, fromSeq, signal)
      return { meta: log.header, events }
    }
    return this.#run(id, read, signal)
  }

  /** The repaired session, owned but not live, until it is entered or this is disposed. */
  prepare(id: string, signal?: AbortSignal): Promise<PreparedSession> {
    return this.#run(id, () => this.#parts.keepers.prepare(id, { signal }), signal)
  }

  /** The uncompressed text of a log file, or `undefined` if there is no such session. */
  readRaw(id: string, signal?: AbortSignal): Promise<RawLog | undefined> {
    const { backend } = this.#parts
    const read = async (): Promise<RawLog | undefined> => {
      if (!backend.readRaw) throw new SessionStateError('this store has no log files; use readFrom')
      try {
        const { header, content } = await backend.readRaw(id)
        return { meta: header, filename: 'session.jsonl', content }
      } catch (error) {
        if (error instanceof SessionNotFoundError) return undefined
        throw error
      }
    }
    return this.#run(id, read, signal)
  }

  /** The stored sessions, and beside them whatever could not be listed. */
  async scan(signal?: AbortSignal): Promise<Listing> {
    this.#parts.writers.checkOpen()
    signal?.throwIfAborted()
    return this.#parts.backend.list(signal)
  }

  /** In no set order. What cannot be listed is reported once, as a warning. */
  async listSnapshots(signal?: AbortSignal): Promise<SessionSnapshot[]> {
    const { sessions, problems } = await this.scan(signal)
    for (const { message } of problems) {
      if (!this.#reported.has(message)) this.#parts.warn({ code: 'TURNLOG_UNLISTED', message })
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

  async #loadLive(session: Session): Promise<StoredEvents> {
    const { header, events } = session
    const { inTurn } = coreOf(session).timeline.state.lifecycle
    if (events.length === 0) throw new SessionNotFoundError(header.id)
    await this.#parts.sessions.flush(session)
    if (inTurn) throw new SessionStateError(`session ${quote(header.id)} is in the middle of a turn; use inspect`)
    return { meta: header, events }
  }

  async #run<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { writers } = this.#parts
    writers.checkOpen()
    const running = this.#queue.run(id, () => writers.drained(id).then(work), signal)
    this.#running.add(running)
    return running.finally(() => this.#running.delete(running))
  }
}
