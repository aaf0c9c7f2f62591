import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { migrate, removeTenant, sessionTools } from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn } from '../support/events.js'
import { PASSWORD, schemaOf, sql } from '../support/postgres.js'
import { releasedStore } from '../support/released-stores.js'
import { openStore } from '../support/stores.js'

/** With the grants that docs/many-users.md lists. */
async function asRole(location, privileges) {
  const [role, schema] = [`role_${randomBytes(6).toString('hex')}`, schemaOf(location)]
  await sql(
    location,
    `CREATE ROLE ${role} LOGIN PASSWORD '${PASSWORD}'; GRANT USAGE ON SCHEMA ${schema} TO ${role};
    GRANT ${privileges} ON ALL TABLES IN SCHEMA ${schema} TO ${role}`,
  )
  return openStore(location.replace('//turnlog:', `//${role}:`))
}

const asReplica = (location) =>
  openStore(`${location}&options=${encodeURIComponent('-c default_transaction_read_only=on')}`)

onBackends(
  (newStore) => {
    test('a worker does everything, and a reader searches what is indexed and says when that is behind', async () => {
      const location = newStore()
      const owner = await openStore(location)
      await migrate(owner)
      const worker = (await asRole(location, 'SELECT, INSERT, UPDATE, DELETE')).tenant('a')
      const readers = [await asRole(location, 'SELECT'), await asReplica(location)].map((log) => log.tenant('a'))
      const say = async (word) => worker.sessions.release(addTurn(await worker.sessions.acquire('s'), word))
      async function expectFound(query, count, isBehind) {
        for (const reader of readers)
          for (const page of [
            await reader.query.searchSessions({ query }),
            await reader.query.searchEvents({ sessionId: 's', query }),
          ])
            expect([page.items.length, page.isBehind]).toEqual([count, isBehind])
      }
      await say('zebra')
      await worker.labels.set('s', { pinned: 'yes' })
      await expectFound('zebra', 0, true)
      await worker.query.updateIndex()
      await expectFound('zebra', 1, undefined)
      await say('okapi')
      await expectFound('zebra', 1, true)
      for (const reader of readers) {
        expect(await sessionTools(reader.query)[0].execute({ query: 'okapi' })).toContain('could not be searched yet')
        await expect(reader.query.updateIndex()).rejects.toThrow('may only read')
        expect((await reader.query.pageSessions({ labels: { pinned: 'yes' } })).items).toHaveLength(1)
        expect((await crashSafe(reader, 's').load({ limit: 3 })).messages).toHaveLength(3)
      }
      await worker.blobs.put('s', Buffer.from('a file'))
      expect(await removeTenant(worker, 'a')).toEqual({ removed: ['s'], subagents: [], forks: [], problems: [] })
    })

    test('a reader pages sessions of layout 1 that have no summary yet, as a writer then does', async () => {
      const { location } = await releasedStore('47352ae', 'postgres', newStore)
      const owner = await openStore(location)
      await owner.persistence.list()
      const { query } = await asRole(location, 'SELECT')
      const first = await query.pageSessions({ limit: 3 })
      const rest = await query.pageSessions({ cursor: first.nextCursor })
      expect([...first.items, ...rest.items]).toEqual((await owner.query.pageSessions()).items)
    })
  },
  ['postgres'],
)
