import { deepStrictEqual as same, rejects } from 'node:assert'
import { removeTenant } from '../maintenance/tenants.ts'
import { transcript } from '../projections/transcript.ts'
import { type Checks, named } from './check.ts'
import { addTurn } from './samples.ts'

export const TENANT_CHECKS: Checks = {
  async 'a tenant has only its own sessions, and they can be deleted together'(first, second) {
    for (const tenant of ['a', 'b'])
      await first.sessions.release(addTurn(first.tenant(tenant).sessions.create(`of-${tenant}`), 'word'))
    await first.sessions.release(addTurn(first.sessions.create('of-nobody'), 'word'))
    const view = second.tenant('a')
    const idsOf = (items: readonly { header: { id: string } }[]): string[] =>
      items.map(({ header }) => header.id).sort()
    same(idsOf(await view.query.listSessions()), ['of-a'])
    same(idsOf((await view.query.searchSessions({ query: 'word' })).items), ['of-a'])
    for (const id of ['of-b', 'of-nobody']) {
      await rejects(view.sessions.resume(id), named('SessionNotFoundError'))
      await rejects(view.sessions.acquire(id), named('SessionExistsError'))
    }
    same((await removeTenant(first, 'a')).removed, ['of-a'])
    same(idsOf((await second.query.searchSessions({ query: 'word' })).items), ['of-b', 'of-nobody'])
  },

  async 'pages of sessions follow titles and labels, which are not activity'(first, second) {
    for (const id of ['a', 'b', 'c']) await first.sessions.release(addTurn(first.sessions.create(id)))
    await first.titles.rename('a', 'Named')
    await first.labels.set('a', { pinned: 'yes' })
    const { items, nextCursor } = await second.query.pageSessions({ limit: 2 })
    const last = await second.query.pageSessions({ limit: 2, cursor: nextCursor })
    same(
      [items.map(({ header }) => header.id), last.items.map(({ title }) => title), last.nextCursor],
      [['c', 'b'], ['Named'], undefined],
    )
    same((await second.query.pageSessions({ labels: { pinned: 'yes' } })).items, last.items)
    same((await second.query.pageSessions({ labels: { pinned: null } })).items, items)
  },

  async 'a transcript is read a page at a time'(first, second) {
    const session = first.sessions.create('s')
    for (let turn = 0; turn < 7; turn++) await first.sessions.flush(addTurn(session))
    let page = await second.query.readTranscript('s', { limit: 4 })
    const entries = [...page]
    while (page.before !== undefined)
      entries.unshift(...(page = await second.query.readTranscript('s', { limit: 4, before: page.before })))
    same(entries, transcript(session))
  },

  async 'a session is renamed through the mailbox while another writer has it'(first, second) {
    const { mailbox } = first.sessions.core.backend
    if (!mailbox) return
    const session = addTurn(first.sessions.create('s'))
    await first.sessions.flush(session)
    await second.titles.rename('s', 'From afar')
    same([first.titles.get(session)?.title, await mailbox.letters()], ['From afar', []])
  },
}
