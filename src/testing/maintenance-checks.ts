import { deepStrictEqual as same, notStrictEqual as differ, rejects } from 'node:assert'
import type { SessionEvent } from '../events/event.ts'
import { removeSessions } from '../maintenance/remove.ts'
import { moveSession, vacuum } from '../maintenance/rewrite.ts'
import type { Turnlog } from '../open.ts'
import { type Checks, named, storedIn } from './check.ts'
import { addTurn, noise } from './samples.ts'

const found = async ({ query }: Turnlog, word: string): Promise<string[]> =>
  (await query.searchSessions({ query: word })).items.map(({ header }) => header.id)

/** Replacing and removing, which every backend provides. */
export const MAINTENANCE_CHECKS: Checks = {
  async 'a replaced log has the new header and a new revision, and goes on'(first, second) {
    const session = first.sessions.create('s', { meta: { cwd: '/old' } })
    for (let turn = 0; turn < 4; turn++) await first.sessions.flush(addTurn(session, `word ${noise(20_000)}`))
    const { events } = session
    await rejects(moveSession(second, 's', '/new'), named('SessionLockedError'))
    await first.sessions.release(session)
    same(await found(first, 'word'), ['s'])
    const [before] = await first.persistence.listSnapshots()
    await moveSession(second, 's', '/new')
    const [after] = await first.persistence.listSnapshots()
    same(after?.header, { ...before?.header, cwd: '/new' })
    differ(after?.revision, before?.revision)
    same((await vacuum(second)).problems, [])
    same(await storedIn(first, 's'), events)
    await first.sessions.release(addTurn(await first.sessions.resume('s'), 'later'))
    same((await storedIn(second, 's')).slice(0, events.length), events)
    same([await found(second, 'word'), await found(second, 'later')], [['s'], ['s']])
  },

  async 'a replacement that fails leaves the old log'(first, second) {
    const session = addTurn(first.sessions.create('s'))
    await first.sessions.release(session)
    function* failing(): Generator<SessionEvent> {
      yield* session.events.slice(0, 2)
      throw new Error('the source failed')
    }
    const replacement = { header: session.header, records: failing() }
    await rejects(first.sessions.core.pool.withLock('s', {}, (lock) => lock.replace(replacement)))
    same(await storedIn(second, 's'), session.events)
  },

  async 'a removed session is gone everywhere, and its id can be used again'(first, second) {
    const session = addTurn(first.sessions.create('s'), `secret ${noise(60_000)}`)
    await first.sessions.flush(session)
    same((await removeSessions(second, ['s'])).removed, [])
    await first.sessions.release(session)
    same([await found(first, 'secret'), (await first.query.readTitle('s'))?.title.slice(0, 6)], [['s'], 'secret'])
    same(await removeSessions(second, ['s']), { removed: ['s'], subagents: [], forks: [], problems: [] })
    same([await first.persistence.list(), await found(first, 'secret')], [[], []])
    await rejects(first.sessions.resume('s'), named('SessionNotFoundError'))
    same((await removeSessions(second, ['s'])).problems.length, 1)

    const again = await first.sessions.acquire('s', { meta: { createdAt: session.header.createdAt } })
    same(again.seq, 0)
    await first.sessions.release(addTurn(again, 'fresh'))
    same([await found(second, 'secret'), (await second.query.readTitle('s'))?.title], [[], 'fresh'])
  },

  async 'a fork is stored whatever then happens to its parent'(first, second) {
    const changes = [() => moveSession(second, 'p', '/new'), () => vacuum(second), () => removeSessions(second, ['p'])]
    const parent = first.sessions.create('p')
    for (let turn = 0; turn < 4; turn++) await first.sessions.flush(addTurn(parent, noise(40_000)))
    await first.sessions.release(parent)
    for (const change of changes) {
      const resumed = await first.sessions.resume('p')
      const { events } = resumed
      const messages = parent.deriveMessages()
      const live = first.sessions.fork(resumed)
      await first.sessions.release(resumed)
      const stored = await first.sessions.forkStored('p')
      await change()
      for (const fork of [live, stored]) {
        same(fork.deriveMessages(), messages)
        await first.sessions.release(addTurn(fork))
        same((await storedIn(second, fork.id)).slice(0, events.length), events)
      }
    }
  },
}
