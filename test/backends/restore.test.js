import { expect, test } from 'vitest'
import { SessionOwnershipLostError } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { backUp } from '../support/backup.js'
import { addTurn } from '../support/events.js'
import { inStore, openStore, storedEvents } from '../support/stores.js'

const say = (location, id, prompt) =>
  inStore(location, async ({ sessions }) => void addTurn(await sessions.acquire(id), prompt))
const found = (location, query) =>
  inStore(location, async (log) => (await log.query.searchSessions({ query })).items.length)

onBackends(
  (newStore) => {
    test('a restored log that grows to its old length has a new revision, and search follows it', async () => {
      const location = newStore()
      const revision = () =>
        inStore(location, async ({ persistence }) => (await persistence.listSnapshots())[0].revision)
      await say(location, 's', 'first')
      const restore = backUp(location)
      await say(location, 's', 'apple')
      const lost = await revision()
      expect(await found(location, 'apple')).toBe(1)
      await restore()
      await say(location, 's', 'melon')
      expect(await revision()).not.toBe(lost)
      expect([await found(location, 'apple'), await found(location, 'melon')]).toEqual([0, 1])

      await restore()
      for (const prompt of ['grape', 'lemon']) await say(location, 's', prompt)
      expect(await Promise.all(['melon', 'grape', 'lemon'].map((word) => found(location, word)))).toEqual([0, 1, 1])
    })

    test('a writer from before a restore cannot write into anyone’s log', async () => {
      const location = newStore()
      await say(location, 'first', 'hello')
      const restore = backUp(location)
      const log = await openStore(location)
      const alice = addTurn(await log.sessions.acquire('alice'), 'from alice')
      await log.sessions.flush(alice)
      await restore()
      const other = await openStore(location)
      const bob = addTurn(await other.sessions.acquire('bob'), 'from bob')
      await other.sessions.flush(bob)
      await expect(log.sessions.flush(addTurn(alice, 'secret'))).rejects.toThrow(SessionOwnershipLostError)
      await other.sessions.release(addTurn(bob))
      expect(await storedEvents(location, 'bob')).toEqual(bob.events)
    })
  },
  ['files', 'sqlite', 'postgres'],
)
