import type { CompleteBackend } from '../contract/backend.ts'
import type { StoredLog } from '../contract/log.ts'
import type { Session } from '../session/session.ts'
import { BatchCalls } from './batch-calls.ts'
import { Blobs } from './blobs.ts'
import { HandlePool, type PoolOptions } from './handle-pool.ts'
import { Hooks } from './hooks.ts'
import { LiveSessions } from './live-sessions.ts'
import { type OpenTurn, OpenTurns } from './open-turns.ts'
import type { StoreCore } from './store-core.ts'

/** What the store needs of the layers above it. */
export interface Services {
  readonly openFile: (path: string) => StoredLog
  /** Does the maintenance that the journal still lists. */
  readonly finishIntents: (core: StoreCore) => Promise<unknown>
}

/** The state of one open store, which the operator's view and every tenant's share. */
export class Engine {
  readonly backend: CompleteBackend
  readonly services: Services
  readonly options: PoolOptions
  readonly hooks: Hooks
  readonly pool: HandlePool
  readonly live: LiveSessions
  readonly batchCalls = new BatchCalls()
  readonly turns = new OpenTurns()
  readonly #pendingWork = new Set<() => Promise<void>>()
  readonly #closingJobs: (() => Promise<void>)[] = []
  readonly #closed = new AbortController()
  #closing: Promise<void> | undefined

  constructor(backend: CompleteBackend, services: Services, options: PoolOptions) {
    this.backend = backend
    this.services = services
    this.options = options
    this.hooks = new Hooks(options.onWarning)
    this.pool = new HandlePool(backend, new Blobs(backend.blobs), options)
    this.live = new LiveSessions(this.pool, this.hooks)
    this.hooks.on('session/disposed', (session) => this.turns.delete(session))
  }

  /** Aborts when the store begins to close. */
  get closed(): AbortSignal {
    return this.#closed.signal
  }

  /** Adds work that must end after the last batch, and before the backend closes. */
  beforeClose(job: () => Promise<void>): void {
    this.#closingJobs.push(job)
  }

  /** Lets work that still has to write end before the store begins to close. Returns the function that withdraws it. */
  finishBeforeClose(finish: () => Promise<void>): () => void {
    this.#pendingWork.add(finish)
    return () => void this.#pendingWork.delete(finish)
  }

  /** Hands each open turn over, and releases its session at once, so that no other process waits for a lease. */
  async drain(graceMs: number): Promise<void> {
    const handOver = async ([session, turn]: [Session, OpenTurn]): Promise<void> => {
      await turn.handOver(graceMs).finally(() => this.live.get(session.id) === session && this.live.release(session))
      await this.live.handleOf(session)?.release()
    }
    const failure = (await Promise.allSettled(this.turns.beginDrain().map(handOver))).find(
      ({ status }) => status === 'rejected',
    )
    if (failure?.status === 'rejected') throw failure.reason
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close())
  }

  async #close(): Promise<void> {
    if (this.#pendingWork.size > 0) await Promise.allSettled([...this.#pendingWork].map((finish) => finish()))
    this.#closed.abort()
    await this.batchCalls.idle()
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
