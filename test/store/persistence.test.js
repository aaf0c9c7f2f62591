import { readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import {
  interruptedTurnClosers,
  Session,
  SessionExistsError,
  SessionLockedError,
  SessionNotFoundError,
} from '../../src/index.ts'
import { addConversation, addTurn, addUnfinishedTurn, turns } from '../support/events.js'
import { header, lines, plainLog, unzip } from '../support/files.js'
import { fingerprint, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const META = { version: 0, id: 's', createdAt: 1000 }

async function crashedStore() {
  const first = await openStore()
  const { events } = addUnfinishedTurn(addTurn(first.sessions.create('s')))
  await first.close()
  return { log: await openStore(first.root), events, closed: [...events, ...interruptedTurnClosers(events)] }
}

describe('files', () => {
  test.each([
    [undefined, 'a', '_no-cwd/a'],
    ['/', '..', '--root--/~002E~002E'],
    ['/srv//my app/', '../up', '--srv-my~0020app---/..~002Fup'],
    ['D:\\work\\~x', 'é😀', '--D-work-~007Ex--/~00E9~D83D~DE00'],
    [`/${'b'.repeat(250)}é`, 'a', `--${'b'.repeat(250)}~--/a`],
  ])('cwd %j and id %j are at their place, for the owner only', async (cwd, id, folder) => {
    const log = await openStore(join(scratch(), 'new', 'store'))
    const session = addTurn(log.sessions.create(id, { meta: { cwd } }))
    await log.close()
    const path = join(log.root, folder, 'session.jsonl.zstd')
    expect(log.persistence.locate(session.header)).toEqual({ kind: 'jsonl', path })
    expect([path, dirname(path), log.root].map((each) => statSync(each).mode & 0o777)).toEqual([0o600, 0o700, 0o700])
    expect(await storedEvents(log.root, id)).toEqual(session.events)
  })

  test('an id that no folder can be named after is refused at once', async () => {
    const { sessions } = await openStore()
    expect(() => sessions.create('é'.repeat(52))).toThrow('too long')
    await expect(sessions.resume('é'.repeat(52))).rejects.toThrow(SessionNotFoundError)
  })

  test('both encodings hold the same text, and packing can be turned off', async () => {
    const [events] = turns(1)
    const write = async (options) => {
      const log = await openStore(scratch(), options)
      await log.persistence.create(META)
      await log.persistence.append('s', events)
      expect((await log.persistence.readRaw('s')).content).toContain('prompt 1')
      return readFileSync(logPath(log.root, 's', options.compression))
    }
    expect(unzip(await write({}))).toBe(plainLog('s', events))
    expect(String(await write({ compression: 'none' }))).toBe(plainLog('s', events))
    expect(unzip(await write({ packChunks: false }))).toBe(lines([header('s'), ...events]))
  })

  test('a log keeps the encoding it has, and its fork gets the store’s', async () => {
    const log = await openStore()
    putFile(logPath(log.root, 's', 'none'), plainLog('s', turns(1)[0]))
    const child = log.sessions.fork(addTurn(await log.sessions.resume('s')), undefined, 'c')
    await log.close()
    expect(Object.keys(fingerprint(log.root)).sort()).toEqual([
      '_no-cwd/c/session.jsonl.zstd',
      '_no-cwd/s/session.jsonl',
    ])
    expect(await storedEvents(log.root, 'c')).toEqual(child.events)
  })

  test.each(['zstd', 'none'])('a long %s session reads its earlier events back from the disk', async (compression) => {
    const log = await openStore(scratch(), { compression })
    const session = log.sessions.create('s')
    const events = await addConversation(log, session, { turns: 8, compactEvery: 3 })
    const middle = events.filter(({ type }) => type === 'turn/end')[4].seq
    const forks = [log.sessions.fork(session), log.sessions.fork(session, middle)]
    await log.close()
    expect(session.events).toEqual(events)
    for (const fork of forks) {
      const inherited = events.slice(0, fork.header.seedLength)
      expect((await storedEvents(log.root, fork.id)).slice(0, -1)).toEqual(inherited)
      expect(fork.deriveMessages()).toEqual(Session.create('x', inherited).deriveMessages())
    }
  })
})

describe('write-behind', () => {
  test('stores events without a flush', async () => {
    const log = await openStore(scratch(), { writeBatchMaxDelayMs: 5 })
    const session = addTurn(log.sessions.create('s'))
    await vi.waitFor(async () => expect(await storedEvents(log.root, 's')).toEqual(session.events), { timeout: 20_000 })
  })

  test('a new session may take a stored id only to continue that log', async () => {
    const log = await openStore()
    const first = addTurn(log.sessions.create('s'))
    await log.sessions.release(first)
    const longer = addTurn(log.sessions.create('s', { seed: first.events }))
    await log.sessions.release(longer)
    for (const options of [{}, { seed: longer.events, meta: { cwd: '/other' } }]) {
      const impostor = addTurn(log.sessions.create('s', options))
      await expect(log.sessions.flush(impostor)).rejects.toThrow(SessionExistsError)
      await expect(log.sessions.release(impostor)).rejects.toThrow(SessionExistsError)
    }
    await expect(log.close()).rejects.toThrow('2 sessions could not be stored')
    expect(await storedEvents(log.root, 's')).toEqual(longer.events)
  })
})

describe('the persistence service', () => {
  test('create writes nothing, and append must continue the log', async () => {
    const { persistence } = await openStore()
    const [first, second] = turns(2)
    await persistence.create(META)
    await persistence.append('s', [])
    expect(await persistence.list()).toEqual([])
    await expect(persistence.create(META)).rejects.toThrow(SessionExistsError)
    await persistence.append('s', first)
    const [before] = await persistence.listSnapshots()
    await expect(persistence.append('s', first)).rejects.toThrow('must be 9')
    await expect(persistence.append('s', [second[0], second[2]])).rejects.toThrow('must be 10')
    await Promise.all([persistence.append('s', second.slice(0, 4)), persistence.append('s', second.slice(4))])
    expect(await persistence.load('s')).toEqual({
      meta: { ...META, delegationDepth: 0 },
      events: [...first, ...second],
    })
    expect((await persistence.listSnapshots())[0].revision).not.toBe(before.revision)
    await expect(persistence.create(META)).rejects.toThrow(SessionExistsError)
  })

  test('only load and prepare store the repair of a crash', async () => {
    const { log, events, closed } = await crashedStore()
    const before = fingerprint(log.root)
    expect((await log.persistence.inspect('s')).events).toEqual(closed)
    expect((await log.persistence.readFrom('s', 4)).events).toEqual(events.slice(4))
    expect((await log.persistence.readFrom('s', 99)).events).toEqual([])
    expect(fingerprint(log.root)).toEqual(before)
    expect((await log.persistence.load('s')).events).toEqual(closed)
    expect(await storedEvents(log.root, 's')).toEqual(closed)
  })

  test('a prepared session is reserved, and its marker is stored only once it is live', async () => {
    const { log, closed } = await crashedStore()
    const prepared = await log.persistence.prepare('s')
    expect(prepared.session.recovery.closers).toEqual(closed.slice(13))
    await expect(log.sessions.resume('s')).rejects.toThrow(SessionLockedError)
    prepared[Symbol.dispose]()
    expect((await log.persistence.load('s')).events).toEqual(closed)

    const again = await log.persistence.prepare('s')
    log.sessions.enter(again.session)
    log.sessions.announce(again.session)
    again[Symbol.dispose]()
    await expect(log.persistence.prepare('s')).rejects.toThrow(SessionLockedError)
    expect((await log.persistence.load('s')).events.at(-1).type).toBe('session/end-seed')
  })

  test('a live session is never closed for it', async () => {
    const { sessions, persistence } = await openStore()
    const session = addUnfinishedTurn(sessions.create('s'))
    expect((await persistence.inspect('s')).events).toBe(session.events)
    await expect(persistence.load('s')).rejects.toThrow('in the middle of a turn')
  })

  test('an absent id is a typed error, and an abort is honoured', async () => {
    const { sessions, persistence } = await openStore()
    const calls = [
      sessions.resume('x'),
      persistence.load('x'),
      persistence.inspect('x'),
      persistence.readFrom('x', 0),
      persistence.append('x', turns(1)[0]),
    ]
    for (const { reason } of await Promise.allSettled(calls)) expect(reason).toBeInstanceOf(SessionNotFoundError)
    expect(await persistence.readRaw('x')).toBeUndefined()
    await expect(persistence.inspect('x', AbortSignal.abort('stop'))).rejects.toBe('stop')
  })
})

test('older record shapes are read as today’s, in a fork too', async () => {
  const content = [{ type: 'text', text: 'x' }]
  const at = { turn: 1, step: 1 }
  const result = { ...at, callId: 'c', content, isError: false }
  const older = [
    { type: 'turn/start', data: { turn: 1, trigger: { kind: 'message' } } },
    { type: 'user/message', data: { content, source: { kind: 'user' } }, surfaceOp: 'append' },
    { type: 'steering/message', data: { turn: 1, content, source: { kind: 'user' } }, surfaceOp: 'append' },
    {
      type: 'assistant/message',
      data: { ...at, content, provenance: { provider: 'p', model: 'm' } },
      surfaceOp: 'append',
      sourceEventSeqs: [[0, 2]],
    },
    { type: 'tool/result', data: result, surfaceOp: 'append' },
    {
      type: 'tool/result',
      data: { ...result, content: [] },
      surfaceOp: { op: 'replace', start: 4, end: 4 },
      sourceEventSeqs: [4],
    },
    { type: 'turn/end', data: { turn: 1, reason: { kind: 'disposed' } } },
    { type: 'turn/end', data: { turn: 2, reason: { kind: 'error', step: 1, message: 'bad' } } },
  ].map((event, seq) => ({ ...event, seq, time: 0 }))
  const log = await openStore(scratch(), { compression: 'none' })
  putFile(logPath(log.root, 's', 'none'), plainLog('s', older))
  const session = await log.sessions.resume('s')
  expect(session.deriveMessages().map(({ id }) => id)).toEqual([1, 2, 3, 4].map((seq) => `legacy-message:s:${seq}`))
  expect(session.events).toMatchObject([
    { data: { turn: 1 } },
    { data: { role: 'user' } },
    { type: 'user/message' },
    { sourceEventSeqs: [0, 1, 2], data: { message: { source: { kind: 'model', provider: 'p' } } } },
    { data: { message: { source: { kind: 'tool', callId: 'c' } } } },
    { data: { message: { id: 'legacy-message:s:4' } } },
    { data: { reason: { kind: 'aborted', reason: { kind: 'disposed' } } } },
    { data: { reason: { kind: 'error', error: { message: 'bad', code: 'UNKNOWN' } } } },
    { type: 'session/end-seed' },
  ])
  log.sessions.fork(session, undefined, 'c')
  await log.close()
  expect(await storedEvents(log.root, 'c')).toEqual(session.events)
})
