import { appendFileSync, chmodSync, fstatSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { nodeFileSystem, SessionOwnershipLostError, SessionStorageError } from '../../src/index.ts'
import { addTurn, addUnfinishedTurn, turns } from '../support/events.js'
import { failingDisk, systemError } from '../support/failing-disk.js'
import { frames } from '../support/files.js'
import { logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

/** Runs `scenario` with its first call to the disk failing, then its second, and so on until none is left. */
async function failEachCall(fault, scenario, { inARow = 1 } = {}) {
  const failed = new Set()
  for (let nth = 0; ; nth++) {
    const disk = failingDisk((_, index) => index >= nth && index < nth + inARow && fault)
    await scenario(disk)
    if (disk.failed.length === 0) return [...failed].sort()
    for (const call of disk.failed) failed.add(call)
  }
}

describe.each(['zstd', 'none'])('%s', (compression) => {
  test.each(['ENOSPC', 'EIO', 'short'])(
    '%s at any call rejects the flush, and the retry stores each event once',
    async (fault) => {
      const failed = await failEachCall(fault, async (disk) => {
        const log = await openStore(scratch(), { compression, fileSystem: disk })
        const flush = async (session, acknowledged) => {
          const before = disk.failed.length
          const error = await log.sessions.flush(session).then(
            () => undefined,
            (thrown) => thrown,
          )
          expect(error !== undefined).toBe(disk.failed.length > before)
          if (error) {
            expect(error).toBeInstanceOf(SessionStorageError)
            expect(error.code).toBe(fault === 'short' ? 'ENOSPC' : fault)
            expect(await storedEvents(log.root, session.id).catch(() => [])).toEqual(
              session.readEvents(0, acknowledged),
            )
            await log.sessions.flush(session)
          }
          expect(await storedEvents(log.root, session.id)).toEqual(session.events)
        }
        const session = log.sessions.create('s')
        await flush(addTurn(session), 0)
        await flush(addTurn(session, 'x'.repeat(300_000)), 9)
        await flush(log.sessions.fork(session, undefined, 'c'), 0)
        await log.close()
        expect(readdirSync(dirname(logPath(log.root, 's'))).filter((name) => name.endsWith('.tmp'))).toEqual([])
      })
      expect(failed).toEqual(['link', 'sync', 'write'])
    },
  )
})

test('a rollback that fails ends the writer, and the log still resumes', async () => {
  const failed = await failEachCall(
    'short',
    async (disk) => {
      const root = scratch()
      putFile(logPath(root, 's'), Buffer.concat(frames('s', turns(1))))
      const log = await openStore(root, { fileSystem: disk })
      const session = addTurn(await log.sessions.resume('s'))
      const error = await log.sessions.flush(session).catch((thrown) => thrown)
      if (disk.failed.length === 0) return
      expect(error).toBeInstanceOf(SessionOwnershipLostError)
      await expect(log.sessions.flush(session)).rejects.toBe(error)
      await expect(log.close()).rejects.toBe(error)
      const resumed = await (await openStore(root)).sessions.resume('s')
      expect(resumed.readEvents(0, 9)).toEqual(session.readEvents(0, 9))
    },
    { inARow: 2 },
  )
  expect(failed).toEqual(['sync', 'truncate', 'write'])
})

test('a repair that fails at any call destroys nothing and can be run again', async () => {
  const batches = turns(2)
  const torn = Buffer.concat(frames('s', [batches[0], batches[1].slice(0, 3), batches[1].slice(3)])).subarray(0, -20)
  const failed = await failEachCall('EIO', async (disk) => {
    const root = scratch()
    const path = putFile(logPath(root, 's'), torn)
    const { sessions } = await openStore(root, { fileSystem: disk })
    const session = await sessions.resume('s').catch((error) => {
      expect(error).toBeInstanceOf(SessionStorageError)
      return sessions.resume('s')
    })
    expect(session.readEvents(0, 12)).toEqual(batches.flat().slice(0, 12))
    expect(session.seq).toBe(15)
    const [kept, ...others] = readdirSync(dirname(path)).filter((name) => name.includes('.torn-'))
    const bytes = readFileSync(`${dirname(path)}/${kept}`)
    expect([bytes, others]).toEqual([torn.subarray(Number(kept.split('-')[1])), []])
  })
  expect(failed).toEqual(['sync', 'truncate', 'write'])
})

test('bytes whose sync failed are written anew, because a second sync would lie', async () => {
  const root = scratch()
  const path = logPath(root, 's')
  let loseFrom
  const sync = async (fd) => {
    if (loseFrom === undefined) return nodeFileSystem.sync(fd)
    // As Linux does: the pages are dropped, and later syncs succeed.
    writeFileSync(path, readFileSync(path).fill(0, loseFrom))
    loseFrom = undefined
    throw systemError('EIO')
  }
  const { sessions } = await openStore(root, { fileSystem: { ...nodeFileSystem, sync } })
  const session = addTurn(sessions.create('s'))
  await sessions.flush(session)
  loseFrom = readFileSync(path).length
  await expect(sessions.flush(addTurn(session))).rejects.toThrow('EIO')
  await sessions.flush(session)
  expect(await storedEvents(root, 's')).toEqual(session.events)
})

test('a flush resolves only after its bytes, and a new log’s folders, are synced', async () => {
  const synced = []
  const sync = (fd) => nodeFileSystem.sync(fd).then(() => synced.push(fstatSync(fd)))
  const log = await openStore(`${scratch()}/new`, { fileSystem: { ...nodeFileSystem, sync } })
  const session = log.sessions.create('s')
  for (const folders of [4, 0]) {
    await log.sessions.flush(addTurn(session))
    expect(synced.filter((stats) => stats.isDirectory())).toHaveLength(folders)
    expect(synced.splice(0)[0].size).toBe(readFileSync(logPath(log.root, 's')).length)
  }
})

test('short writes that go on to succeed, and a file system with no hard links, just work', async () => {
  const write = (fd, bytes) => nodeFileSystem.write(fd, bytes.subarray(0, 7))
  const link = () => Promise.reject(systemError('EPERM'))
  const log = await openStore(scratch(), { fileSystem: { ...nodeFileSystem, write, link } })
  const session = addTurn(log.sessions.create('s'))
  await log.sessions.flush(session)
  await log.sessions.flush(addTurn(session))
  expect(await storedEvents(log.root, 's')).toEqual(session.events)
})

describe('while the disk is full', () => {
  async function fullStore(options) {
    const state = { isFull: false }
    const fileSystem = failingDisk((call) => state.isFull && call === 'write' && 'ENOSPC')
    return Object.assign(state, { log: await openStore(scratch(), { fileSystem, ...options }) })
  }

  test('a release rejects and keeps its events for the next acquire', async () => {
    const disk = await fullStore()
    const { sessions } = disk.log
    const session = addTurn(await sessions.acquire('s'))
    disk.isFull = true
    await expect(sessions.release(session)).rejects.toThrow('ENOSPC')
    await expect(sessions.acquire('s')).rejects.toThrow('ENOSPC')
    disk.isFull = false
    expect((await sessions.acquire('s')).readEvents(0, 9)).toEqual(session.events)
    await disk.log.close()
  })

  test('a background failure is a warning, and close rejects', async () => {
    const disk = await fullStore({ writeBatchMaxDelayMs: 1 })
    disk.isFull = true
    addTurn(disk.log.sessions.create('s'))
    await vi.waitFor(() => expect(disk.log.warnings).toMatchObject([{ code: 'TURNLOG_WRITE_FAILED' }]), {
      timeout: 20_000,
    })
    await expect(disk.log.close()).rejects.toThrow('ENOSPC')
  })

  test('persistence.append keeps nothing, so that the caller can send the batch again', async () => {
    const disk = await fullStore()
    const { persistence } = disk.log
    const [events] = turns(1)
    await persistence.create({ version: 0, id: 's', createdAt: 0 })
    await persistence.append('s', events.slice(0, 4))
    disk.isFull = true
    await expect(persistence.append('s', events.slice(4))).rejects.toThrow('ENOSPC')
    disk.isFull = false
    await persistence.append('s', events.slice(4))
    expect(await storedEvents(disk.log.root, 's')).toEqual(events)
  })
})

describe('a log that changes under its writer', () => {
  async function liveLog() {
    const log = await openStore(scratch(), { compression: 'none' })
    const session = addTurn(log.sessions.create('s'))
    await log.sessions.flush(session)
    return { log, session, path: logPath(log.root, 's', 'none') }
  }

  test.each([
    ['deleted', (path) => rmSync(dirname(path), { recursive: true })],
    ['appended to', (path) => appendFileSync(path, '\n')],
    ['edited', (path) => writeFileSync(path, readFileSync(path, 'utf8').replace('hello', 'HELLO'))],
  ])('is not written again once it is %s', async (_, change) => {
    const { log, session, path } = await liveLog()
    // Some kernels move a change time only every few milliseconds.
    await new Promise((resolve) => setTimeout(resolve, 20))
    change(path)
    await expect(log.sessions.flush(addUnfinishedTurn(session))).rejects.toThrow(SessionOwnershipLostError)
    await expect(log.close()).rejects.toThrow(SessionOwnershipLostError)
  })

  test('goes on if only its metadata changed', async () => {
    const { log, session, path } = await liveLog()
    chmodSync(path, 0o640)
    await log.sessions.flush(addTurn(session))
    expect(await storedEvents(log.root, 's')).toEqual(session.events)
  })
})
