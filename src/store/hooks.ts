import { messageOf } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { Session } from '../session/session.ts'
import { Listeners } from './listeners.ts'
import type { Warn } from './warnings.ts'

export interface SessionHooks {
  /** A session was published. A synchronous throw cancels that. */
  'session/created': (session: Session) => unknown
  /** An event was appended. It is not called for the events of a seed. */
  'session/event': (session: Session, event: SessionEvent) => unknown
  /** `flush` was called, and waits for this listener. */
  'session/flush': (session: Session) => unknown
  /** A session is no longer live. */
  'session/disposed': (session: Session) => unknown
}

/** Gives the listeners of another event system, so that they are called by the same rules as ours. */
export type ListenerSource = (
  name: keyof SessionHooks,
  session: Session,
  event?: SessionEvent,
) => readonly ((...args: never[]) => unknown)[]

/** The listeners of one store, and what happens when one of them fails. */
export class Hooks {
  readonly #listeners: { readonly [Name in keyof SessionHooks]: Listeners<SessionHooks[Name]> } = {
    'session/created': new Listeners(),
    'session/event': new Listeners(),
    'session/flush': new Listeners(),
    'session/disposed': new Listeners(),
  }
  readonly #warn: Warn
  #source: ListenerSource | undefined

  constructor(warn: Warn) {
    this.#warn = warn
  }

  on<Name extends keyof SessionHooks>(name: Name, listener: SessionHooks[Name]): () => void {
    if (!Object.hasOwn(this.#listeners, name))
      throw new TypeError(`the hooks are ${Object.keys(this.#listeners).join(', ')}, not ${name}`)
    return this.#listeners[name].add(listener)
  }

  /** Returns the function that removes it. */
  addSource(source: ListenerSource): () => void {
    this.#source = source
    return () => void (this.#source = undefined)
  }

  created(session: Session): void {
    for (const listener of this.#of('session/created', session)) this.#watch('session/created', listener(session))
  }

  event(session: Session, event: SessionEvent): void {
    const listeners = this.#of('session/event', session, event)
    for (let index = 0; index < listeners.length; index++) {
      try {
        this.#watch('session/event', listeners[index]!(session, event))
      } catch (error) {
        this.#report('session/event', error)
      }
    }
  }

  /** Starts every listener. */
  flush(session: Session): Promise<unknown>[] {
    return this.#of('session/flush', session).map(async (listener) => listener(session))
  }

  disposed(session: Session): void {
    for (const listener of this.#of('session/disposed', session)) {
      this.#watch('session/disposed', (async () => listener(session))())
    }
  }

  #of<Name extends keyof SessionHooks>(
    name: Name,
    session: Session,
    event?: SessionEvent,
  ): readonly SessionHooks[Name][] {
    const own = this.#listeners[name].all
    const others = this.#source?.(name, session, event)
    return others?.length ? [...own, ...(others as readonly SessionHooks[Name][])] : own
  }

  #watch(name: keyof SessionHooks, result: unknown): void {
    if (result instanceof Promise) result.catch((error: unknown) => this.#report(name, error))
  }

  #report(name: keyof SessionHooks, cause: unknown): void {
    this.#warn({ code: 'TURNLOG_LISTENER_FAILED', message: `a ${name} listener failed: ${messageOf(cause)}`, cause })
  }
}
