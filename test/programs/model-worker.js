// Does each operation that the model test sends, on a store and on the store for its copies, and answers with the outcome.
import { createHash } from 'node:crypto'
import { copySessions, diagnose, moveSession, open, pruneSessions, removeSessions, vacuum } from 'turnlog'
import { blobOf, digestOf, promptOf, wordsIn } from '../support/model/content.js'

const { locations, leaseMs } = JSON.parse(process.argv[2])
const options = { leaseMs, lockWaitMs: 60, telemetry: { mode: 'DISABLED' }, onWarning() {} }
const logs = { main: await open(locations.main, options), copy: await open(locations.copy, options) }
const { sessions } = logs.main
const viewOf = ({ header, events }) => ({ cwd: header.cwd, words: wordsIn(events) })

/** A fork whose id someone has locked goes on trying in the background, so the operation is not over until that ends. */
async function release(session) {
  for (;;) {
    try {
      return await sessions.release(session)
    } catch (error) {
      if (error.name !== 'SessionLockedError') throw error
    }
  }
}

async function recordTurn(session, operation) {
  const [seen, from] = [viewOf(session), session.seq]
  const prompt = [{ type: 'text', text: promptOf(operation) }]
  if (operation.blob) {
    const ref = await logs.main.blobs.put(session.id, blobOf(operation.blob))
    prompt.push({ type: 'file', file: operation.hasOtherKeys ? { name: 'a.bin', ...ref, size: 1 } : ref })
  }
  await logs.main.recorder(session).run({ prompt, config: { provider: 'p', model: 'm' }, model: () => 'ok' })
  return { seen, from, digests: session.events.slice(from).map(digestOf) }
}

async function readSession(log, id) {
  const { meta, events } = await log.persistence.readFrom(id, 0)
  const blobs = []
  for (const [, hash] of JSON.stringify(events).matchAll(/"\$blob":"(\w+)"/g)) {
    const bytes = await log.blobs.get({ $blob: hash })
    if (!bytes || createHash('sha256').update(bytes).digest('hex') !== hash) blobs.push(hash)
  }
  const { createdAt, seedLength = 0 } = meta
  return { ...viewOf({ header: meta, events }), createdAt, seedLength, digests: events.map(digestOf), lostBlobs: blobs }
}

const OPERATIONS = {
  async turn(operation) {
    const { id, cwd, keepsSession } = operation
    const session = sessions.get(id) ?? (await sessions.acquire(id, { meta: { cwd } }))
    try {
      const result = await recordTurn(session, operation)
      if (!keepsSession) await release(session)
      return result
    } catch (error) {
      await release(session).catch(() => {})
      throw error
    }
  },
  async fork({ id, child }) {
    const parent = await sessions.resume(id)
    const fork = sessions.fork(parent, undefined, child)
    const seen = viewOf(fork)
    await release(parent).finally(() => release(fork))
    return { seen }
  },
  async forkStored({ id, child }) {
    const fork = await sessions.forkStored(id, undefined, child)
    const seen = viewOf(fork)
    await release(fork)
    return { seen }
  },
  async search({ store, words }) {
    const found = { hits: {}, problems: [] }
    for (const word of words) {
      const { items, problems = [] } = await logs[store].query.searchSessions({ query: word })
      found.hits[word] = items.map(({ header }) => header.id).toSorted()
      found.problems.push(...problems)
    }
    return found
  },
  vacuum: ({ store, ids }) => vacuum(logs[store], { ids }),
  move: ({ id, cwd }) => moveSession(logs.main, id, cwd),
  prune: ({ store, before }) => pruneSessions(logs[store], { before }),
  remove: ({ store, ids }) => removeSessions(logs[store], ids),
  copy: ({ ids }) => copySessions(logs.main, logs.copy, { ids }),
  /** It opens the store afresh, so that it sees what is stored and not what some process remembers. */
  async inspect({ store }) {
    const log = await open(locations[store], options)
    try {
      const { sessions: listed, problems } = await log.persistence.scan()
      const found = {}
      for (const { header } of listed) found[header.id] = await readSession(log, header.id)
      return { sessions: found, problems, faults: (await diagnose(log)).faults }
    } finally {
      await log.close()
    }
  },
}

process.on('message', (operation) =>
  OPERATIONS[operation.kind](operation).then(
    (result) => process.send({ result }),
    ({ name, code, message, stack }) => process.send({ error: { name, code, message, stack } }),
  ),
)
process.send('ready')
