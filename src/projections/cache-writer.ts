import { messageOf, quote } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { Session } from '../session/session.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Warn } from '../store/warnings.ts'
import type { StoredPoint } from '../store/writer.ts'
import { cacheFor, type ProjectionCache } from './projection-cache.ts'
import type { ProjectionRegistry } from './registry.ts'
import type { ProjectionRows } from './unit.ts'

/** A session that was only opened is not read from its start just to cache it, unless it is this short. */
const SHORT_SEED = 2000

export interface CacheOptions {
  readonly writeEveryEvents: number
  readonly writeIntervalMs: number
  readonly onWarning: Warn
}

interface Taken {
  readonly rows: ProjectionRows
  readonly events: number
}

interface Progress {
  /** The session's length when its rows were last taken. */
  takenAt: number
  timer?: NodeJS.Timeout
  isLoading?: boolean
  /** Rows that wait for their events to be durable. */
  waiting?: Taken
}

/**
 * Keeps live sessions' rows in the cache: at each turn's end, on disposal, and in between by count and by time.
 * It causes no sync of its own. Rows wait for the batch that holds their events, so they are never ahead of the log.
 */
export class CacheWriter {
  readonly #sessions: SessionStore
  readonly #registry: ProjectionRegistry
  readonly #options: CacheOptions
  readonly #progress = new WeakMap<Session, Progress>()
  readonly #running = new Set<Promise<void>>()

  constructor(sessions: SessionStore, registry: ProjectionRegistry, options: CacheOptions) {
    this.#sessions = sessions
    this.#registry = registry
    this.#options = options
    sessions.on('session/event', (session, event) => this.#onEvent(session, event))
    sessions.on('session/disposed', (session) => {
      const progress = this.#progress.get(session)
      if (progress ? progress.takenAt < session.seq : session.seq > 0 && session.seq <= SHORT_SEED) this.#due(session)
    })
    sessions.core.engine.beforeClose(async () => {
      while (this.#running.size > 0) await Promise.all(this.#running)
    })
  }

  /** Takes the rows, flushes the session, and then stores them. */
  async write(session: Session): Promise<void> {
    const taken = this.#take(session, { skipOdd: false })
    const handle = this.#sessions.core.live.handleOf(session)
    await handle?.flush()
    const point = handle?.writer?.point
    if (point && point.seq >= taken.events && !this.#cache.isKeptByBackend) await this.#store(taken, point)
  }

  get #cache(): ProjectionCache {
    return cacheFor(this.#sessions.core.backend, this.#registry.units)
  }

  #progressOf(session: Session, takenAt: number): Progress {
    let progress = this.#progress.get(session)
    if (!progress) this.#progress.set(session, (progress = { takenAt }))
    return progress
  }

  #onEvent(session: Session, { type, seq }: SessionEvent): void {
    const progress = this.#progressOf(session, seq)
    if (type === 'turn/end' || seq + 1 - progress.takenAt >= this.#options.writeEveryEvents) this.#due(session)
    else progress.timer ??= setTimeout(() => this.#due(session), this.#options.writeIntervalMs).unref()
  }

  #due(session: Session): void {
    const progress = this.#progressOf(session, 0)
    clearTimeout(progress.timer)
    progress.timer = undefined
    progress.takenAt = session.seq
    if (progress.isLoading || this.#cache.isKeptByBackend) return
    if (this.#registry.isReady(session)) return this.#storeWhenDurable(session, progress)
    progress.isLoading = true
    const loaded = this.#registry.ready(session).finally(() => (progress.isLoading = false))
    this.#inBackground(
      session,
      loaded.then(() => this.#storeWhenDurable(session, progress)),
    )
  }

  #storeWhenDurable(session: Session, progress: Progress): void {
    const writer = this.#sessions.core.live.handleOf(session)?.writer
    const wasWaiting = progress.waiting !== undefined
    progress.waiting = this.#take(session, { skipOdd: true })
    const check = (point: StoredPoint | undefined): void => {
      const taken = progress.waiting!
      if (!point || point.seq < taken.events) return writer?.afterNextBatch(check)
      progress.waiting = undefined
      this.#inBackground(session, this.#store(taken, point))
    }
    if (!wasWaiting) check(writer?.point)
  }

  #take(session: Session, options: { skipOdd: boolean }): Taken {
    return { rows: this.#registry.foldOf(session).rows(options), events: session.seq }
  }

  #store(taken: Taken, point: StoredPoint): Promise<void> {
    const { seq, fingerprint, revision } = point
    return this.#cache.write(point, { ...taken, fingerprint, revision: seq === taken.events ? revision : undefined })
  }

  #inBackground({ id }: Session, work: Promise<void>): void {
    const warn = (cause: unknown): void => {
      const message = `the cached projections of session ${quote(id)} stay stale: ${messageOf(cause)}`
      this.#options.onWarning({ code: 'TURNLOG_PROJECTION_FAILED', message, cause })
    }
    const running = work.catch(warn).finally(() => this.#running.delete(running))
    this.#running.add(running)
  }
}
