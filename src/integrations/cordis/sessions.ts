import type { Context } from '@deepseek-ai/cordis'
import { scopeOf, scopeTarget } from '@deepseek-ai/dsh-scope'
import type { Turnlog } from '../../open.ts'
import type { Session } from '../../session/session.ts'
import { SessionStore } from '../../store/session-store.ts'
import { type Facade, provide } from './services.ts'

interface Ownership {
  /** Decides which listeners hear of the session. */
  readonly carrier: object
  /** Ends the effect that ties the session to its fiber. */
  untie?: () => unknown
}

/** `ctx.sessions`: the store, with its hooks as scoped events and each session tied to the fiber that asked for it. */
export function provideSessions(ctx: Context, { sessions }: Turnlog): void {
  const owners = new WeakMap<Session, Ownership>()
  const own = (caller: Context, session: Session): void =>
    void owners.set(session, { carrier: scopeTarget(session, scopeOf(caller)) })

  const tie = (caller: Context, session: Session): Session => {
    const end = async (): Promise<void> => {
      session.host?.detach()
      // A failure is logged by the store, which keeps the events and goes on trying.
      await sessions.core.live
        .handleOf(session)
        ?.release()
        .catch(() => {})
    }
    try {
      if (session.host) owners.get(session)!.untie = caller.effect(() => end)
      return session
    } catch (error) {
      void end()
      throw error
    }
  }

  // Looked up once, because each lookup on a context goes through a proxy and makes another.
  const { events } = ctx
  ctx.effect(() =>
    sessions.core.hooks.addSource((name, session, event) => {
      const args = [
        owners.get(session)?.carrier ?? scopeTarget(session, undefined),
        name,
        session,
        ...(event ? [event] : []),
      ]
      return events.dispatch(name === 'session/flush' ? 'parallel' : 'emit', args)
    }),
  )
  ctx.effect(() => sessions.on('session/disposed', (session) => owners.get(session)?.untie?.()))

  const service = provide(ctx, 'sessions', sessions, ['on']) as Facade & Record<string, unknown>
  service.enter = function (this: Facade, session: Session) {
    const detach = sessions.enter(session)
    own(this.ctx, session)
    return detach
  }
  for (const method of ['create', 'fork', 'resume', 'acquire', 'forkStored'] as const) {
    service[method] = function (this: Facade, ...args: unknown[]) {
      const caller = this.ctx
      const scoped = new SessionStore(sessions.core, (session) => own(caller, session))
      const made = (scoped[method] as (...all: unknown[]) => Session | Promise<Session>)(...args)
      return made instanceof Promise ? made.then((session) => tie(caller, session)) : tie(caller, made)
    }
  }
}
