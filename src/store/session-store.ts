import type { SessionEvent } from '../events/event.ts'
import { checkWritableVersion, createHeader, type SessionMeta } from '../events/header.ts'
import { forkSession, SessionForkError } from '../session/fork.ts'
import type { Session } from '../session/session.ts'
import type { Backend, Claim, StoredLog, UpkeepClaim } from './backend.ts'
import { SessionNotFoundError } from './errors.ts'
import { followLog } from './follow.ts'
import { Keepers, type PrepareOptions } from './keepers.ts'
import { LiveSessions } from './live-sessions.ts'
import { SessionPersistence } from './persistence.ts'
import { KeyedQueue } from './queues.ts'
import { type SessionRef, StoreReader } from './reader.ts'
import { Blobs } from './blobs.ts'
import type { Writer } from './writer.ts'
import { type TakeOptions, type WriteOptions, Writers } from './writers.ts'

export interface ResumeOptions {
  readonly signal?: AbortSignal
  /** How long to wait for another owner to release the session. Default: the store's `lockWaitMs`. */
  readonly lockWaitMs?: number
  /** On PostgreSQL, false fetches only what the model sees. `events` then needs `loadHistory()` first. */
  readonly history?: boolean
}

export interface FollowOptions {
  /** The first seq. A client that reconnects gives the one after its last. Default: 0. */
  readonly from?: number
  /** Aborting rejects the iteration with the signal's reason. Closing the store ends it. */
  readonly signal?: AbortSignal
  /** Wait for a session that is not stored yet, instead of rejecting. A live one is always waited for. */
  readonly wait?: boolean
}

export interface AcquireOptions extends ResumeOptions {
  /** Used only if the session has to be created. */
  readonly meta?: SessionMeta
}

/** Shared by every store in the process, because an application may well open one folder twice. */
const acquirers = new KeyedQueue()

/** Live sessions that are stored: the object behind `log.sessions`. */
export class SessionStore extends LiveSessions {
  readonly persistence: SessionPersistence
  /** @internal */
  readonly blobs: Blobs
  /** @internal */
  readonly reader: StoreReader
  readonly #backend: Backend
  readonly #writers: Writers
  readonly #keepers: Keepers
  readonly #closingJobs: (() => Promise<void>)[] = []
  readonly #closed = new AbortController()
  #closing: Promise<void> | undefined

  constructor(backend: Backend, openFile: (path: string) => StoredLog, options: WriteOptions) {
    const warn = options.onWarning
    super(warn)
    const writers = new Writers(backend, options)
    const keepers = new Keepers(writers)
    const reader = new StoreReader(backend, openFile)
    this.#backend = backend
    this.#writers = writers
    this.#keepers = keepers
    this.reader = reader
    this.blobs = new Blobs(backend.blobs)
    this.persistence = new SessionPersistence({ backend, reader, writers, keepers, sessions: this, warn })
    this.keepWith((session, isFreshId) => keepers.keep(session, isFreshId))
  }

  /** Takes ownership of a stored session, repairs what a crash left, and makes it live. */
  resume(id: string, { signal, lockWaitMs, history }: ResumeOptions = {}): Promise<Session> {
    return this.#bringToLife(id, { signal, lockWaitMs, history }, this.publisher())
  }

  /** Resumes the session, or creates it. Callers in this process take turns; each must release it. */
  async acquire(id: string, { meta, signal, lockWaitMs, history }: AcquireOptions = {}): Promise<Session> {
    const publish = this.publisher()
    const header = createHeader(id, meta)
    this.#backend.checkHeader?.(header)
    let leave: (() => void) | undefined = await acquirers.enter(`${this.#backend.identity}\0${id}`, signal)
    const onDone = (): void => {
      leave?.()
      leave = undefined
    }
    return this.#bringToLife(id, { header, signal, lockWaitMs, history, onDone }, publish).catch((error: unknown) => {
      onDone()
      throw error
    })
  }

  /** As `fork`, for a session that need not be live. The parent is only read: a crashed turn is closed in the child. */
  async forkStored(source: SessionRef, boundary?: number, childId?: string): Promise<Session> {
    this.#writers.checkOpen()
    const publish = this.publisher()
    if (childId !== undefined) this.checkChildId(childId, !!this.get(childId) || (await this.#backend.has(childId)))
    if (typeof source === 'string') {
      await this.get(source)?.loadHistory()
      if (this.get(source)) return this.forkLive(source, boundary, childId, publish)
      await this.#writers.drained(source)
    }
    const { header, timeline, closers, history } = await this.reader.read(source).catch((error: unknown) => {
      throw error instanceof SessionNotFoundError ? new SessionForkError(error.message, 'SESSION_NOT_FOUND') : error
    })
    checkWritableVersion(header, history.log.location)
    timeline.state.checkTypesAreKnown(history.log.location)
    await timeline.addOwn(closers).log.fetch(0, timeline.state.seq)
    return publish(this.withId(childId, (chosen) => forkSession(header, timeline, boundary, chosen)))
  }

  /** A session's stored events from seq `from` on, and then each new one, whichever process writes it. */
  follow(id: string, { from = 0, signal, wait }: FollowOptions = {}): AsyncGenerator<SessionEvent, void> {
    this.#writers.checkOpen()
    const mayYetBeStored = (): boolean => wait === true || this.#writers.has(id)
    return followLog(this.reader, id, { from, signal, closed: this.#closed.signal, mayYetBeStored })
  }

  /** @internal */
  withClaim<T>(id: string, options: TakeOptions, work: (claim: Claim) => Promise<T>): Promise<T> {
    return this.#writers.withClaim(id, options, work)
  }

  /** @internal */
  withUpkeep<T>(id: string, work: (claim: UpkeepClaim) => Promise<T>): Promise<T> {
    return this.#writers.withUpkeep(id, work)
  }

  /** @internal What upkeep and the viewer need of the backend, beyond its logs and claims. */
  get workshop(): Pick<Backend, 'notes' | 'salvage' | 'scrub' | 'openSearchIndex'> {
    return this.#backend
  }

  /** @internal For features that follow what is durable. */
  writerOf(session: Session): Writer | undefined {
    return this.#keepers.writerOf(session)
  }

  /** @internal Work that must end after the last batch, and before the backend closes. */
  beforeClose(job: () => Promise<void>): void {
    this.#closingJobs.push(job)
  }

  /** Releases every session. Rejects if anything could not be stored. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close())
  }

  async #close(): Promise<void> {
    this.#closed.abort()
    await this.persistence.idle()
    // A writer's failure is reported by `writers.close`, which also knows those of earlier releases.
    const released = Promise.allSettled(this.list().map((session) => this.release(session)))
    try {
      await this.#writers.close()
    } finally {
      await released
      for (const job of this.#closingJobs) await job()
      await this.#backend.close()
    }
  }

  async #bringToLife(id: string, options: PrepareOptions, publish: (session: Session) => Session): Promise<Session> {
    const prepared = await this.#keepers.prepare(id, options)
    try {
      return publish(prepared.session)
    } finally {
      prepared[Symbol.dispose]()
    }
  }
}
