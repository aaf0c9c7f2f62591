import { type Context, Service } from '@deepseek-ai/cordis'
import type { Turnlog } from '../../open.ts'

import { promptIn } from '../../projections/title-unit.ts'
import { type Agent, hostOf, type LlmRequest } from './host.ts'

type Method = (...args: unknown[]) => unknown

/** Cordis hands each caller a view of a service whose `ctx` is the caller's own. */
export class Facade extends Service {
  declare ctx: Context
}

/**
 * Provides an object's methods and values under a name. Each of the `scoped` methods returns a disposer, which also runs
 * when the caller's fiber ends.
 */
export function provide(ctx: Context, name: string, target: object, scoped: readonly string[] = []): Facade {
  const members = target as Record<string, unknown>
  const service = new Facade(ctx, name) as Facade & Record<string, unknown>
  for (let level = target; level !== Object.prototype; level = Object.getPrototypeOf(level)) {
    for (const key of Object.getOwnPropertyNames(level)) {
      const member = members[key]
      if (key === 'constructor') continue
      service[key] = typeof member === 'function' ? member.bind(target) : member
    }
  }
  for (const key of scoped) {
    service[key] = function (this: Facade, ...args: unknown[]) {
      return this.ctx.effect(() => (members[key] as Method)(...args) as () => void)
    }
  }
  return service
}

export const providePersistence = (ctx: Context, log: Turnlog): void =>
  void provide(ctx, 'sessionPersistence', log.persistence)

export const provideProjections = (ctx: Context, log: Turnlog): void =>
  void provide(ctx, 'sessionProjections', log.projections, ['register', 'onChanged'])

export const provideProjectionCache = (ctx: Context, log: Turnlog): void =>
  void provide(ctx, 'sessionProjectionCache', log.projections)

export const provideQuery = (ctx: Context, log: Turnlog): void => void provide(ctx, 'sessionQuery', log.query)

/** Here, as in dsh, the fallback title is stored right after the first prompt. */
export function provideTitles(ctx: Context, { sessions, titles }: Turnlog): void {
  provide(ctx, 'sessionTitle', titles, ['register'])
  ctx.effect(() =>
    sessions.on('session/event', (session, event) => {
      if (!promptIn(event)) return undefined
      return Promise.resolve().then(() => sessions.get(session.id) === session && titles.storeFallback(session))
    }),
  )
  hostOf(ctx).on('llm/stream', (request: LlmRequest, next: () => unknown) => {
    const session = request.purpose === undefined ? sessions.get(request.sessionId ?? '') : undefined
    if (session) titles.requestStarted(session)
    return next()
  })
}

export function provideTelemetry(ctx: Context, { telemetry }: Turnlog): void {
  provide(ctx, 'sessionTelemetry', telemetry, ['onRecord'])
  // It stays until the store closes, so that no record of the closing goes out without passing the listeners.
  telemetry.onRecord((record, next) => next(ctx.waterfall('session-telemetry/record', record, () => record)))
  hostOf(ctx).on('agent/error', ({ agent, ...failure }: { agent: Agent; turn: number; step: number; error: unknown }) =>
    telemetry.reportAgentError({ ...failure, agentId: agent.id, sessionId: agent.session.id }),
  )
}
