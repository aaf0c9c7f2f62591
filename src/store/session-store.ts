import { randomUUID } from 'node:crypto'
import { SessionExistsError } from '../contract/errors.ts'
import { quote } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { createHeader, type SessionHeader, type SessionMeta } from '../events/header.ts'
import { checkOptions } from '../events/options.ts'
import { childExists, forkSession, SessionForkError } from '../session/fork.ts'
import { Session } from '../session/session.ts'
import { followLog } from './follow.ts'
import type { TakeRequest } from './handle-pool.ts'
import type { SessionHooks } from './hooks.ts'
import type { SessionPersistence } from './persistence.ts'
import type { SessionRef } from './reader.ts'
import type { StoreCore } from './store-core.ts'
import { forkStored } from './stored-fork.ts'
import { stamped } from './wall/scope.ts'

export interface CreateSessionOptions {
  /** Events to begin with. They are copied, and checked as on loading. */
  readonly seed?: readonly SessionEvent[]
  readonly meta?: SessionMeta
}

export type PrepareSessionOptions =
  | (CreateSessionOptions & { readonly seedSource?: undefined })
  | { readonly seed: readonly SessionEvent[]; readonly meta: SessionHeader; readonly seedSource: 'persistence' }

export interface ResumeOptions {
  readonly signal?: AbortSignal
  /**
   * The longest to wait for the session, whoever has it. Without it, `acquire` waits its turn behind other callers in
   * this process, and any other owner is given the store's `lockWaitMs`.
   */
  readonly lockWaitMs?: number
  /** On PostgreSQL, false fetches only what the model sees. `events` then needs `loadHistory()` first. */
  readonly history?: boolean
}

export interface AcquireOptions extends ResumeOptions {
  /** Used only if the session has to be created. */
  readonly meta?: SessionMeta
}

export interface FollowOptions {
  /** The first seq. A client that reconnects gives the one after its last. Default: 0. */
  readonly from?: number
  /** Aborting rejects the iteration with the signal's reason. Closing the store ends it. */
  readonly signal?: AbortSignal
  /** Wait for a session that is not stored yet, instead of rejecting. A live one is always waited for. */
  readonly wait?: boolean
}

/** The object behind `log.sessions`. It holds no state of its own, so one store may have several. */
export class SessionStore {
  readonly persistence: SessionPersistence
  /** @internal */
  readonly core: StoreCore
  readonly #beforePublish: ((session: Session) => void) | undefined

  /** @internal `beforePublish` gets each session that is made live through this object, before any listener does. */
  constructor(core: StoreCore, beforePublish?: (session: Session) => void) {
    this.core = core
    this.persistence = core.persistence
    this.#beforePublish = beforePublish
  }

  /** Adds a listener, and returns the function that removes it. */
  on<Name extends keyof SessionHooks>(name: Name, listener: SessionHooks[Name]): () => void {
    return this.core.hooks.on(name, listener)
  }

  /** A live session. */
  get(id: string): Session | undefined {
    return this.core.live.get(id)
  }

  /** The live sessions, in order of entry. */
  list(): Session[] {
    return this.core.live.list()
  }

  /** A new live session. It is stored with its first event. */
  create(id?: string, options: CreateSessionOptions = {}): Session {
    return this.#publish(this.prepare(id, options), id === undefined)
  }

  /** A new session that is not live yet: `enter` and `announce` do the rest of `create`. */
  prepare(id?: string, options: PrepareSessionOptions = {}): Session {
    checkOptions('a new session', options, ['meta', 'seed', 'seedSource'])
    if (id !== undefined && this.get(id)) throw new SessionExistsError(id, 'live')
    if (options.seedSource === 'persistence')
      return Session.fromRestore(id ?? options.meta.id, options.seed, stamped(this.core.scope, options.meta))
    return Session.create(id ?? randomUUID(), options.seed, stamped(this.core.scope, options.meta ?? {}))
  }

  /** Makes a session live without calling any listener. Returns the function that detaches it. */
  enter(session: Session): () => void {
    return this.core.live.enter(session)
  }

  /** Calls the `session/created` listeners, once. */
  announce(session: Session): void {
    this.core.live.announce(session)
  }

  /** Takes ownership of a stored session, repairs what a crash left, and makes it live. */
  resume(id: string, { signal, lockWaitMs, history }: ResumeOptions = {}): Promise<Session> {
    return this.#open(id, { signal, lockWaitMs, history })
  }

  /** Resumes the session, or creates it. Callers in this process take turns; each must release it. */
  async acquire(id: string, options: AcquireOptions = {}): Promise<Session> {
    checkOptions('acquire', options, ['meta', 'signal', 'lockWaitMs', 'history'])
    const { meta, signal, lockWaitMs, history } = options
    const header = createHeader(id, stamped(this.core.scope, meta ?? {}))
    return this.#open(id, { header, takesTurns: true, signal, lockWaitMs, history })
  }

  /** Resolves once every event so far is durable and every `session/flush` listener is done. */
  async flush(session: Session): Promise<boolean> {
    await this.core.live.flush(session)
    return true
  }

  /**
   * Ends a session's life here: flushes it, then gives up ownership. If the flush fails this rejects, and the store
   * keeps the events and goes on trying.
   */
  release(session: Session): Promise<void> {
    return this.core.live.release(session)
  }

  /** A live child of a live session, with its events up to and including seq `boundary`. */
  fork(source: Session | string, boundary?: number, childId?: string): Session {
    if (childId !== undefined && this.get(childId)) throw childExists(childId)
    const id = typeof source === 'string' ? source : source.id
    const parent = this.get(id)
    if (!parent) {
      throw new SessionForkError(`session ${quote(id)} is not live; forkStored forks a stored one`, 'SESSION_NOT_FOUND')
    }
    if (typeof source !== 'string' && source !== parent) {
      throw new SessionForkError(`another object is the live session ${quote(id)}`, 'SESSION_NOT_LIVE')
    }
    const child = forkSession(parent.header, parent.timeline, boundary, childId ?? randomUUID())
    return this.#publish(child, childId === undefined)
  }

  /** As `fork`, for a session that need not be live. The parent is only read: a crashed turn is closed in the child. */
  async forkStored(source: SessionRef, boundary?: number, childId?: string): Promise<Session> {
    const { pool, backend } = this.core
    pool.checkOpen()
    if (childId !== undefined && (this.get(childId) || (await backend.catalog.has(childId)))) throw childExists(childId)
    if (typeof source === 'string') {
      await this.get(source)?.loadHistory()
      if (this.get(source)) return this.fork(source, boundary, childId)
      await pool.drained(source)
    }
    return forkStored(this.core, { source, boundary, childId, publish: (child) => this.#publish(child) })
  }

  /** A session's stored events from seq `from` on, and then each new one, whichever process writes it. */
  follow(id: string, { from = 0, signal, wait }: FollowOptions = {}): AsyncGenerator<SessionEvent, void> {
    const { pool, reader, engine } = this.core
    pool.checkOpen()
    const mayYetBeStored = (): boolean => wait === true || pool.writerFor(id) !== undefined
    return followLog(reader, id, { from, signal, closed: engine.closed, mayYetBeStored })
  }

  /** Releases every session. Rejects if anything could not be stored. */
  close(): Promise<void> {
    return this.core.close()
  }

  async #open(id: string, request: TakeRequest & ResumeOptions): Promise<Session> {
    const prepared = await this.core.live.prepareStored(id, request)
    try {
      return this.#publish(prepared.session)
    } finally {
      prepared[Symbol.dispose]()
    }
  }

  #publish(session: Session, isFreshId = false): Session {
    this.#beforePublish?.(session)
    return this.core.live.publish(session, { isFreshId })
  }
}
