import type { Turnlog } from '../../open.ts'
import { type InterruptedHandler, Watcher, type WatchOptions } from '../../recovery/watcher.ts'
import { routeOf } from '../../conversation/page/events.ts'

const watchers = new WeakMap<Turnlog, Map<string, Watcher>>()

/** While it builds or develops, Next.js also imports a route's module in processes that serve nothing and soon end. */
export const mayNeverServe = (): boolean =>
  process.env.NEXT_PHASE === 'phase-production-build' ||
  (process.env.NEXT_RUNTIME !== undefined && process.env.NODE_ENV === 'development')

/** Watches only the turns that the routes at this path served, because any other turn has another agent. */
export function watchRoute(
  log: Turnlog,
  route: string,
  handler: InterruptedHandler,
  options: WatchOptions,
): Watcher | undefined {
  const { core } = log.sessions
  if (!core.backend.unfinishedTurns) return undefined
  const byRoute = watchers.get(log) ?? new Map<string, Watcher>()
  // A development server makes the routes again after each change, and only the newest agent should answer.
  void byRoute.get(route)?.stop()
  const watcher = new Watcher(core, handler, options, {
    wants: ({ events }) => routeOf(events) === route,
    keepsAlive: false,
  })
  watchers.set(log, byRoute.set(route, watcher))
  return watcher
}
