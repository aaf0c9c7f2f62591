import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { SessionLockedError } from '../../src/index.ts'
import { addTurn, typesOf } from '../support/events.js'
import { pathOf, runNode, start, turnlog } from '../support/processes.js'
import { fingerprint, openStore, scratch, storedEvents } from '../support/stores.js'

test('a running session can be read but not taken, and is free the moment its owner dies', async () => {
  const { root, sessions, persistence } = await openStore()
  const owner = start('hold-turn', root, 's')
  await owner.ready()
  const before = fingerprint(root)
  for (const take of [
    () => sessions.resume('s'),
    () => sessions.acquire('s'),
    () => persistence.load('s'),
    () => persistence.prepare('s'),
  ]) {
    await expect(take()).rejects.toThrow(SessionLockedError)
  }
  expect((await persistence.inspect('s')).events.at(-1).type).toBe('tool/call')
  expect(turnlog('show', 's', '--store', root).stdout).toContain('turn 1 is running')
  expect(turnlog('ls', '--store', root).stdout).toContain('running')
  await expect(sessions.forkStored('s')).rejects.toMatchObject({ code: 'OPEN_TURN' })
  expect(fingerprint(root)).toEqual(before)

  await owner.kill()
  const session = await sessions.resume('s', { lockWaitMs: 0 })
  expect(typesOf(session.recovery.closers)).toEqual(['tool/result', 'step/end', 'turn/end'])
})

describe('acquire', () => {
  test('callers in one process take turns, in order, even through two stores', async () => {
    const first = await openStore()
    const stores = [first, await openStore(first.root)]
    const chat = async (_, turn) => {
      const session = await stores[turn % 2].sessions.acquire('chat', { meta: { cwd: `/caller${turn}` } })
      await new Promise(setImmediate)
      await addTurn(session, `prompt ${turn}`)[Symbol.asyncDispose]()
    }
    await Promise.all(Array.from({ length: 10 }, chat))
    const session = await first.sessions.resume('chat')
    const prompts = session.deriveMessages().flatMap(({ role, content }) => (role === 'user' ? content[0].text : []))
    expect(prompts).toEqual(Array.from({ length: 10 }, (_, turn) => `prompt ${turn}`))
    expect(session.header.cwd).toBe('/caller0')
  })

  test('a caller that gives up leaves the queue working', async () => {
    const { sessions } = await openStore()
    const holder = await sessions.acquire('chat')
    const [quitter, next] = [sessions.acquire('chat', { signal: AbortSignal.timeout(5) }), sessions.acquire('chat')]
    await expect(quitter).rejects.toMatchObject({ name: 'TimeoutError' })
    await sessions.release(holder)
    expect((await next).seq).toBe(0)
  })

  test('a given lockWaitMs bounds the wait behind a caller in this process, and none waits its turn', async () => {
    const log = await openStore()
    const holder = await log.sessions.acquire('chat')
    const patient = log.sessions.acquire('chat')
    for (const lockWaitMs of [0, 60])
      await expect(log.sessions.acquire('chat', { lockWaitMs })).rejects.toThrow(SessionLockedError)
    await log.sessions.release(holder)
    await log.sessions.release(await patient)
    expect((await log.sessions.acquire('chat', { lockWaitMs: 0 })).id).toBe('chat')
  })

  test('closing one store ends its wait behind a caller of another', async () => {
    const log = await openStore()
    const other = await openStore(log.root)
    const holder = await log.sessions.acquire('chat')
    const waiting = other.sessions.acquire('chat').catch((error) => error)
    await other.close()
    expect((await waiting).message).toContain('closed')
    await log.sessions.release(holder)
    expect((await log.sessions.acquire('chat')).id).toBe('chat')
  })

  test('it waits for maintenance in this process, and a handle goes through its states', async () => {
    const { sessions } = await openStore()
    const { pool, live } = sessions.core
    const created = addTurn(sessions.create('chat'))
    const handle = live.handleOf(created)
    const states = [handle.state]
    await sessions.flush(created)
    states.push(handle.state)
    const released = sessions.release(addTurn(created))
    states.push(handle.state)
    await released
    expect([...states, handle.state]).toEqual(['acquiring', 'open', 'draining', 'closed'])

    let acquiring
    await pool.withLock('chat', {}, async () => {
      acquiring = sessions.acquire('chat')
      await sleep(100)
      expect(sessions.get('chat')).toBeUndefined()
    })
    expect((await acquiring).firstLiveSeq).toBe(18)
  })

  test('closing the store turns away those who wait', async () => {
    const log = await openStore()
    await log.sessions.acquire('chat')
    const waiting = log.sessions.acquire('chat').catch((error) => error)
    await log.close()
    expect((await waiting).message).toContain('closed')
  })

  test('processes that race to create one id in different directories share one log', async () => {
    const { root, persistence } = await openStore()
    await Promise.all(['/a', '/b', '/c', '/d'].map((cwd) => start('add-turns', root, 'chat', cwd, '5').ended()))
    expect(await persistence.scan()).toMatchObject({ sessions: [{ header: { id: 'chat' } }], problems: [] })
    const ends = (await storedEvents(root, 'chat')).filter(({ type }) => type === 'turn/end')
    expect(ends.map(({ data }) => data)).toEqual(
      Array.from({ length: 20 }, (_, turn) => ({ turn: turn + 1, reason: { kind: 'completed' } })),
    )
  })
})

describe('a script that forgets close()', () => {
  test('stores its events and ends', async () => {
    const root = scratch()
    expect(runNode([pathOf('test/programs/forget-close.js'), root])).toMatchObject({ status: 0, stderr: '' })
    expect(typesOf(await storedEvents(root, 'forgotten'))).toEqual(['turn/start'])
  })

  test('says so and fails if it cannot', () => {
    const result = runNode([pathOf('test/programs/forget-close.js'), join(scratch(), 'store'), 'sabotage'])
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('are not stored yet') })
  })
})

describe('many live sessions', () => {
  const withFileLimit = (limit, count) => {
    const args = [process.execPath, pathOf('test/programs/many-sessions.js'), scratch(), String(count)]
    return JSON.parse(
      spawnSync('sh', ['-c', `ulimit -n ${limit} && exec "$@"`, 'sh', ...args], { encoding: 'utf8' }).stdout,
    )
  }

  test('hold one descriptor each', () => expect(withFileLimit(1150, 1000)).toEqual({}))

  test('name the limit when they run out', () => {
    expect(withFileLimit(100, 200)).toEqual({
      name: 'SessionStorageError',
      code: 'EMFILE',
      message: expect.stringMatching(/limit of 100 open files.*ulimit -n/),
    })
  })
})
