import { createHeader, type SessionMeta } from '../events/header.ts'
import { forkSession, SessionForkError } from '../session/fork.ts'
import type { Session } from '../session/session.ts'
import type { Backend, StoredLog } from './backend.ts'
import { SessionNotFoundError } from './errors.ts'
import { Keepers, type PrepareOptions } from './keepers.ts'
import { LiveSessions } from './live-sessions.ts'
import { SessionPersistence } from './persistence.ts'
import { KeyedQueue } from './queues.ts'
import { type SessionRef, StoreReader } from './reader.ts'
import type { Writer } from './writer.ts'
import { type WriteOptions, Writers } from './writers.ts'

export interface ResumeOptions {
  readonly signal?: AbortSignal
  /** How long to wait for another owner to release the session. Default: the store's `lockWaitMs`. */
  readonly lockWaitMs?: number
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
  readonly reader: StoreReader
  readonly #backend: Backend
  readonly #writers: Writers
  readonly #keepers: Keepers
  readonly #closingJobs: (() => Promise<void>)[] = []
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
    this.persistence = new SessionPersistence({ backend, reader, writers, keepers, sessions: this, warn })
    this.keepWith((session, isFreshId) => keepers.keep(session, isFreshId))
  }

  /** Takes ownership of a stored session, repairs what a crash left, and makes it live. */
  resume(id: string, { signal, lockWaitMs }: ResumeOptions = {}): Promise<Session> {
    return this.#bringToLife(id, { signal, lockWaitMs })
  }

  /** Resumes the session, or creates it. Callers in this process take turns; each must release it. */
  async acquire(id: string, { meta, signal, lockWaitMs }: AcquireOptions = {}): Promise<Session> {
    const header = createHeader(id, meta)
    this.#backend.checkHeader?.(header)
    let leave: (() => void) | undefined = await acquirers.enter(`${this.#backend.identity}\0${id}`, signal)
    const onDone = (): void => {
      leave?.()
      leave = undefined
    }
    return this.#bringToLife(id, { header, signal, lockWaitMs, onDone }).catch((error: unknown) => {
      onDone()
      throw error
    })
  }

  /** As `fork`, for a session that need not be live. The parent is only read: a crashed turn is closed in the child. */
  async forkStored(source: SessionRef, boundary?: number, childId?: string): Promise<Session> {
    this.#writers.checkOpen()
    if (childId !== undefined) this.checkChildId(childId, !!this.get(childId) || (await this.#backend.has(childId)))
    if (typeof source === 'string') {
      if (this.get(source)) return this.fork(source, boundary, childId)
      await this.#writers.drained(source)
    }
    const { header, timeline, closers, history } = await this.reader.read(source).catch((error: unknown) => {
      throw error instanceof SessionNotFoundError ? new SessionForkError(error.message, 'SESSION_NOT_FOUND') : error
    })
    timeline.state.checkTypesAreKnown(history.log.location)
    timeline.addOwn(closers)
    return this.publish(this.withId(childId, (chosen) => forkSession(header, timeline, boundary, chosen)))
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

  async #bringToLife(id: string, options: PrepareOptions): Promise<Session> {
    const prepared = await this.#keepers.prepare(id, options)
    try {
      return this.publish(prepared.session)
    } finally {
      prepared[Symbol.dispose]()
    }
  }
}
