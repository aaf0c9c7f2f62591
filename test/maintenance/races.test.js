// Interleavings that the model test can only hit by chance, each forced here.
import { copyFileSync, existsSync, readFileSync } from 'node:fs'
import { expect, test, vi } from 'vitest'
import { Database } from '../../src/backends/sqlite/driver.ts'
import { copySessions, diagnose, moveSession, removeSessions } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn, APPEND, userMessage } from '../support/events.js'
import { wordOf } from '../support/model/content.js'
import { tracesIn } from '../support/model/traces.js'
import { inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const BACKENDS = ['files', 'sqlite', 'postgres']

/** Adds a message with a file, and gives the reference to it. */
async function attach(log, session, text) {
  const file = await log.blobs.put(session.id, Buffer.from(text))
  session.append('user/message', { ...userMessage(text), content: [{ type: 'file', file }] }, APPEND)
  return file
}

/** Does the work just before the next call of a method. */
function beforeNext(object, method, work) {
  const original = object[method].bind(object)
  vi.spyOn(object, method).mockImplementationOnce((...args) => work().then(() => original(...args)))
}

onBackends((newStore) => {
  test('a fork that adds no event to its parent’s can be read and continued', async () => {
    const log = await openStore(newStore())
    await log.sessions.release(addTurn(log.sessions.create('parent')))
    await log.sessions.release(await log.sessions.forkStored('parent', undefined, 'child'))
    await log.sessions.release(await log.sessions.forkStored('child', undefined, 'grandchild'))
    expect(await storedEvents(log.root, 'grandchild')).toEqual(await storedEvents(log.root, 'child'))
    await log.sessions.release(addTurn(await log.sessions.resume('grandchild')))
  })

  test('a copy whose source is deleted meanwhile is whole and reported, or leaves nothing', async () => {
    const [from, to] = [await openStore(newStore()), await openStore(newStore())]
    const files = {}
    for (const id of ['early', 'late']) {
      const session = from.sessions.create(id)
      files[id] = [await attach(from, session, `${id} 1`), await attach(from, session, `${id} 2`)]
      await from.sessions.release(session)
    }
    const copied = (id) => Promise.all(files[id].map(async (file) => (await to.blobs.get(file))?.toString()))

    beforeNext(to.sessions.core.backend.blobs, 'put', () => removeSessions(from, ['early']))
    expect(await copySessions(from, to, { ids: ['early'] })).toMatchObject({
      copied: [],
      problems: [{ message: expect.stringContaining('not found') }],
    })
    expect([await diagnose(to), await copied('early')]).toEqual([{ checked: 0, faults: [] }, [undefined, undefined]])

    beforeNext(to.sessions.core.reader, 'open', () => removeSessions(from, ['late']))
    expect(await copySessions(from, to)).toEqual({ copied: ['late'], unchanged: [], problems: [] })
    expect(await copied('late')).toEqual(['late 1', 'late 2'])
  })

  test('a fork that goes on from a stored log keeps the blobs that it adds to it', async () => {
    const log = await openStore(newStore())
    await log.sessions.release(addTurn(log.sessions.create('trunk')))
    const branch = await log.sessions.forkStored('trunk', undefined, 'branch')
    const file = await attach(log, branch, 'bytes')
    await log.sessions.release(log.sessions.fork(branch, undefined, 'trunk'))
    await log.sessions.release(branch)
    await removeSessions(log, ['branch'])
    expect(String(await log.blobs.get(file))).toBe('bytes')
  })

  test('a live fork of a new session keeps its blobs when someone else deletes the released parent', async () => {
    const log = await openStore(newStore(), { writeBatchMaxDelayMs: 60_000 })
    const parent = log.sessions.create('parent')
    const file = await attach(log, parent, 'bytes')
    const child = log.sessions.fork(parent)
    await log.sessions.release(parent)
    expect((await inStore(log.root, (other) => removeSessions(other, ['parent']))).removed).toEqual(['parent'])
    await log.sessions.release(child)
    expect(String(await log.blobs.get(file))).toBe('bytes')
  })

  test.for([false, true])(
    'a session does not get the blobs of a fork that had its id during a deletion (still owned: %s)',
    async (isOwned) => {
      const log = await openStore(newStore())
      const other = await openStore(log.root)
      const parent = log.sessions.create('parent')
      const file = await attach(log, parent, 'bytes')
      await log.sessions.release(parent)
      await log.sessions.release(await log.sessions.forkStored('parent', undefined, 'id'))
      // The other deletion leaves the parent's intent alone, as it does when it has read the journal a moment earlier.
      vi.spyOn(other.sessions.core.backend.journal, 'pending').mockResolvedValue([])
      beforeNext(log.blobs, 'retain', async () => {
        await removeSessions(other, ['id'])
        const session = addTurn(await other.sessions.acquire('id'))
        await (isOwned ? other.sessions.flush(session) : other.sessions.release(session))
      })
      await removeSessions(log, ['parent'])
      await other.close()
      if (isOwned) await removeSessions(log, [])
      expect([await log.blobs.get(file), await diagnose(log)]).toEqual([undefined, { checked: 1, faults: [] }])
    },
  )

  test('a fork that is taken back, because its parent was deleted meanwhile, leaves no text', async () => {
    const log = await openStore(newStore())
    const other = await openStore(log.root)
    await log.sessions.release(addTurn(log.sessions.create('parent'), wordOf(1)))
    beforeNext(log.sessions.core.reader, 'peek', async () => {
      await removeSessions(other, ['parent'])
      await other.query.updateIndex()
      await other.close()
    })
    await expect(log.sessions.forkStored('parent')).rejects.toMatchObject({ code: 'SESSION_NOT_FOUND' })
    expect(await diagnose(log)).toEqual({ checked: 0, faults: [] })
    expect(await tracesIn(log.root)).toEqual(new Map())
  })
}, BACKENDS)

test('a move takes the place of a folder that a killed process left', async () => {
  const log = await openStore()
  await log.sessions.release(addTurn(log.sessions.create('s', { meta: { cwd: '/old' } })))
  putFile(`${log.root}/--new--/s/turnlog.lock`, '')
  putFile(`${log.root}/--new--/s/session.jsonl.zstd.0123456789ab.tmp`, 'half')
  await moveSession(log, 's', '/new')
  expect((await diagnose(log)).faults).toEqual([])
})

test('a deletion also clears what a newer index has of forks that a restored backup lacks', async () => {
  const [path, restored] = [`${scratch()}/sessions.db`, `${scratch()}/sessions.db`]
  await inStore(`sqlite:${path}`, async (log) => {
    await log.sessions.release(addTurn(log.sessions.create('parent'), 'xyzzyplugh'))
    await log.sessions.release(addTurn(log.sessions.create('reused'), 'other'))
  })
  copyFileSync(path, restored)
  const log = await openStore(`sqlite:${path}`)
  await removeSessions(log, ['reused'])
  for (const id of ['reused', 'new']) await log.sessions.release(await log.sessions.forkStored('parent', undefined, id))
  await log.query.updateIndex()
  for (const suffix of ['-search', '-search-wal']) copyFileSync(path + suffix, restored + suffix)

  await removeSessions(await openStore(`sqlite:${restored}`), ['parent'])
  expect(readFileSync(`${restored}-search`).includes('zzyplugh')).toBe(false)
})

test('a listing waits for a SQLite database that someone has locked', async () => {
  const path = `${scratch()}/sessions.db`
  const log = await openStore(`sqlite:${path}`, { journalMode: 'delete' })
  await log.sessions.release(addTurn(log.sessions.create('s')))
  await log.persistence.list()
  const other = new Database(path)
  other.exec('BEGIN EXCLUSIVE')
  setTimeout(() => other.close(), 20)
  expect(await log.persistence.list()).toMatchObject([{ id: 's' }])
})

test('a new session does not keep the half-written fork that a killed process left under its id', async () => {
  const log = await openStore()
  const left = putFile(`${logPath(log.root, 's')}.0123456789ab.tmp`, 'the text of another session')
  await log.sessions.release(addTurn(await log.sessions.acquire('s')))
  expect(existsSync(left)).toBe(false)
})
