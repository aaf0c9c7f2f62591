import { SessionExistsError, SessionStateError } from '../contract/errors.ts'
import type { Scope } from '../contract/scope.ts'
import { quote } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { Session } from '../session/session.ts'
import type { HandlePool, TakeRequest } from './handle-pool.ts'
import type { Hooks } from './hooks.ts'
import type { OpenSessionOptions, SessionHandle } from './session-handle.ts'
import { isIn } from './wall/scope.ts'

/** A session that is owned and repaired, and not live yet. Disposing gives it up, unless it was entered. */
export interface PreparedSession extends Disposable {
  readonly session: Session
}

interface Entry {
  readonly session: Session
  readonly handle: SessionHandle
  phase: 'entered' | 'announced' | 'cancelled'
  /** How many hooks are running for the session. A detach waits until there are none. */
  dispatchDepth: number
  wantsDetach?: boolean
}

async function allOrFirstFailure(tasks: readonly unknown[]): Promise<void> {
  for (const outcome of await Promise.allSettled(tasks)) if (outcome.status === 'rejected') throw outcome.reason
}

/** Publishes sessions: makes them visible to `get` and to the hooks, and passes their appends on to their handles. */
export class LiveSessions {
  readonly #pool: HandlePool
  readonly #hooks: Hooks
  readonly #entries = new Map<string, Entry>()
  readonly #handles = new WeakMap<Session, SessionHandle>()

  constructor(pool: HandlePool, hooks: Hooks) {
    this.#pool = pool
    this.#hooks = hooks
  }

  get(id: string): Session | undefined {
    return this.#entries.get(id)?.session
  }

  list(scope?: Scope): Session[] {
    const sessions: Session[] = []
    for (const { session } of this.#entries.values()) if (isIn(scope, session.header)) sessions.push(session)
    return sessions
  }

  /** The handle that a session has, or last had. */
  handleOf(session: Session): SessionHandle | undefined {
    return this.#handles.get(session)
  }

  /** Takes ownership of a stored session and repairs it. With a header, it starts the session if there is none. */
  async prepareStored(id: string, options: TakeRequest & OpenSessionOptions): Promise<PreparedSession> {
    return this.#pool.take(id, 'session', options, async (handle) => {
      const { writer, isNew, recovery } = await handle.openSession(options)
      // The marker that the session appends now is stored only if it is entered.
      writer.pause()
      const lacksHistory = options.history === false && writer.history?.log.remote !== undefined
      return this.reserve(
        Session.around(writer.header, writer.timeline, { isSeeded: !isNew, recovery, lacksHistory }),
        handle,
      )
    })
  }

  /** Keeps a handle, whose writer is paused, for a session that is yet to be entered. */
  reserve(session: Session, handle: SessionHandle): PreparedSession {
    this.#handles.set(session, handle)
    const dispose = (): void => void (this.#reservedFor(session) === handle && handle.releaseInBackground())
    return { session, [Symbol.dispose]: dispose }
  }

  /** Returns the function that detaches it. */
  enter(session: Session, { isFreshId = false } = {}): () => void {
    if (this.#entries.has(session.id)) throw new SessionExistsError(session.id, 'live')
    if (session.host) throw new SessionStateError(`session ${quote(session.id)} is live in another store`)
    this.#pool.checkOpen()
    const handle = this.#reservedFor(session) ?? this.#pool.start(session.header, session.timeline, isFreshId)
    handle.writer?.unpause()
    const entry: Entry = { session, handle, phase: 'entered', dispatchDepth: 0 }
    this.#handles.set(session, handle)
    this.#entries.set(session.id, entry)
    handle.onEvicted = () => this.#detach(entry)
    session.attach({
      appended: (event) => this.#appended(entry, event),
      beforeNextBatch: (append) => handle.beforeNextBatch(append),
      flush: () => this.flush(session),
      release: () => this.release(session),
      detach: () => this.#detach(entry),
    })
    return () => this.#detach(entry)
  }

  announce(session: Session): void {
    const entry = this.#entryOf(session)
    if (entry.phase !== 'entered') throw new SessionStateError(`session ${quote(session.id)} was already announced`)
    entry.phase = 'announced'
    entry.dispatchDepth++
    try {
      this.#hooks.created(session)
      if (session.seq > 0) entry.handle.wake()
    } catch (error) {
      entry.phase = 'cancelled'
      throw error
    } finally {
      this.#endDispatch(entry)
    }
  }

  /** Enters and announces a session, and detaches it again if a listener cancels it. */
  publish(session: Session, options?: { isFreshId?: boolean }): Session {
    const detach = this.enter(session, options)
    try {
      this.announce(session)
    } catch (error) {
      detach()
      throw error
    }
    return session
  }

  async flush(session: Session): Promise<void> {
    const { handle } = this.#entryOf(session)
    const listeners = this.#hooks.flush(session)
    await (listeners.length === 0 ? handle.flush() : allOrFirstFailure([handle.flush(), ...listeners]))
  }

  /** Stores what every live session has waiting. A failure is left for that session's own next flush to report. */
  async flushAll(scope?: Scope): Promise<void> {
    const waiting = this.list(scope)
      .map((session) => this.#handles.get(session)!)
      .filter(({ writer }) => writer?.hasUnstoredEvents)
    if (waiting.length > 0) await Promise.allSettled(waiting.map((handle) => handle.flush()))
  }

  async release(session: Session): Promise<void> {
    if (session.isReleased) return this.#handles.get(session)?.release()
    const entry = this.#entryOf(session)
    const listeners = this.#hooks.flush(session)
    const released = entry.handle.release()
    session.refuseAppends()
    this.#detach(entry)
    await allOrFirstFailure([released, ...listeners])
  }

  #reservedFor(session: Session): SessionHandle | undefined {
    const handle = this.#handles.get(session)
    return handle?.writer?.isPaused && !handle.isReleased ? handle : undefined
  }

  #entryOf(session: Session): Entry {
    const entry = this.#entries.get(session.id)
    if (entry?.session !== session)
      throw new SessionStateError(`session ${quote(session.id)} is not live in this store`)
    return entry
  }

  #appended(entry: Entry, event: SessionEvent): void {
    entry.handle.wake()
    entry.dispatchDepth++
    try {
      this.#hooks.event(entry.session, event)
    } finally {
      this.#endDispatch(entry)
    }
  }

  #endDispatch(entry: Entry): void {
    if (--entry.dispatchDepth === 0 && entry.wantsDetach) this.#detach(entry)
  }

  #detach(entry: Entry): void {
    const { session, handle, phase } = entry
    entry.wantsDetach = true
    if (entry.dispatchDepth > 0 || this.#entries.get(session.id) !== entry) return
    this.#entries.delete(session.id)
    session.detach()
    if (!session.isReleased) {
      // A detached session takes appends, but they are no longer this store's to keep.
      handle.writer?.pause({ discard: phase === 'cancelled' })
      void handle.releaseInBackground()
    }
    if (phase !== 'entered') this.#hooks.disposed(session)
  }
}
