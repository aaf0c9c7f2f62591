import { deepStrictEqual as same, ok, rejects, throws } from 'node:assert'
import { removeSessions } from '../maintenance/remove.ts'
import { moveSession } from '../maintenance/rewrite.ts'
import { type Checks, named } from './check.ts'
import { addTurn, noise } from './samples.ts'

/** The optional capabilities. Where a backend lacks one, its default or its absence is checked instead. */
export const CAPABILITY_CHECKS: Checks = {
  async 'the catalog agrees with the listing'(first, second) {
    const { catalog } = second.sessions.core.backend
    const parent = addTurn(first.sessions.create('p'))
    await first.sessions.flush(parent)
    const child = first.sessions.fork(parent, undefined, 'c')
    await first.sessions.release(child)
    const listed = await second.persistence.listSnapshots()
    for (const snapshot of listed) same(await catalog.peek(snapshot.header.id), snapshot)
    same([await catalog.storeExists(), await catalog.has('p'), await catalog.has('absent')], [true, true, false])
    same(await catalog.owned(['p', 'c']), new Set(['p']))
    same(await catalog.children(), [{ ...child.header, delegationDepth: 0 }])
    await rejects(catalog.peek('absent'), named('SessionNotFoundError'))
  },

  async 'a recorded turn is listed as unfinished until it has ended'(first, second) {
    const { unfinishedTurns } = second.sessions.core.backend
    if (!unfinishedTurns) return throws(() => second.watchInterrupted(() => {}), named('SessionValidationError'))
    const cutOff = await first.sessions.acquire('s')
    first.recorder(cutOff).begin().user('hello')
    await first.sessions.release(cutOff)
    await first.titles.rename('s', 'Renamed')
    const listed = async (): Promise<unknown[]> => (await unfinishedTurns.list(0)).map(({ id, turn }) => [id, turn])
    same(await listed(), [['s', 1]])
    const resumed = await first.sessions.resume('s')
    await first.recorder(resumed).recover({ config: { provider: 'p', model: 'm' }, model: () => 'hi' })
    await first.sessions.release(resumed)
    same(await listed(), [])
  },

  async 'the cache gives back only what was written, and nothing of a removed log'(first, second) {
    const { cache } = first.sessions.core.backend
    const read = async (): Promise<unknown> =>
      (await second.sessions.core.backend.cache.read('kind', ['s']))[0] ?? undefined
    await first.sessions.release(addTurn(first.sessions.create('s')))
    const log = await first.sessions.core.reader.open('s')
    await cache.write('kind', log, { text: 'é\0' })
    same((await read()) ?? { text: 'é\0' }, { text: 'é\0' })
    await cache.clear('s')
    same(await read(), undefined)
    await cache.write('kind', log, 'early')
    await removeSessions(second, ['s'])
    await cache.write('kind', log, 'late').catch(() => {})
    same(await read(), undefined)
  },

  async 'a fingerprint holds while the log grows, and not once it is rewritten'(first, second) {
    const read = async (): ReturnType<typeof second.sessions.core.reader.read> => second.sessions.core.reader.read('s')
    const session = addTurn(first.sessions.create('s'), noise(60_000))
    await first.sessions.flush(session)
    const { fingerprint, log } = (await read()).history
    same(await (await read()).history.startsWith(fingerprint), true)
    await first.sessions.release(addTurn(session))
    same(await (await read()).history.startsWith(fingerprint), log.fingerprints !== undefined)
    await moveSession(first, 's', '/new')
    same(await (await read()).history.startsWith(fingerprint), false)
  },

  async 'a snapshot is offered for its own log alone'(first, second) {
    const { reader } = second.sessions.core
    const session = addTurn(first.sessions.create('s'), noise(60_000))
    await first.sessions.release(session)
    const stale = await reader.open('s')
    if (stale.snapshots) same(stale.snapshots.snapshot?.revision, stale.revision)
    same((await reader.open('s', { ignoreSnapshot: true })).snapshots?.snapshot, undefined)
    await removeSessions(first, ['s'])
    await first.sessions.release(addTurn(first.sessions.create('s')))
    const update = { seq: session.seq, state: {}, surface: [], extendsCopy: false }
    same((await stale.snapshots?.saveSnapshot(update).catch(() => false)) ?? false, false)
    same((await reader.open('s')).snapshots?.snapshot, undefined)
  },

  async 'a blob stays while any session can reach it, and no longer'(first, second) {
    const bytes = Buffer.from(noise(100))
    if (!first.sessions.core.backend.blobs) return rejects(first.blobs.put('a', bytes), named('SessionValidationError'))
    const ref = await first.blobs.put('a', bytes)
    for (const id of ['a', 'quoting']) {
      const session = addTurn(first.sessions.create(id))
      session.append('app/file', { files: [{ name: 'photo', ...ref }] }, { ignorable: true })
      await first.sessions.release(session)
    }
    await first.sessions.release(await first.sessions.forkStored('quoting', undefined, 'child'))
    await first.sessions.release(await first.sessions.forkStored('child', undefined, 'grandchild'))
    for (const id of ['a', 'child', 'quoting']) {
      same((await removeSessions(second, [id])).removed, [id])
      same(await first.blobs.get(ref), bytes, `after removing ${id}`)
    }
    await removeSessions(second, ['grandchild'])
    same(await first.blobs.get(ref), undefined)
  },

  async 'blob references move but for those that are kept, and are found by a prefix'(first) {
    const { blobs } = first.sessions.core.backend
    if (!blobs) return
    const [from, to, kept, moved] = ['ab', 'cd', '01', '02'].map((start) => start.padEnd(64, '0')) as [
      string,
      string,
      string,
      string,
    ]
    for (const hash of [kept, moved]) await blobs.put(from, hash, Buffer.from(hash))
    await blobs.moveReferences(from, to, [kept])
    same([await blobs.referencesOf(from), await blobs.referencesOf(to)], [[kept], [moved]])
    const prefix = from.slice(0, 32)
    same(
      [await blobs.ownersWith(prefix), await blobs.ownersWith(prefix, kept), await blobs.ownersWith(prefix, moved)],
      [[from], [from], []],
    )
  },

  async 'the journal keeps an intent until it is finished'(first) {
    const { journal } = first.sessions.core.backend
    const intents = ['é/x', 'y'.repeat(250)].map(
      (sessionId) =>
        ({ token: noise(32), kind: 'remove', tenantKey: sessionId.length > 9 ? noise(32) : '', sessionId }) as const,
    )
    for (const intent of intents) await journal.add(intent)
    same(new Set((await journal.pending()).map((intent) => ({ ...intent }))), new Set(intents))
    await journal.finish(intents.slice(0, 1))
    same((await journal.pending()).length, 1)
    await removeSessions(first, [])
    same(await journal.pending(), [])
  },

  async 'the index drops a change to a log that has been removed'(first, second) {
    await first.sessions.release(addTurn(first.sessions.create('s')))
    const { fingerprint } = (await first.sessions.core.reader.read('s')).history
    const index = await first.sessions.core.backend.openSearchIndex()
    await removeSessions(second, ['s'])
    const document = {
      seq: 2,
      type: 'user/message',
      time: 0,
      surface: 'current',
      text: 'late',
      terms: 'late',
      isStored: true,
    } as const
    const change = {
      id: 's',
      tenant: undefined,
      expected: undefined,
      next: { revision: '', state: '{}' },
      fingerprint,
      from: 0,
    }
    await index.update([{ ...change, documents: [document] }], async () => false)
    same(await index.sessions(), new Map())
  },

  async 'a log file is where it is said to be, and holds the events as text'(first, second) {
    const session = addTurn(first.sessions.create('s'))
    await first.sessions.release(session)
    const { files } = second.sessions.core.backend
    if (!files) return rejects(second.persistence.readRaw('s'), named('SessionStateError'))
    same(files.locate(session.header), (await second.sessions.core.reader.open('s')).location)
    const lines = [...(await files.salvage('s')).parts].map((part) => ('text' in part ? `${part.text}\n` : ''))
    ok(lines.length > 1)
    same((await second.persistence.readRaw('s'))?.content, lines.join(''))
  },

  async 'a lease that has lapsed serves until another writer takes the session'(first, second) {
    const session = addTurn(await first.sessions.acquire('s'))
    await first.sessions.flush(session)
    const lease = first.sessions.core.live.handleOf(session)?.lock.lease
    await lease?.lapse()
    await first.sessions.flush(addTurn(session))
    await rejects(second.sessions.resume('s'), named('SessionLockedError'))
    if (!lease) return
    await lease.lapse()
    await second.sessions.resume('s')
    await rejects(first.sessions.flush(addTurn(session)), named('SessionOwnershipLostError'))
  },
}
