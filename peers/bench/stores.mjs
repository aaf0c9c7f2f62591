// Each contender behind the same few calls. A module is imported only by the process that times it.

/** turnlog and dsh keep events, and share most of their interface. */
function eventStore(store, resume) {
  const { sessions, persistence } = store
  return {
    store,
    create: (id) => sessions.create(id, { meta: { cwd: '/work' } }),
    append: (session, { type, data, opts }) => (opts ? session.append(type, data, opts) : session.append(type, data)),
    flush: (session) => sessions.flush(session),
    resume,
    messages: (session) => session.deriveMessages(),
    fork: (session) => sessions.fork(session, undefined, 'child'),
    readFrom: async (id, seq) => (await persistence.readFrom(id, seq)).events,
    list: async () => (await persistence.list()).length,
    close: () => store.close(),
  }
}

async function turnlog() {
  const { open } = await import('../../dist/index.js')
  return async (root, { compression, fileSystem }) => {
    const log = await open(root, { compression, fileSystem })
    return eventStore(log, (id) => log.sessions.resume(id, { history: false }))
  }
}

async function cordis() {
  const { Context } = await import('@deepseek-ai/cordis')
  const { plugins } = await import('../turnlog-plugin.mjs')
  return async (root) => {
    const ctx = new Context()
    // All but titles: the workload counts on its seqs, and that service stores a fallback title.
    const fibers = []
    for (const name of [
      'sessions',
      'sessionPersistence',
      'sessionProjections',
      'sessionProjectionCache',
      'sessionQuery',
      'sessionTelemetry',
      'checkpointPolicy',
    ]) {
      fibers.push(await ctx.plugin(plugins[name], { store: root }))
    }
    const { sessions, sessionPersistence: persistence } = ctx
    const close = () => Promise.all(fibers.map((fiber) => fiber.dispose()))
    return eventStore({ sessions, persistence, close }, (id) => sessions.resume(id))
  }
}

async function dsh() {
  const { openDsh, openDshQuery } = await import('../dsh.mjs')
  return async (root, { withQuery, ...options }) => {
    const store = await (withQuery ? openDshQuery(root, { ...options, searchOnly: true }) : openDsh(root, options))
    return eventStore(store, store.resume)
  }
}

/** pi-durable keeps whole messages only. Its telemetry is off unless a context for it is passed. */
async function pi() {
  const { mkdirSync } = await import('node:fs')
  const { BACKGROUND_CONTEXT: context } = await import('@earendil-works/chord/context')
  const { createModels } = await import('@earendil-works/pi-ai')
  const { createRegistry, Harness } = await import('@earendil-works/pi-durable')
  const { SqliteStorage } = await import('@earendil-works/pi-durable/storage/sqlite')
  const { openNodeSqliteDatabase } = await import('@earendil-works/pi-durable/storage/sqlite/node')
  const { toPiEntry } = await import('./pi-messages.mjs')
  const ownership = { kind: 'ownerless' }
  return async (root, { synced = false } = {}) => {
    mkdirSync(root, { recursive: true })
    const database = await openNodeSqliteDatabase(`${root}/pi.sqlite`)
    if (synced) await database.exec('PRAGMA synchronous = FULL')
    const storage = await SqliteStorage.open(database)
    const harness = await Harness.open(storage, { models: createModels(), registry: createRegistry() }, context)
    let waiting
    return {
      create: () => harness.createConversation({ ownership }, context),
      append: (_, event) => void (waiting = toPiEntry(event) ?? waiting),
      async flush(conversation) {
        const entry = waiting
        waiting = undefined
        if (entry) await conversation.commit((tx) => tx.appendEntry(conversation.id, entry), context)
      },
      async resume(id) {
        const conversation = await harness.conversation(id, context)
        harness.resume()
        return conversation
      },
      messages: async (conversation) => (await conversation.context(context)).messages,
      list: async () => (await storage.scanConversations({}, 100_000, undefined, context)).items.length,
      close: () => harness.close(context),
    }
  }
}

/** Each resolves to a function that opens a store at a folder. */
export const STORES = { turnlog, cordis, dsh, pi }
