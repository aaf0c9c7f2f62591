import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { Database } from '../../src/backends/sqlite/driver.ts'
import {
  open,
  SessionFormatUnsupportedError,
  SessionLockedError,
  SessionOwnershipLostError,
  SessionPersistenceCorruptionError,
} from '../../src/index.ts'
import { addConversation, addTurn, closeStep, openStep, stream } from '../support/events.js'
import { openStore, putFile, scratch, storedEvents } from '../support/stores.js'

async function database(options) {
  const path = join(scratch(), 'new', 'sessions.db')
  return { path, log: await openStore(`sqlite:${path}`, options) }
}

function withSql(path, use) {
  const connection = new Database(path)
  try {
    return use(connection)
  } finally {
    connection.close()
  }
}

test('once the store is closed, a copy of its file alone holds every event', async () => {
  const { path, log } = await database()
  const { events } = addTurn(log.sessions.create('s'))
  await log.close()
  const copy = join(scratch(), 'copy.db')
  copyFileSync(path, copy)
  expect(await storedEvents(`sqlite:${copy}`, 's')).toEqual(events)
})

test('the file appears with the first event, in WAL mode and for its owner alone', async () => {
  const { path, log } = await database()
  expect([
    await log.persistence.list(),
    (await log.query.searchSessions({ query: 'x' })).items,
    existsSync(join(path, '..')),
  ]).toEqual([[], [], false])
  await log.sessions.flush(addTurn(log.sessions.create('s')))
  await log.query.updateIndex()
  const names = readdirSync(join(path, '..'))
  expect(names).toContain('sessions.db-wal')
  expect(names.filter((name) => statSync(join(path, '..', name)).mode & 0o077)).toEqual([])
})

test('the events view has one row for each event', async () => {
  const { path, log } = await database()
  const session = log.sessions.create('s')
  await addConversation(log, session, { turns: 2, maxSteps: 3, compactEvery: 1 })
  const at = openStep(session)
  stream(session, at, ['\0', '\ud83d', '"1"', '2'])
  for (const argumentsDelta of ['{', '', '}'])
    session.append('assistant/chunk', { ...at, chunk: { type: 'tool-call-delta', index: 1, id: 'c', argumentsDelta } })
  closeStep(session, at)
  session.append('x/y', null, { ignorable: true })
  await log.close()
  const rows = withSql(path, (sql) => sql.all(`SELECT * FROM events WHERE session_id = 's' ORDER BY seq`))
  const parse = (json) => (json === null ? undefined : JSON.parse(json))
  const events = rows.map(({ seq, type, time, data, source_event_seqs, surface_op, ignorable }) => ({
    seq,
    type,
    time,
    data: parse(data),
    sourceEventSeqs: parse(source_event_seqs),
    surfaceOp: parse(surface_op),
    ignorable: ignorable ? true : undefined,
  }))
  expect(events).toEqual(session.events)
})

test.each([
  ['foreign', (path) => withSql(path, (sql) => sql.exec('CREATE TABLE things (x)')), 'another program'],
  [
    'newer',
    (path) => withSql(path, (sql) => sql.exec('PRAGMA application_id = 0x544c4f47; PRAGMA user_version = 99')),
    'layout 99',
  ],
  ['not SQLite', (path) => putFile(path, 'some text '.repeat(50)), 'not a SQLite database'],
])('a %s database is refused untouched', async (_, make, reason) => {
  const folder = scratch()
  const path = join(folder, 'x.db')
  make(path)
  const before = readFileSync(path)
  await expect(open(`sqlite:${path}`)).rejects.toThrow(reason)
  await expect(open(`sqlite:${path}`)).rejects.toThrow(SessionFormatUnsupportedError)
  expect([readFileSync(path).equals(before), readdirSync(folder)]).toEqual([true, ['x.db']])
})

test('a flush waits for another’s transaction without blocking, and can be tried again if that takes too long', async () => {
  const { path, log } = await database({ busyTimeoutMs: 300 })
  const session = addTurn(log.sessions.create('s'))
  await log.sessions.flush(session)
  const other = new Database(path)
  other.exec('BEGIN IMMEDIATE')
  await expect(log.sessions.flush(addTurn(session))).rejects.toMatchObject({ name: 'SessionStorageError' })
  await Promise.all([log.sessions.flush(session), sleep(5).then(() => other.close())])
  expect(await storedEvents(log.root, 's')).toEqual(session.events)
})

test('another path to the file leads to the same locks, and a deleted file ends its writers', async () => {
  const { path, log } = await database()
  const session = addTurn(log.sessions.create('s'))
  await log.sessions.flush(session)
  symlinkSync(path, `${path}.link`)
  await expect((await openStore(`sqlite:${path}.link`)).sessions.resume('s')).rejects.toThrow(SessionLockedError)
  rmSync(path)
  await expect(log.sessions.flush(addTurn(session))).rejects.toThrow(SessionOwnershipLostError)
})

test('damaged rows are corruption of that session alone', async () => {
  const { path, log } = await database()
  for (const id of ['bad', 'gap', 'good']) {
    const session = log.sessions.create(id)
    for (let turn = 0; turn < 2; turn++) await log.sessions.flush(addTurn(session))
  }
  await log.close()
  withSql(path, (sql) =>
    sql.exec(
      `UPDATE batches SET records = '[{' WHERE position >> 32 = 1; DELETE FROM batches WHERE position = (2 << 32) + 9`,
    ),
  )
  for (const id of ['bad', 'gap'])
    await expect(storedEvents(log.root, id)).rejects.toThrow(SessionPersistenceCorruptionError)
  expect(await storedEvents(log.root, 'good')).toHaveLength(18)
})

test.each(['sqlite::memory:', 'sqlite:FILE'])(
  '%s: a long session still gives its events after the store is closed',
  async (location) => {
    const log = await openStore(location.replace('FILE', `${scratch()}/s.db`))
    const session = log.sessions.create('s')
    const events = await addConversation(log, session, { turns: 3 })
    await log.sessions.release(session)
    const again = await log.sessions.resume('s')
    expect((await log.query.searchSessions({ query: 'command' })).items).toHaveLength(1)
    await log.close()
    expect(again.events.slice(0, -1)).toEqual(events)
  },
)
