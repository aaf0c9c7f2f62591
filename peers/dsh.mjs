// Opens dsh's session services. dsh is a black box here: only its public calls are used, and its telemetry is never mounted.
import { Context } from '@deepseek-ai/cordis'
import SessionStore from '@deepseek-ai/dsh-session'
import JsonlPersistence from '@deepseek-ai/dsh-session-persistence-jsonl'

/** Has the same `sessions`, `persistence`, `resume` and `close` as a turnlog store. */
export async function openDsh(root, options = {}) {
  const ctx = new Context()
  const fibers = [await ctx.plugin(SessionStore), await ctx.plugin(JsonlPersistence, { root, ...options })]
  const { sessions, sessionPersistence: persistence } = ctx
  return {
    ctx,
    sessions,
    persistence,
    async resume(id) {
      const { session } = await persistence.prepare(id)
      sessions.enter(session)
      sessions.announce(session)
      return session
    },
    async close() {
      for (const fiber of fibers.toReversed()) await fiber.dispose()
    },
  }
}
