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

/** As `openDsh`, with its query service, and unless `searchOnly`, its projections and statistics. */
export async function openDshQuery(root, { searchOnly, ...options } = {}) {
  const store = await openDsh(root, options)
  const { ctx } = store
  const mount = async (name, config) => {
    const plugin = await import(`@deepseek-ai/dsh-session-${name}`)
    return ctx.plugin(plugin.default ?? plugin, config)
  }
  const fibers = searchOnly ? [] : [await mount('projection'), await mount('stats')]
  fibers.push(await mount('query-sqlite', { path: `${root}.index/search.sqlite`, openAt: 'first-search' }))
  async function close() {
    for (const fiber of fibers.toReversed()) await fiber.dispose()
    await store.close()
  }
  return { ...store, query: ctx.sessionQuery, projections: searchOnly ? undefined : ctx.sessionProjections, close }
}
