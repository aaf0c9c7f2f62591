import type { Turnlog } from '../../../open.ts'
import { type InterruptedHandler, Watcher, type WatchOptions } from '../../../recovery/watcher.ts'
import { routeOf } from '../ui/events.ts'

const watchers = new WeakMap<Turnlog, Map<string, Watcher>>()

/** Watches only the turns that the routes at this path served, because any other turn has another agent. */
export function watchRoute(
  log: Turnlog,
  route: string,
  handler: InterruptedHandler,
  options: WatchOptions,
): Watcher | undefined {
  const { core } = log.sessions
  // Next.js imports a route's module while it builds, in a process that is about to end.
  if (!core.backend.unfinishedTurns || process.env.NEXT_PHASE === 'phase-production-build') return undefined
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
