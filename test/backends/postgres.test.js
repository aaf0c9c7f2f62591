import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import pg from 'pg'
import { describe, expect, test } from 'vitest'
import { open, SessionOwnershipLostError, SessionStateError } from '../../src/index.ts'
import { inNewSchema, onBackends, urls } from '../support/backends.js'
import { addConversation, addTurn, CONFIG } from '../support/events.js'
import { unreliableLink } from '../support/link.js'
import { PASSWORD, sql } from '../support/postgres.js'
import { pathOf, runNode, start, turnlog } from '../support/processes.js'
import { openStore, storedEvents } from '../support/stores.js'

const schemaOf = (location) => location.split('schema=')[1]

onBackends(
  (newStore) => {
    test('many processes may start on an empty schema at once, and a newer one is refused', async () => {
      const location = newStore()
      await Promise.all(
        ['/a', '/b', '/c', '/d', '/e', '/f'].map((cwd) => start('add-turns', location, 'chat', cwd, '2').ended()),
      )
      expect((await storedEvents(location, 'chat')).filter(({ type }) => type === 'turn/end')).toHaveLength(12)
      await sql(urls.postgres, `INSERT INTO ${schemaOf(location)}.turnlog_migrations VALUES (99)`)
      await expect(storedEvents(location, 'chat')).rejects.toMatchObject({ name: 'SessionFormatUnsupportedError' })
    })

    test('a commit whose answer was lost is stored once, whether the backend or the caller tries again', async () => {
      const location = newStore()
      const link = await unreliableLink(location)
      for (const [id, reconnectMs] of [
        ['patient', 10_000],
        ['impatient', 0],
      ]) {
        const { sessions } = await openStore(link.location, { reconnectMs })
        const session = sessions.create(id)
        for (let turn = 0; turn < 2; turn++) {
          link.losesAnswers = 1
          const flushed = sessions.flush(addTurn(session))
          await (reconnectMs ? flushed : expect(flushed).rejects.toMatchObject({ name: 'SessionStorageError' }))
          expect([link.losesAnswers, await storedEvents(location, id)]).toEqual([0, session.events])
          await sessions.flush(addTurn(session))
        }
        expect(await storedEvents(location, id)).toEqual(session.events)
      }
    })

    test('a follower survives a lost connection', async () => {
      const writer = await openStore(newStore())
      const link = await unreliableLink(writer.root)
      const session = addTurn(writer.sessions.create('s'))
      await writer.sessions.flush(session)
      const seen = []
      for await (const event of (await openStore(link.location, { reconnectMs: 0 })).sessions.follow('s')) {
        if (seen.push(event) === 27) break
        if (event.type !== 'turn/end') continue
        setTimeout(link.cut, 10)
        setTimeout(() => writer.sessions.flush(addTurn(session)), 60)
      }
      expect(seen).toEqual(session.events)
    })

    test('a lease is renewed while its owner lives, and an owner that lost it can neither write nor pass a flush', async () => {
      const [first, second] = await Promise.all(
        Array(2)
          .fill(newStore())
          .map((location) => openStore(location, { leaseMs: 1500 })),
      )
      const [writing, waiting] = ['writing', 'waiting'].map((id) => addTurn(first.sessions.create(id)))
      await Promise.all([writing, waiting].map((session) => first.sessions.flush(session)))
      await sleep(2000)
      await expect(second.sessions.resume('writing')).rejects.toMatchObject({ name: 'SessionLockedError' })

      await sql(
        urls.postgres,
        `UPDATE ${schemaOf(first.root)}.sessions SET lease_ends = '-infinity', fence = fence + 100`,
      )
      const successor = addTurn(await second.sessions.resume('writing'), 'successor')
      await expect(first.sessions.flush(addTurn(writing))).rejects.toThrow(SessionOwnershipLostError)
      await sleep(800)
      await expect(first.sessions.flush(waiting)).rejects.toThrow(SessionOwnershipLostError)
      await expect(first.close()).rejects.toThrow(SessionOwnershipLostError)
      await second.sessions.flush(successor)
      expect(await storedEvents(first.root, 'writing')).toEqual(successor.events)
    })

    test('a script that forgets close() stores its events, ends, and leaves the session free', async () => {
      const log = await openStore(newStore())
      expect(runNode([pathOf('test/programs/forget-close.js'), log.root])).toMatchObject({ status: 0, stderr: '' })
      expect((await log.sessions.resume('forgotten')).recovery.closers).toHaveLength(1)
    })
  },
  ['postgres', 'pgbouncer'],
)

describe.skipIf(!urls.postgres)('postgres', () => {
  test('with history: false, the user’s own pool is asked for no batch, and a turn can still be recorded', async () => {
    const location = inNewSchema(urls.postgres)
    const first = await openStore(location)
    const original = first.sessions.create('s')
    const events = await addConversation(first, original, { turns: 4, compactEvery: 3 })
    await first.close()

    const pool = new pg.Pool({ connectionString: urls.postgres })
    const asked = []
    pool.on('connect', (client) => {
      const query = client.query.bind(client)
      client.query = (text, values) => (asked.push(text), query(text, values))
    })
    const log = await open(pool, { schema: schemaOf(location) })
    const session = await log.sessions.resume('s', { history: false })
    expect(session.deriveMessages()).toEqual(original.deriveMessages())
    await log.recorder(session).run({ prompt: 'more', config: CONFIG, model: () => 'ok' })
    expect(asked.filter((text) => text.includes('append_batch'))).toHaveLength(2)
    expect(asked.filter((text) => text.includes('body'))).toEqual([])
    expect(() => session.events).toThrow(SessionStateError)
    const fork = log.sessions.fork(session)
    await log.close()
    expect((await storedEvents(location, fork.id)).slice(0, events.length)).toEqual(events)
    await pool.end()
  })

  test('no password appears in an error or in output', async () => {
    const wrong = urls.postgres.replace(PASSWORD, 'wrong-secret')
    for (const location of [
      wrong,
      wrong.replace('wrong', '12/wrong'),
      wrong.replace(/:\d+\//, ':port/'),
      `${wrong.replace(':wrong-secret', '')}?password=wrong-secret`,
    ]) {
      const error = await open(location)
        .then((log) => log.persistence.list().finally(log.close))
        .catch((thrown) => thrown)
      const { status, stderr } = turnlog('ls', '--store', location)
      expect([error instanceof Error, status]).toEqual([true, 1])
      expect(inspect(error, { depth: 9 }) + stderr + turnlog('ls', `--stor=${location}`).stderr).not.toContain('secret')
    }
    const { stdout, stderr } = turnlog('demo', '--store', inNewSchema(urls.postgres))
    expect([stdout.includes('postgres://turnlog@'), (stdout + stderr).includes(PASSWORD)]).toEqual([true, false])
  })
})
