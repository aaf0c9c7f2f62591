import { expect, test } from 'vitest'
import { open } from '../../src/index.ts'
import { addTurn, addUnfinishedTurn, turns, userMessage } from '../support/events.js'
import { plainLog } from '../support/files.js'
import { logPath, openStore, putFile, scratch } from '../support/stores.js'

const idsOf = (records) => records.map(({ header }) => header.id)
const replace = (session, text, start, end, sourceEventSeqs) =>
  session.append('user/message', userMessage(text), { surfaceOp: { op: 'replace', start, end }, sourceEventSeqs })

/** `root` is stored, with two replacements. `kid` is its live fork. `crashed` and `bad` are stored. */
async function corpus() {
  const first = await openStore()
  const root = addTurn(first.sessions.create('root', { meta: { cwd: '/a', createdAt: 1 } }), 'Deploy  the\nApp (v2)')
  replace(root, 'summary', 2, 6, [2, 6])
  replace(root, 'shorter', 9, 9, [9])
  addUnfinishedTurn(first.sessions.create('crashed', { meta: { createdAt: 2, parentSession: 'gone' } }))
  await first.close()
  putFile(logPath(first.root, 'bad', 'none'), `${plainLog('bad', turns(1)[0])}oops\n`)
  putFile(logPath(first.root, 'headless'), 'junk')
  const log = await openStore(first.root, { writeBatchMaxDelayMs: 60_000 })
  const { events: seed } = await log.persistence.readFrom('root', 0)
  log.sessions.create('kid', { seed, meta: { cwd: '/a', parentSession: 'root', seedLength: seed.length } })
  return log
}

test('sessions are listed newest first, live or stored, with the unlisted beside them', async () => {
  const { query } = await corpus()
  const records = await query.listSessions()
  expect(records.map(({ header, live, persisted }) => [header.id, live, persisted])).toEqual([
    ['kid', true, false],
    ['bad', false, true],
    ['crashed', false, true],
    ['root', false, true],
  ])
  expect(records.problems).toMatchObject([{ sessionId: 'headless', kind: 'damaged' }])
  const filtered = async (...filters) => idsOf(await query.filterSessions(filters))
  expect(await filtered({ kind: 'cwd', values: ['/a'] }, { kind: 'parent', values: [null] })).toEqual(['root'])
  expect(await filtered({ kind: 'availability', values: ['live'] })).toEqual(['kid'])
  expect(await filtered({ kind: 'created-at', from: 1, to: 2 })).toEqual(['crashed', 'root'])
  expect(await filtered({ kind: 'id', values: [] })).toEqual([])
  expect((await query.summarizeSessions()).map(({ state }) => state)).toEqual(['running', 'damaged', 'crashed', 'idle'])
})

test.each(['root', 'kid'])('the events of %s are read, filtered and traced', async (sessionId) => {
  const { query } = await corpus()
  expect((await query.readSurface(sessionId)).events.map(({ seq }) => seq)).toEqual([10])
  expect((await query.listEvents(sessionId)).slice(5, 11).map(({ surface }) => surface)).toEqual([
    'log-only',
    'shadowed',
    'log-only',
    'log-only',
    'shadowed',
    'current',
  ])
  const found = async (...filters) => (await query.filterEvents(sessionId, filters)).map(({ seq }) => seq)
  expect(await found({ kind: 'text', text: 'THE app (v' })).toEqual([2])
  expect(
    await found({ kind: 'surface', values: ['shadowed'] }, { kind: 'seq', from: 3 }, { kind: 'seq', to: 9 }),
  ).toEqual([6, 9])
  expect(await query.readEvent({ sessionId, seq: 1, before: 5, after: 3 })).toMatchObject({
    target: { seq: 1 },
    startSeq: 0,
    endSeq: 4,
    events: { length: 5 },
  })
  expect(await query.traceEvent({ sessionId, seq: 6 })).toMatchObject({
    replacedBy: 9,
    replacementChain: [9, 10],
    replacedEventSeqs: [],
    sourceEventSeqs: [3, 4, 5],
    derivedEventSeqs: [9],
  })
  const { events } = await query.readSession(sessionId)
  events[2].data.content.length = 0
  expect((await query.readSession(sessionId)).events[2].data.content).toHaveLength(1)
})

test('a crashed session shows its closers, and titles and lineage are read across the store', async () => {
  const { query } = await corpus()
  expect((await query.filterEvents('crashed', [])).at(-1)).toMatchObject({ type: 'turn/end', text: 'interrupted' })
  expect(await query.readTitleSnapshots(['root', 'bad', 'root', 'crashed'])).toMatchObject([
    { sessionId: 'root', status: 'fulfilled', value: { title: { title: 'Deploy the App (v2)' } } },
    { status: 'rejected', reason: { code: 'SESSION_QUERY_CORRUPT_SESSION' } },
    { status: 'fulfilled' },
  ])
  expect(await query.traceSession('kid')).toMatchObject({
    complete: true,
    root: { header: { id: 'root' } },
    ancestors: { length: 1 },
  })
  expect((await query.traceSession('root')).descendants).toMatchObject([
    { session: { header: { id: 'kid' } }, descendants: [] },
  ])
  expect(await query.traceSession('crashed')).toMatchObject({ complete: false, unresolvedParentId: 'gone' })
})

test('each failure has its code', async () => {
  const { root, sessions, query, close } = await corpus()
  putFile(logPath(root, 'loop', 'none'), plainLog('loop', [], { parentSession: 'loop' }))
  putFile(logPath(root, 'later', 'none'), plainLog('later', [], { version: 7 }))
  const misplaced = {
    type: 'user/message',
    seq: 0,
    time: 0,
    data: userMessage('x'),
    surfaceOp: { op: 'replace', start: 5, end: 5 },
  }
  putFile(logPath(root, 'surface', 'none'), plainLog('surface', [misplaced]))
  const search = (more, call) => query.searchSessions({ query: 'hi', limit: 1, ...more }, call)
  const failures = {
    SESSION_NOT_FOUND: () => query.traceSession('absent'),
    EVENT_NOT_FOUND: () => query.readEvent({ sessionId: 'root', seq: 11 }),
    INVALID_CONFIG: () => open(root, { defaultLimit: 200 }),
    INVALID_FILTER: () => query.filterSessions([{ kind: 'created-at', from: Number.NaN }]),
    INVALID_LIMIT: () => search({ limit: 101 }),
    INVALID_WINDOW: () => query.readEvent({ sessionId: 'root', seq: 0, after: 51 }),
    INVALID_QUERY: () => search({ query: ' ' }),
    INVALID_CURSOR: async () => search({ query: 'there', cursor: (await search()).nextCursor }),
    STALE_CURSOR: async () => {
      const write = (createdAt) =>
        putFile(logPath(root, 'twice', 'none'), plainLog('twice', turns(2).flat(), { createdAt }))
      const page = (cursor) => query.searchEvents({ sessionId: 'twice', query: 'hi', limit: 1, cursor })
      const { nextCursor } = await page(void write(1))
      write(22)
      return page(nextCursor)
    },
    INVALID_LINEAGE: () => query.traceSession('loop'),
    INVALID_SURFACE: () => query.readSurface('surface'),
    CORRUPT_SESSION: () => query.readSession('bad'),
    PERSISTENCE_FAILED: () => query.readSession('later'),
    SOURCE_CONFLICT: () => query.readSession(sessions.create('crashed').id),
    SEARCH_DISABLED: async () => (await openStore(scratch(), { openAt: 'never' })).query.searchSessions({ query: 'x' }),
    ABORTED: () => search({}, { signal: AbortSignal.abort() }),
    INDEX_FAILED: () => close().then(() => search()),
  }
  await expect(query.readEvent({ sessionId: 'root', seq: 0 }, AbortSignal.abort('why'))).rejects.toBe('why')
  for (const [code, fail] of Object.entries(failures)) {
    await expect(fail(), code).rejects.toMatchObject({ name: 'SessionQueryError', code: `SESSION_QUERY_${code}` })
  }
})
