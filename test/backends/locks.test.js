import { appendFileSync, existsSync, mkdirSync, readdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { Worker } from 'node:worker_threads'
import { once } from 'node:events'
import { expect, test } from 'vitest'
import { removeSessions } from '../../src/index.ts'
import { addTurn } from '../support/events.js'
import { pathOf, start } from '../support/processes.js'
import { logPath, openStore, scratch } from '../support/stores.js'

const LOCKED = { name: 'SessionLockedError' }
const lockFileOf = (root) => join(dirname(logPath(root, 's')), 'turnlog.lock')
const isFreeForRelease = async (root, how) => {
  const other = start('released-lock', lockFileOf(root), how)
  await other.ready()
  return (await other.kill())[0] === 'taken'
}

async function storeWithSession() {
  const log = await openStore()
  await log.sessions.release(addTurn(log.sessions.create('s')))
  return log
}

test('a process of the released version is kept out, and sees the owner', async () => {
  const { root, sessions } = await storeWithSession()
  const session = await sessions.resume('s')
  expect([await isFreeForRelease(root, 'take'), await isFreeForRelease(root, 'probe')]).toEqual([false, false])
  await sessions.release(session)
  expect(await isFreeForRelease(root, 'take')).toBe(true)
})

test('a process of the released version keeps this one out, and its record of the last writer is kept', async () => {
  const log = await storeWithSession()
  const owner = start('released-lock', lockFileOf(log.root))
  await owner.ready()
  await expect(log.sessions.resume('s')).rejects.toMatchObject(LOCKED)
  expect(await log.sessions.core.backend.catalog.owned(['s'])).toEqual(new Set(['s']))
  appendFileSync(logPath(log.root, 's'), Buffer.alloc(4))
  await owner.kill()
  expect(await log.sessions.core.backend.catalog.owned(['s'])).toEqual(new Set())
  expect(await removeSessions(log, ['s'])).toMatchObject({ removed: ['s'], problems: [] })
  expect(existsSync(dirname(lockFileOf(log.root)))).toBe(false)
})

test('the lock outlasts probes and rivals in its own process and in its threads', async () => {
  const { root, sessions } = await storeWithSession()
  await sessions.resume('s')
  const rival = await openStore(root)
  await expect(rival.sessions.resume('s')).rejects.toMatchObject(LOCKED)
  await rival.persistence.inspect('s')
  const inThread = `import(${JSON.stringify(pathOf('dist/index.js'))})
    .then(({ open }) => open(${JSON.stringify(root)}, { lockWaitMs: 0 }))
    .then((log) => log.sessions.resume('s'))`
  expect(await once(new Worker(inThread, { eval: true }), 'error')).toMatchObject([{ message: /owned/ }])
  expect(await isFreeForRelease(root, 'take')).toBe(false)
})

test('a session whose path is longer than SQLite allows is locked like any other', async () => {
  const [root, id] = [join(scratch(), 'r'.repeat(200)), 'i'.repeat(255)]
  mkdirSync(root)
  const log = await openStore(root)
  await log.sessions.release(addTurn(log.sessions.create(id, { meta: { cwd: `/${'c'.repeat(250)}` } })))
  const owner = start('hold-turn', root, id)
  await owner.ready()
  await expect(log.sessions.resume(id)).rejects.toMatchObject(LOCKED)
  expect(await log.sessions.core.backend.catalog.owned([id])).toEqual(new Set([id]))
  await owner.kill()
  expect((await log.sessions.resume(id)).id).toBe(id)
  expect(readdirSync(root).filter((name) => name.startsWith('.lock'))).toEqual([])
})
