// The wall around what this process holds: its handles, its live sessions and their hooks.
import { SessionExistsError, SessionStateError } from '../../contract/errors.ts'
import type { Scope } from '../../contract/scope.ts'
import { quote } from '../../events/errors.ts'
import type { SessionEvent } from '../../events/event.ts'
import type { Session } from '../../session/session.ts'
import type { HandlePool } from '../handle-pool.ts'
import type { Hooks, SessionHooks } from '../hooks.ts'
import type { LiveSessions } from '../live-sessions.ts'
import { checkIsOperator, isIn } from './scope.ts'

export type Pool = Pick<
  HandlePool,
  'checkOpen' | 'take' | 'withLock' | 'withHandle' | 'keepIdle' | 'writerFor' | 'reuseIdle' | 'settle' | 'drained'
>
export type Live = Pick<LiveSessions, keyof LiveSessions>
export type HookList = Pick<Hooks, 'on' | 'addSource'>

export const poolIn = (pool: HandlePool, scope: Scope): Pool => ({
  checkOpen: () => pool.checkOpen(),
  take: (id, use, request, prepare) => pool.take(id, use, { ...request, scope }, prepare),
  withLock: (id, request, work) => pool.withLock(id, { ...request, scope }, work),
  withHandle: (id, request, work) => pool.withHandle(id, { ...request, scope }, work),
  keepIdle: (handle) => pool.keepIdle(handle),
  writerFor: (id) => pool.writerFor(id, scope),
  reuseIdle: (id) => pool.reuseIdle(id, scope),
  settle: (id) => pool.settle(id, scope),
  drained: (id) => pool.drained(id, scope),
})

export function liveIn(live: LiveSessions, scope: Scope): Live {
  const isOwn = (session: Session): boolean => isIn(scope, session.header)
  function own(session: Session): Session {
    if (isOwn(session)) return session
    throw new SessionStateError(`session ${quote(session.id)} is not live in this store`)
  }
  function toEnter(session: Session): Session {
    const rival = live.get(session.id)
    if (!isOwn(session)) throw new SessionStateError(`session ${quote(session.id)} was not prepared for this tenant`)
    if (rival && !isOwn(rival)) throw new SessionExistsError(session.id, 'elsewhere')
    return session
  }
  return {
    get(id) {
      const session = live.get(id)
      return session && isOwn(session) ? session : undefined
    },
    list: () => live.list(scope),
    handleOf: (session) => (isOwn(session) ? live.handleOf(session) : undefined),
    prepareStored: (id, options) => live.prepareStored(id, { ...options, scope }),
    reserve: (session, handle) => live.reserve(own(session), handle),
    enter: (session, options) => live.enter(toEnter(session), options),
    announce: (session) => live.announce(own(session)),
    publish: (session, options) => live.publish(toEnter(session), options),
    flush: async (session) => live.flush(own(session)),
    flushAll: () => live.flushAll(scope),
    release: async (session) => live.release(own(session)),
  }
}

export const hooksIn = (hooks: Hooks, scope: Scope): HookList => ({
  on(name, listener) {
    const heard: SessionHooks['session/event'] = listener
    const ifOwn = (session: Session, ...event: [SessionEvent]): unknown =>
      isIn(scope, session.header) && heard(session, ...event)
    return hooks.on(name, ifOwn as typeof listener)
  },
  addSource(source) {
    checkIsOperator(scope, 'a source of listeners')
    return hooks.addSource(source)
  },
})
