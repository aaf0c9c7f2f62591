import { randomUUID } from 'node:crypto'
import { quote } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { SessionHeader, SessionMeta } from '../events/header.ts'
import { forkSession, SessionForkError } from '../session/fork.ts'
import { coreOf, Session } from '../session/session.ts'
import { SessionExistsError, SessionStateError } from './errors.ts'
import { Hooks, type ListenerSource, type SessionHooks } from './hooks.ts'
import type { Warn } from './warnings.ts'

export interface CreateSessionOptions {
  /** Events to begin with. They are copied, and checked as on loading. */
  readonly seed?: readonly SessionEvent[]
  readonly meta?: SessionMeta
}

export type PrepareSessionOptions =
  | (CreateSessionOptions & { readonly seedSource?: undefined })
  | { readonly seed: readonly SessionEvent[]; readonly meta: SessionHeader; readonly seedSource: 'persistence' }

/** What stores one live session. */
export interface Keeper {
  /** There is something new to store. */
  wake(): void
  flush(): Promise<void>
  /** The session is no longer live. Resolves once it is stored and no longer owned. */
  retire(): Promise<void>
  /** As `retire`, with nobody waiting. With `discard`, the session never came to be. */
  drop(discard: boolean): void
}

export type Keep = (session: Session, isFreshId: boolean) => Keeper

interface Entry {
  readonly session: Session
  readonly keeper: Keeper | undefined
  phase: 'entered' | 'announced' | 'cancelled'
  /** How many hooks are being told about the session. A detach waits for them. */
  telling: number
  wantsDetach?: boolean
}

async function allOrFirstFailure(tasks: readonly unknown[]): Promise<void> {
  for (const outcome of await Promise.allSettled(tasks)) if (outcome.status === 'rejected') throw outcome.reason
}

/** The sessions that are live in this process, and the hooks that tell of them. It does no I/O. */
export class LiveSessions {
  readonly #entries = new Map<string, Entry>()
  readonly #hooks: Hooks
  readonly #freshIds = new WeakSet<Session>()
  readonly #released = new WeakMap<Session, Keeper>()
  #preparing: ((session: Session) => void) | undefined
  #keep: Keep | undefined

  constructor(warn: Warn) {
    this.#hooks = new Hooks(warn)
  }

  /** Adds a listener, and returns the function that removes it. */
  on<Name extends keyof SessionHooks>(name: Name, listener: SessionHooks[Name]): () => void {
    return this.#hooks.on(name, listener)
  }

  /** @internal */
  addListenerSource(source: ListenerSource): () => void {
    this.#hooks.source = source
    return () => void (this.#hooks.source = undefined)
  }

  /** @internal Makes a call that publishes a session, now or later. `prepare` gets the session before any listener does. */
  publishingThrough<T>(prepare: (session: Session) => void, call: () => T): T {
    this.#preparing = prepare
    try {
      return call()
    } finally {
      this.#preparing = undefined
    }
  }

  get(id: string): Session | undefined {
    return this.#entries.get(id)?.session
  }

  /** In order of entry. */
  list(): Session[] {
    return Array.from(this.#entries.values(), ({ session }) => session)
  }

  /** A new live session. It is stored with its first event. */
  create(id?: string, options: CreateSessionOptions = {}): Session {
    return this.publisher()(this.prepare(id, options))
  }

  /** A new session that is not live yet: `enter` and `announce` do the rest of `create`. */
  prepare(id?: string, options: PrepareSessionOptions = {}): Session {
    if (id !== undefined && this.#entries.has(id)) throw new SessionExistsError(id, 'live')
    if (options.seedSource === 'persistence')
      return Session.fromRestore(id ?? options.meta.id, options.seed, options.meta)
    return this.withId(id, (chosen) => Session.create(chosen, options.seed, options.meta))
  }

  /** Makes a session live without telling anyone. Returns the function that detaches it. */
  enter(session: Session): () => void {
    const core = coreOf(session)
    if (this.#entries.has(session.id)) throw new SessionExistsError(session.id, 'live')
    if (core.host) throw new SessionStateError(`session ${quote(session.id)} is live in another store`)
    const keeper = this.#keep?.(session, this.#freshIds.delete(session))
    const entry: Entry = { session, keeper, phase: 'entered', telling: 0 }
    this.#entries.set(session.id, entry)
    core.isReleased = false
    core.host = {
      appended: (event) => this.#appended(entry, event),
      flush: () => this.flush(session),
      release: () => this.release(session),
      detach: () => this.#detach(entry),
    }
    return () => this.#detach(entry)
  }

  /** Tells the `session/created` listeners, once. */
  announce(session: Session): void {
    const entry = this.#entryOf(session)
    if (entry.phase !== 'entered') throw new SessionStateError(`session ${quote(session.id)} was already announced`)
    entry.phase = 'announced'
    entry.telling++
    try {
      this.#hooks.created(session)
      if (session.seq > 0) entry.keeper?.wake()
    } catch (error) {
      entry.phase = 'cancelled'
      throw error
    } finally {
      this.#told(entry)
    }
  }

  /** Resolves once every event so far is durable and every `session/flush` listener is done. */
  async flush(session: Session): Promise<boolean> {
    const { keeper } = this.#entryOf(session)
    const listeners = this.#hooks.flush(session)
    await (listeners.length === 0 ? keeper?.flush() : allOrFirstFailure([keeper?.flush(), ...listeners]))
    return keeper !== undefined || listeners.length > 0
  }

  /**
   * Ends a session's life here: flushes it, then gives up ownership. If the flush fails this rejects, and the store
   * keeps the events and goes on trying.
   */
  async release(session: Session): Promise<void> {
    const core = coreOf(session)
    if (core.isReleased) return this.#released.get(session)?.retire()
    const entry = this.#entryOf(session)
    const listeners = this.#hooks.flush(session)
    const retired = entry.keeper?.retire()
    core.isReleased = true
    if (entry.keeper) this.#released.set(session, entry.keeper)
    this.#detach(entry)
    await allOrFirstFailure([retired, ...listeners])
  }

  /** A live child of a live session, with its events up to and including seq `boundary`. */
  fork(source: Session | string, boundary?: number, childId?: string): Session {
    return this.forkLive(source, boundary, childId, this.publisher())
  }

  protected forkLive(
    source: Session | string,
    boundary: number | undefined,
    childId: string | undefined,
    publish: (session: Session) => Session,
  ): Session {
    this.checkChildId(childId)
    const id = typeof source === 'string' ? source : source.id
    const parent = this.get(id)
    if (!parent) {
      throw new SessionForkError(`session ${quote(id)} is not live; forkStored forks a stored one`, 'SESSION_NOT_FOUND')
    }
    if (typeof source !== 'string' && source !== parent) {
      throw new SessionForkError(`another object is the live session ${quote(id)}`, 'SESSION_NOT_LIVE')
    }
    const { timeline } = coreOf(parent)
    return publish(this.withId(childId, (chosen) => forkSession(parent.header, timeline, boundary, chosen)))
  }

  protected keepWith(keep: Keep): void {
    this.#keep = keep
  }

  protected checkChildId(childId: string | undefined, isTaken = this.#entries.has(childId ?? '')): void {
    if (isTaken) throw new SessionForkError(`session ${quote(childId)} already exists`, 'SESSION_ALREADY_EXISTS')
  }

  protected withId(id: string | undefined, make: (id: string) => Session): Session {
    const session = make(id ?? randomUUID())
    if (id === undefined) this.#freshIds.add(session)
    return session
  }

  /** Take it before the first pause of a call. */
  protected publisher(): (session: Session) => Session {
    const prepare = this.#preparing
    this.#preparing = undefined
    return (session) => {
      prepare?.(session)
      const detach = this.enter(session)
      try {
        this.announce(session)
      } catch (error) {
        detach()
        throw error
      }
      return session
    }
  }

  #entryOf(session: Session): Entry {
    const entry = this.#entries.get(session.id)
    if (entry?.session !== session)
      throw new SessionStateError(`session ${quote(session.id)} is not live in this store`)
    return entry
  }

  #appended(entry: Entry, event: SessionEvent): void {
    entry.keeper?.wake()
    entry.telling++
    try {
      this.#hooks.event(entry.session, event)
    } finally {
      this.#told(entry)
    }
  }

  #told(entry: Entry): void {
    if (--entry.telling === 0 && entry.wantsDetach) this.#detach(entry)
  }

  #detach(entry: Entry): void {
    const { session } = entry
    const core = coreOf(session)
    entry.wantsDetach = true
    if (entry.telling > 0 || this.#entries.get(session.id) !== entry) return
    this.#entries.delete(session.id)
    core.host = undefined
    if (!core.isReleased) entry.keeper?.drop(entry.phase === 'cancelled')
    if (entry.phase !== 'entered') this.#hooks.disposed(session)
  }
}
