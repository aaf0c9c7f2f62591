import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { copySessions, diagnose, moveSession, pruneSessions, removeSessions, vacuum } from '../../src/index.ts'
import { noise } from '../../src/testing/samples.ts'
import { onBackends } from '../support/backends.js'
import { isThorough } from '../support/effort.js'
import { addTurn, turns } from '../support/events.js'
import { plainLog } from '../support/files.js'
import { pathOf, runNode, turnlog } from '../support/processes.js'
import { inStore, logPath, openStore, putFile, scratch } from '../support/stores.js'
import { placesHolding } from '../support/traces.js'

/** FTS5 stores each term without the start that it shares with the one before, so the end is what is looked for. */
const [SECRET, END_OF_SECRET] = ['xyzzyplughsecret', 'zzyplughsecret']
const idsIn = async (log) => (await log.persistence.list()).map(({ id }) => id).sort()

async function addDoomed(log) {
  const session = addTurn(await log.sessions.acquire('doomed'), `${SECRET} ${'again '.repeat(300)}`)
  const file = await log.blobs.put('doomed', Buffer.from(`a file about ${SECRET}`))
  session.append('app/file', { file }, { ignorable: true })
  await log.sessions.release(addTurn(session, noise(40_000)))
}

async function fill(log) {
  await addDoomed(log)
  await log.sessions.release(addTurn(await log.sessions.acquire('kept'), 'other'))
  await log.query.updateIndex()
}

onBackends(
  (newStore, backend) => {
    test('prune leaves a session that is used after it was chosen, or is being used', async () => {
      const app = await openStore(newStore())
      for (const id of ['a', 'b', 'c']) await app.sessions.release(addTurn(app.sessions.create(id)))
      const admin = await openStore(app.root)
      const { catalog } = admin.sessions.core.backend
      const children = catalog.children.bind(catalog)
      // Subagents are looked up after the choice, and before the first deletion.
      catalog.children = async (options) => {
        catalog.children = children
        await app.sessions.release(addTurn(await app.sessions.resume('a'), 'I am back'))
        await app.sessions.resume('b')
        return children(options)
      }
      expect(await pruneSessions(admin, { before: Date.now() + 1 })).toEqual({
        removed: ['c'],
        subagents: [],
        forks: [],
        problems: [],
      })
      expect(await idsIn(app)).toEqual(['a', 'b'])
    })

    test.runIf(isThorough || backend === 'files')(
      'a deletion that is killed anywhere leaves the session whole or is finished by the next run',
      async () => {
        const location = newStore()
        const outcomes = new Set()
        for (let nth = 0, signal = 'SIGKILL'; signal; nth++) {
          await inStore(location, fill)
          expect((await placesHolding(location, END_OF_SECRET)).length).toBeGreaterThan(1)
          ;({ signal } = runNode([pathOf('test/programs/killed-removal.js'), location, String(nth)]))
          const finish = async (log) => {
            const isWhole = (await idsIn(log)).includes('doomed')
            outcomes.add(isWhole)
            const faults = (await diagnose(log)).faults.filter(({ kind }) => kind !== 'unfinished')
            const report = await (isWhole || nth % 2 ? removeSessions(log, isWhole ? ['doomed'] : []) : vacuum(log))
            expect([faults, report.problems, (await diagnose(log)).faults]).toEqual([[], [], []])
          }
          await inStore(location, finish, { lockWaitMs: 5000 })
          expect(await placesHolding(location, END_OF_SECRET), `killed at ${nth}`).toEqual([])
        }
        expect(outcomes).toEqual(new Set([true, false]))
      },
    )

    test('rm, run again with the same words after a kill, finishes and succeeds', async () => {
      const location = newStore()
      await inStore(location, fill)
      runNode([pathOf('test/programs/killed-removal.js'), location, '4'])
      expect(turnlog('doctor', '--store', location).stdout).toContain('has begun and not finished')
      expect(turnlog('rm', 'doomed', 'kept', '--yes', '--store', location)).toMatchObject({
        status: 0,
        stdout: 'deleted doomed\ndeleted kept\n',
      })
      expect(await placesHolding(location, END_OF_SECRET)).toEqual([])
    })

    test('an id that is used again after a killed deletion keeps its own data, and none of the old', async () => {
      const location = newStore()
      await inStore(location, fill)
      runNode([pathOf('test/programs/killed-removal.js'), location, '3'])
      const log = await openStore(location, { lockWaitMs: 5000 })
      const session = addTurn(await log.sessions.acquire('doomed'), 'reborn')
      const file = await log.blobs.put('doomed', Buffer.from('a new file'))
      session.append('app/file', { file }, { ignorable: true })
      await log.sessions.release(session)
      await vacuum(log)
      expect([await idsIn(log), String(await log.blobs.get(file))]).toEqual([['doomed', 'kept'], 'a new file'])
      await log.close()
      expect(await placesHolding(location, END_OF_SECRET)).toEqual([])
    })

    test('what another process read before the deletion does not come back when it stores it', async () => {
      const location = newStore()
      await inStore(location, addDoomed)
      if (backend === 'files') fs.rmSync(`${location}/.turnlog`, { recursive: true })
      const [log, admin] = [await openStore(location), await openStore(location)]
      const { reader, backend: parts } = log.sessions.core
      const stale = await reader.read('doomed', { saveSnapshot: false })
      const index = await parts.openSearchIndex()
      const update = index.update.bind(index)
      index.update = async (...args) => (await removeSessions(admin, ['doomed']), update(...args))
      expect((await log.query.searchSessions({ query: SECRET })).items).toEqual([])
      await stale.snapshotter.save(stale.timeline.state.capture())
      await parts.cache.write('projections', stale.history.log, SECRET)
      await Promise.all([log.close(), admin.close()])
      expect(await placesHolding(location, END_OF_SECRET)).toEqual([])
    })

    test('a fork that is made during a deletion keeps its blobs, or is refused', async () => {
      for (const moment of ['before the log goes', 'after the log goes']) {
        const [log, admin] = await Promise.all(
          Array(2)
            .fill(newStore())
            .map((location) => openStore(location)),
        )
        await addDoomed(log)
        const { cache, journal } = admin.sessions.core.backend
        const [target, name] = moment === 'before the log goes' ? [journal, 'add'] : [cache, 'clear']
        const call = target[name]
        let fork
        target[name] = async (...args) => {
          fork = await log.sessions.forkStored('doomed', undefined, 'late').catch((error) => error.code)
          return call(...args)
        }
        await removeSessions(admin, ['doomed'])
        expect(fork.id ?? fork).toBe(moment === 'before the log goes' ? 'late' : 'SESSION_NOT_FOUND')
        expect((await diagnose(log)).faults).toEqual([])
      }
    })

    test('a fork whose parent is rewritten while it is being stored is made again', async () => {
      const [log, admin] = await Promise.all(
        Array(2)
          .fill(newStore())
          .map((location) => openStore(location)),
      )
      const parent = log.sessions.create('p')
      for (let turn = 0; turn < 30; turn++) await log.sessions.flush(addTurn(parent, noise(6000)))
      const { events } = parent
      await log.sessions.release(parent)
      const { backend: parts } = log.sessions.core.engine
      const { lock } = parts
      const locking = vi.fn(lock).mockImplementationOnce(async (...args) => {
        await moveSession(admin, 'p', '/elsewhere')
        return lock(...args)
      })
      parts.lock = locking
      const fork = await log.sessions.forkStored('p')
      expect([locking.mock.calls.length, fork.header.cwd, fork.readEvents(0, events.length)]).toEqual([
        2,
        '/elsewhere',
        events,
      ])
      await log.close()
    })

    test('a reference with other keys beside $blob is copied, and doctor names one that is missing', async () => {
      const [from, to] = [await openStore(newStore()), await openStore(newStore())]
      const session = addTurn(from.sessions.create('s'))
      const ref = await from.blobs.put('s', Buffer.from('photo'))
      session.append('app/file', { name: 'a.png', ...ref, size: 5 }, { ignorable: true })
      expect((await copySessions(from, to)).problems).toEqual([])
      expect([String(await to.blobs.get(ref)), (await diagnose(to)).faults]).toEqual(['photo', []])
      session.append('app/file', { $blob: 'f'.repeat(64) }, { ignorable: true })
      await from.sessions.flush(session)
      expect((await diagnose(from)).faults).toMatchObject([{ kind: 'missing-blob', place: { seq: 10 } }])
    })
  },
  ['files', 'sqlite', 'postgres'],
)

describe('when no file can grow', () => {
  const withoutSpace = (...args) =>
    spawnSync('sh', ['-c', 'ulimit -f 2; exec "$@"', 'sh', process.execPath, pathOf('dist/cli.js'), ...args], {
      encoding: 'utf8',
    })

  test('a folder still deletes, and gives up its whole index to do so', async () => {
    const root = scratch()
    await inStore(root, fill)
    expect(withoutSpace('rm', 'doomed', '--yes', '--store', root)).toMatchObject({ status: 0, stderr: '' })
    expect(await placesHolding(root, END_OF_SECRET)).toEqual([])
    expect(turnlog('search', 'other', '--store', root).stdout).toContain('kept')
  })

  test('SQLite names the cause, reports no success, and deletes once there is room', async () => {
    const location = `sqlite:${scratch()}/s.db`
    await inStore(location, fill)
    expect(withoutSpace('rm', 'doomed', '--yes', '--store', location)).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('the limit on the size of a file is reached (EFBIG'),
    })
    expect(turnlog('rm', 'doomed', '--yes', '--store', location).status).toBe(0)
    expect(await placesHolding(location, END_OF_SECRET)).toEqual([])
  })
})

test('a deletion whose last step fails is not reported as done', async () => {
  const log = await openStore()
  await fill(log)
  vi.spyOn(log.sessions.core.backend, 'scrub').mockRejectedValueOnce(new Error('no space'))
  expect(await removeSessions(log, ['doomed'])).toMatchObject({
    removed: [],
    problems: [{ message: expect.stringMatching(/may remain: no space/) }],
  })
  expect(await removeSessions(log, ['doomed'])).toEqual({ removed: ['doomed'], subagents: [], forks: [], problems: [] })
})

test('a deletion takes what a killed fork had copied', async () => {
  const log = await openStore()
  await fill(log)
  putFile(`${logPath(log.root, 'unborn')}.0123456789ab.tmp`, fs.readFileSync(logPath(log.root, 'doomed')))
  await removeSessions(log, ['doomed'])
  await log.close()
  expect([await placesHolding(log.root, END_OF_SECRET), await placesHolding(log.root, '"doomed"')]).toEqual([[], []])
})

describe.each(['one project', 'a project each'])('in a large folder with %s', (layout) => {
  const cwdOf = (index) => (layout === 'one project' ? '/w' : `/w${index}`)
  const [events] = turns(1)

  function storeOf(count) {
    const root = scratch()
    for (let index = 0; index < count; index++) {
      const cwd = cwdOf(index)
      const path = logPath(root, `s${index}`, 'none', `--${cwd.slice(1)}--`)
      fs.utimesSync(putFile(path, plainLog(`s${index}`, events, { cwd })), 1, 1)
    }
    return root
  }

  /** The files and folder entries that the work looks at. The clock stands still, so that no earlier look expires. */
  async function looksOf(work) {
    const [stats, lists] = [vi.spyOn(fs, 'statSync'), vi.spyOn(fs, 'readdirSync')]
    syncBuiltinESMExports()
    await work()
    const count = stats.mock.calls.length + lists.mock.results.reduce((sum, { value }) => sum + (value?.length ?? 0), 0)
    for (const spy of [stats, lists]) spy.mockRestore()
    syncBuiltinESMExports()
    return count
  }

  test('creating and deleting one session looks at no more than in a small one', async () => {
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000)
    onTestFinished(() => clock.mockRestore())
    const costs = []
    for (const count of [100, 1000]) {
      const root = storeOf(count)
      const logs = [await openStore(root), await openStore(root)]
      const create = async (index) => {
        const { sessions } = logs[index % 2]
        await sessions.release(addTurn(await sessions.acquire(`new${index}`, { meta: { cwd: cwdOf(count + index) } })))
      }
      for (const index of [0, 1]) await create(index)
      const creating = await looksOf(async () => {
        for (let index = 2; index < 8; index++) await create(index)
      })
      costs.push([creating, await looksOf(() => removeSessions(logs[0], ['s7']))])
      expect(await idsIn(logs[1])).toHaveLength(count + 7)
    }
    expect(costs[0][0]).toBeGreaterThan(0)
    expect(costs[1]).toEqual(costs[0])
  })

  test('a subagent that another process has just made is deleted with its parent', async () => {
    const root = storeOf(100)
    const [admin, app] = [await openStore(root), await openStore(root)]
    await removeSessions(admin, ['s1'])
    await app.sessions.release(
      addTurn(app.sessions.create('sub', { meta: { parentSession: 's2', origin: 'subagent' } })),
    )
    expect(await removeSessions(admin, ['s2'])).toMatchObject({ subagents: ['sub'], problems: [] })
  })

  test('an id stays unique across processes and directories, and a log that is put there by hand is found', async () => {
    const root = storeOf(100)
    const [first, second] = [await openStore(root), await openStore(root)]
    for (const { sessions } of [first, second]) await sessions.release(await sessions.acquire('warm'))
    const session = addTurn(await first.sessions.acquire('chat', { meta: { cwd: '/a' } }))
    await expect(
      second.sessions.persistence
        .create({ version: 0, id: 'chat', createdAt: 1 })
        .then(() => second.persistence.append('chat', events)),
    ).rejects.toMatchObject({
      name: 'SessionLockedError',
    })
    await first.sessions.release(session)
    expect((await second.sessions.acquire('chat', { meta: { cwd: '/b' } })).header.cwd).toBe('/a')
    for (const id of ['read', 'acquired'])
      putFile(logPath(root, id, 'none', '--z--'), plainLog(id, events, { cwd: '/z' }))
    expect((await first.persistence.readFrom('read', 0)).events).toEqual(events)
    expect((await first.sessions.acquire('acquired', { meta: { cwd: '/z' } })).firstLiveSeq).toBe(events.length)
  })
})
