import type { CompleteBackend } from '../contract/backend.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { StoredLog } from '../contract/log.ts'
import type { Timeline } from '../session/timeline.ts'
import { Blobs } from './blobs.ts'
import { HandlePool, type PoolOptions } from './handle-pool.ts'
import { Hooks } from './hooks.ts'
import { LiveSessions } from './live-sessions.ts'
import { SessionPersistence } from './persistence.ts'
import { StoreReader } from './reader.ts'

/** What the core needs of the layers above it. */
export interface CoreServices {
  readonly openFile: (path: string) => StoredLog
  /** Does the maintenance that the journal still lists. */
  readonly finishIntents: (core: StoreCore) => Promise<unknown>
}

/** The parts of one open store. `SessionStore` is its public face, and the features work on it directly. */
export class StoreCore {
  readonly backend: CompleteBackend
  readonly reader: StoreReader
  readonly blobs: Blobs
  readonly hooks: Hooks
  readonly pool: HandlePool
  readonly live: LiveSessions
  readonly persistence: SessionPersistence
  readonly finishIntents: () => Promise<unknown>
  readonly #closingJobs: (() => Promise<void>)[] = []
  readonly #closed = new AbortController()
  #closing: Promise<void> | undefined

  constructor(backend: CompleteBackend, { openFile, finishIntents }: CoreServices, options: PoolOptions) {
    this.finishIntents = () => finishIntents(this)
    this.backend = backend
    this.reader = new StoreReader(backend, openFile)
    this.blobs = new Blobs(backend.blobs)
    this.hooks = new Hooks(options.onWarning)
    this.pool = new HandlePool(backend, this.blobs, options)
    this.live = new LiveSessions(this.pool, this.hooks)
    this.persistence = new SessionPersistence(this, options.onWarning)
  }

  /** Aborts when the store begins to close. */
  get closed(): AbortSignal {
    return this.#closed.signal
  }

  /**
   * Reads a session as it stands, without owning it: the live one, or else the stored one with a crashed turn closed in
   * memory. Resolves to `undefined` if there is no such session.
   */
  async observe<T>(id: string, read: (timeline: Timeline) => T | Promise<T>): Promise<T | undefined> {
    this.pool.checkOpen()
    await this.pool.drained(id)
    const live = this.live.get(id)
    if (live) return read(live.timeline)
    return this.reader
      .withLog(id, async (log) => {
        const { timeline, closers } = await this.reader.read(log)
        return read(timeline.addOwn(closers))
      })
      .catch((error: unknown) => (error instanceof SessionNotFoundError ? undefined : Promise.reject(error)))
  }

  /** Adds work that must end after the last batch, and before the backend closes. */
  beforeClose(job: () => Promise<void>): void {
    this.#closingJobs.push(job)
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close())
  }

  async #close(): Promise<void> {
    this.#closed.abort()
    await this.persistence.idle()
    this.pool.stopWaits()
    // A handle's failure is reported by `pool.close`, which also knows those of earlier releases.
    const released = Promise.allSettled(this.live.list().map((session) => this.live.release(session)))
    try {
      await this.pool.close()
    } finally {
      await released
      for (const job of this.#closingJobs) await job()
      await this.backend.close()
    }
  }
}
