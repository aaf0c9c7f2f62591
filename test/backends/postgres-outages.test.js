import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import pg from 'pg'
import { describe, expect, onTestFinished, test } from 'vitest'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { inNewSchema, urls } from '../support/backends.js'
import { addTurn, CONFIG } from '../support/events.js'
import { unreliableLink } from '../support/link.js'
import { sql } from '../support/postgres.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { openStore, storedEvents } from '../support/stores.js'

async function newDatabase(options = '') {
  const name = `test_${randomBytes(6).toString('hex')}`
  await sql(urls.postgres, `CREATE DATABASE ${name} TEMPLATE template0 ${options}`)
  return { name, location: urls.postgres.replace(/postgres$/, name) }
}

describe.skipIf(!urls.postgres)('postgres', () => {
  test.each(['its own pool', 'the user’s pool'])(
    'a write on %s gets past any number of silent connections',
    async (kind) => {
      const location = inNewSchema(urls.postgres)
      const link = await unreliableLink(location)
      const pool = new pg.Pool({ connectionString: link.location }).on('error', () => {})
      const options = { queryTimeoutMs: 300, schema: location.split('schema=')[1] }
      const log = await openStore(kind === 'its own pool' ? link.location : pool, options)
      const session = addTurn(log.sessions.create('s'))
      await log.sessions.flush(session)
      await Promise.all(Array.from({ length: 8 }, () => log.persistence.list()))
      await Promise.all(Array.from({ length: 9 }, () => pool.query('SELECT')))
      link.silence()
      await log.sessions.release(addTurn(session))
      expect(await storedEvents(location, 's')).toEqual(session.events)
    },
  )

  test('leases are still renewed after a connection has gone silent', async () => {
    const location = inNewSchema(urls.postgres)
    const link = await unreliableLink(location)
    const log = await openStore(link.location, { leaseMs: 1500, queryTimeoutMs: 60_000 })
    await log.sessions.flush(addTurn(await log.sessions.acquire('s')))
    await sleep(100)
    link.silence()
    const leaseEnd = async () =>
      (await sql(urls.postgres, `SELECT lease_ends FROM ${location.split('schema=')[1]}.sessions`)).rows[0].lease_ends
    const before = await leaseEnd()
    await expect.poll(async () => (await leaseEnd()) - before, { timeout: 30_000 }).toBeGreaterThan(2000)
    await log.close()
  })

  test('no call outlasts its signal, however long the deadline is', async () => {
    const link = await unreliableLink(inNewSchema(urls.postgres))
    const signal = () => AbortSignal.timeout(50)
    const silenceAndAbort = (aborter) => (link.silence(), aborter.abort(new Error('gave up')), [says('late')])
    const calls = {
      acquire: ({ sessions }) => sessions.acquire('t', { signal: signal() }),
      list: ({ persistence }) => persistence.list(signal()),
      readFrom: ({ persistence }) => persistence.readFrom('other', 0, signal()),
      follow: ({ sessions }) => sessions.follow('other', { signal: signal() }).next(),
      search: ({ query }) => query.searchSessions({ query: 'x' }, { signal: signal() }),
      title: ({ query }) => query.readTitle('other', signal()),
      run: (log, session) =>
        log.recorder(session).run({ prompt: 'x', config: CONFIG, model: () => 'ok', signal: signal() }),
    }
    for (const [name, call] of Object.entries(calls)) {
      const log = await openStore(link.location, { queryTimeoutMs: 3_600_000, reconnectMs: 0 })
      const session = await log.sessions.acquire(name)
      link.silence()
      const error = await call(log, session).catch((thrown) => thrown)
      expect((error.cause ?? error).name, name).toBe('TimeoutError')
      link.cut()
    }
    const log = await openStore(link.location, { queryTimeoutMs: 3_600_000, reconnectMs: 0 })
    const aborter = new AbortController()
    const model = scriptedModel(() => silenceAndAbort(aborter))
    const asking = crashSafe(log, 'chat').generateText({ model, prompt: 'x', abortSignal: aborter.signal })
    await expect(asking).rejects.toThrow('gave up')
    link.cut()
  })

  test('a statement that never ends is given up, with the option that bounds it', async () => {
    const log = await openStore(inNewSchema(urls.postgres), { queryTimeoutMs: 200 })
    await log.sessions.release(addTurn(log.sessions.create('s')))
    const blocker = new pg.Client(urls.postgres)
    await blocker.connect()
    onTestFinished(() => blocker.end())
    await blocker.query(`BEGIN; LOCK ${log.root.split('schema=')[1]}.sessions`)
    await expect(log.persistence.list()).rejects.toMatchObject({
      name: 'SessionStorageError',
      code: 'ETIMEDOUT',
      message: expect.stringContaining('queryTimeoutMs'),
    })
  })

  test('a server that is read-only for a moment is waited for, and reading it does not wait', async () => {
    const { name, location } = await newDatabase()
    const setReadOnly = (value) =>
      sql(urls.postgres, `ALTER DATABASE ${name} SET default_transaction_read_only = ${value}`)
    const link = await unreliableLink(location)
    const log = await openStore(link.location, { reconnectMs: 3_600_000 })
    const session = addTurn(log.sessions.create('s'), 'first')
    await log.sessions.flush(session)
    await setReadOnly('on')
    link.cut()
    let isStored = false
    const flushed = log.sessions.flush(addTurn(session)).then(() => (isStored = true))
    const reader = await openStore(location, { reconnectMs: 3_600_000 })
    reader.projections.register({ key: 'new', stateVersion: 1, init: () => 0, apply: (count) => count + 1 })
    expect([(await reader.projections.coldSnapshot('s')).values.title, isStored]).toEqual(['first', false])
    await setReadOnly('off')
    await flushed
    expect(await storedEvents(location, 's')).toEqual(session.events)
  })

  test('a database that is not UTF-8 is refused before anything is made in it', async () => {
    const { location } = await newDatabase(`ENCODING 'LATIN1'`)
    const log = await openStore(location)
    for (const call of [() => log.persistence.list(), () => log.sessions.acquire('s')])
      await expect(call()).rejects.toThrow(/encoding is LATIN1.*UTF8/)
    expect((await sql(location, `SELECT FROM pg_namespace WHERE nspname = 'turnlog'`)).rows).toEqual([])
  })
})
