import { readdirSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import * as turnlog from '../../src/index.ts'
import { open, Session, SessionExistsError, SessionStateError } from '../../src/index.ts'
import { addTurn, addUnfinishedTurn, turns, typesOf } from '../support/events.js'
import { openStore, scratch, storedEvents } from '../support/stores.js'

function listen(sessions) {
  const heard = []
  for (const name of ['created', 'event', 'flush', 'disposed'])
    sessions.on(`session/${name}`, () => void heard.push(name))
  return heard
}

describe('the life of a session', () => {
  test('create, get, list and release', async () => {
    const { sessions } = await openStore()
    const heard = listen(sessions)
    const first = sessions.create('a', { seed: turns(1)[0] })
    const second = sessions.create()
    expect(second.id).toMatch(/^[\da-f-]{36}$/)
    expect([sessions.get('a'), sessions.list()]).toEqual([first, [first, second]])
    expect(() => sessions.create('a')).toThrow(SessionExistsError)
    first.append('plan/mode', {})
    expect(await sessions.flush(first)).toBe(true)
    await sessions.release(first)
    await sessions.release(first)
    expect(heard).toEqual(['created', 'created', 'event', 'flush', 'flush', 'disposed'])
    expect(sessions.get('a')).toBeUndefined()
    expect(() => first.append('plan/mode', {})).toThrow('was released')
    await expect(sessions.flush(first)).rejects.toThrow(SessionStateError)
  })

  test('prepare, enter and announce, with a detach that cannot remove a successor', async () => {
    const { sessions } = await openStore()
    const heard = listen(sessions)
    const [session, rival] = [sessions.prepare('a'), sessions.prepare('a')]
    const detach = sessions.enter(session)
    expect(() => sessions.enter(rival)).toThrow(SessionExistsError)
    detach()
    expect(heard).toEqual([])
    sessions.enter(rival)
    sessions.announce(rival)
    detach()
    expect(sessions.get('a')).toBe(rival)
    expect(() => sessions.announce(rival)).toThrow('already announced')
  })

  test('a detach stores what came before it and nothing after', async () => {
    const log = await openStore()
    const session = log.sessions.prepare('a')
    const detach = log.sessions.enter(session)
    addTurn(session)
    detach()
    addTurn(session)
    expect((await log.sessions.resume('a')).firstLiveSeq).toBe(9)
  })

  test('a session with no events leaves nothing behind', async () => {
    const log = await openStore()
    await log.sessions.flush(log.sessions.create('a'))
    expect(readdirSync(log.root)).toEqual([])
    await log.sessions.release(await log.sessions.acquire('b'))
    expect(readdirSync(`${log.root}/_no-cwd`)).toEqual([])
  })

  test('a closed store refuses more work', async () => {
    const log = await openStore()
    const session = addTurn(log.sessions.create('a'))
    await log[Symbol.asyncDispose]()
    expect(await storedEvents(log.root, 'a')).toEqual(session.events)
    expect(() => log.sessions.create()).toThrow('closed')
    await expect(log.sessions.resume('a')).rejects.toThrow('closed')
  })
})

describe('hooks', () => {
  test('a throw from session/created cancels the session, and nothing is stored', async () => {
    const log = await openStore()
    const heard = listen(log.sessions)
    log.sessions.on('session/created', () => {
      throw new Error('no')
    })
    expect(() => log.sessions.create('a', { seed: turns(1)[0] })).toThrow('no')
    await log.close()
    expect([heard, log.sessions.list(), readdirSync(log.root)]).toEqual([['created', 'disposed'], [], []])
  })

  test('a failing or re-entrant session/event listener harms nothing', async () => {
    const { sessions, warnings } = await openStore()
    const stop = sessions.on('session/event', (session) => session.append('plan/mode', {}))
    sessions.on('session/event', () => Promise.reject(new Error('later')))
    const heard = listen(sessions)
    const session = sessions.create()
    session.append('plan/mode', {})
    await sessions.flush(session)
    expect([session.seq, heard]).toEqual([1, ['created', 'event', 'flush']])
    expect(warnings.map(({ message }) => message)).toEqual([
      expect.stringContaining('cannot append'),
      expect.stringContaining('later'),
    ])
    stop()
    session.append('plan/mode', {})
    expect(warnings).toHaveLength(2)
  })

  test('flush waits for every listener, then throws the first failure', async () => {
    const { sessions } = await openStore()
    sessions.on('session/flush', () => new Promise((_, reject) => setTimeout(reject, 20, new Error('first'))))
    sessions.on('session/flush', () => Promise.reject(new Error('second')))
    await expect(sessions.flush(sessions.create())).rejects.toThrow('first')
  })

  test('a detach during an append waits for the other listeners', async () => {
    const { sessions } = await openStore()
    const session = sessions.prepare()
    sessions.on('session/event', sessions.enter(session))
    sessions.announce(session)
    const heard = listen(sessions)
    session.append('plan/mode', {})
    expect(heard).toEqual(['event', 'disposed'])
  })
})

describe('fork', () => {
  test('the child inherits a prefix and the cwd, and the two then go their own ways', async () => {
    const log = await openStore()
    const parent = addTurn(addTurn(log.sessions.create('p', { meta: { cwd: '/a', agentPreset: 'x' } })))
    const child = addTurn(log.sessions.fork('p', 8, 'c'), 'other')
    expect(child.header).toEqual({
      version: 0,
      id: 'c',
      createdAt: expect.any(Number),
      cwd: '/a',
      parentSession: 'p',
      seedLength: 9,
    })
    expect(child.events.slice(0, 9)).toEqual(parent.events.slice(0, 9))
    expect([child.events[9].type, child.seq, parent.seq]).toEqual(['session/end-seed', 19, 18])
    await log.close()
    expect(await storedEvents(log.root, 'c')).toEqual(child.events)
  })

  test('refusals have their codes', async () => {
    const { sessions } = await openStore()
    const parent = addUnfinishedTurn(addTurn(sessions.create('p')))
    const refusals = [
      [['missing', 99, 'p'], 'SESSION_ALREADY_EXISTS'],
      [['missing'], 'SESSION_NOT_FOUND'],
      [[Session.create('p')], 'SESSION_NOT_LIVE'],
      [[parent, 99], 'INVALID_BOUNDARY'],
      [[parent, -1], 'INVALID_BOUNDARY'],
      [[parent, 4], 'OPEN_TURN'],
      [[parent], 'OPEN_TURN'],
    ]
    for (const [args, code] of refusals) {
      expect(() => sessions.fork(...args)).toThrow(expect.objectContaining({ name: 'SessionForkError', code }))
    }
  })

  test('a stored session is forked without being changed, and its crashed turn is closed in the child', async () => {
    const first = await openStore()
    const { events } = addUnfinishedTurn(first.sessions.create('p'))
    await first.close()
    const { sessions, root } = await openStore(first.root)
    const child = await sessions.forkStored('p')
    expect(typesOf(child.readEvents(4))).toEqual([
      'tool/result',
      'tool/result',
      'step/end',
      'turn/end',
      'session/end-seed',
    ])
    expect(await storedEvents(root, 'p')).toEqual(events)
    await expect(sessions.forkStored('p', undefined, 'p')).rejects.toMatchObject({ code: 'SESSION_ALREADY_EXISTS' })
    await expect(sessions.forkStored('q')).rejects.toMatchObject({ code: 'SESSION_NOT_FOUND' })
  })
})

test.each([
  [[undefined, { compression: 'gzip' }], `compression must be 'zstd' or 'none'`],
  [[undefined, { compresion: 'none' }], 'no option "compresion"'],
  [[undefined, { writeBatchMaxDelayMs: -1 }], 'writeBatchMaxDelayMs'],
  [[''], 'the location must be'],
  [['mysql://user:secret@localhost/db'], /^(?!.*secret).*mysql:/],
])('open refuses %j', async (args, message) => {
  await expect(open(...args)).rejects.toThrow(message)
})

test('open falls back on TURNLOG_STORE', async () => {
  process.env.TURNLOG_STORE = scratch()
  expect((await open()).location).toBe(process.env.TURNLOG_STORE)
  delete process.env.TURNLOG_STORE
})

test('of a listener that was added twice, the one that is removed goes, and the other keeps its place', async () => {
  const { sessions } = await openStore()
  const told = []
  const twice = () => told.push('twice')
  sessions.on('session/created', twice)
  sessions.on('session/created', () => told.push('between'))
  const remove = sessions.on('session/created', twice)
  remove()
  remove()
  sessions.create()
  expect(told).toEqual(['twice', 'between'])
})

test('an unknown key in meta is refused, and every error has the one base class', async () => {
  const { sessions } = await openStore()
  expect(() => sessions.create('s', { meta: { userId: 'u' } })).toThrow(
    /no meta key "userId"; the keys are createdAt, cwd/,
  )
  await expect(sessions.acquire('s', { meta: { cdw: '/a' } })).rejects.toThrow(turnlog.TurnlogError)
  const classes = Object.entries(turnlog).filter(([name]) => /^(?!Turnlog).*Error$/.test(name))
  expect(classes.length).toBeGreaterThan(10)
  expect(classes.filter(([, type]) => !(type.prototype instanceof turnlog.TurnlogError))).toEqual([])
})

test('a stored fork that a listener cancels leaves nothing behind', async () => {
  const log = await openStore()
  await log.sessions.release(addTurn(log.sessions.create('p')))
  log.sessions.on('session/created', () => {
    throw new Error('no')
  })
  await expect(log.sessions.forkStored('p', undefined, 'c')).rejects.toThrow('no')
  await log.close()
  expect(readdirSync(`${log.root}/_no-cwd`)).toEqual(['p'])
})
