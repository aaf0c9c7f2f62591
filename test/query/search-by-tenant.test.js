import { expect, test } from 'vitest'
import { removeSessions } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import {
  addTurn,
  addUnfinishedTurn,
  APPEND,
  assistantMessage,
  callBlock,
  closeStep,
  openStep,
  resultMessage,
} from '../support/events.js'
import { openStore } from '../support/stores.js'

const found = async (log, query) =>
  (await log.query.searchSessions({ query, limit: 100 })).items.map(({ header }) => header.id).sort()

function addToolTurn(session, args, result) {
  const at = openStep(session)
  session.append(
    'assistant/message',
    { ...at, message: assistantMessage([{ ...callBlock('c'), arguments: args }]) },
    APPEND,
  )
  session.append('tool/call', { ...at, callId: 'c', name: 'tool', arguments: args })
  session.append('tool/result', { ...at, message: resultMessage('c', result) }, APPEND)
  closeStep(session, at)
  return session
}

onBackends(
  (newStore) => {
    test.each([undefined, 'a'])('the escapes of JSON are decoded, for tenant %s', async (tenant) => {
      const log = await openStore(newStore())
      const store = (id, ...texts) =>
        log.sessions.release(addToolTurn(log.sessions.create(id, { meta: { tenant } }), ...texts))
      await store('args', String.raw`{"command":"echo start\nkubectl apply\t\u56de\u6eda C:\\new \u0000 \ud83d`, 'ok')
      await store('json', '{}', String.raw`{"out":"one\nhelm"}`)
      await store('text', '{}', String.raw`saved in C:\temp\notes`)
      const view = tenant ? log.tenant(tenant) : log
      const expected = {
        kubectl: ['args'],
        nkubectl: [],
        回滚: ['args'],
        new: ['args'],
        helm: ['json'],
        temp: ['text'],
        notes: ['text'],
      }
      for (const [query, ids] of Object.entries(expected))
        expect([query, await found(view, query)]).toEqual([query, ids])
      expect((await view.query.searchSessions({ query: 'kubectl' })).items[0].bestMatch.snippet).toContain(
        'start kubectl apply 回滚',
      )
    })

    test('a tenant’s search finds what a search of sessions with no tenant finds', async () => {
      const log = await openStore(newStore())
      const texts = [
        'Café getUserName',
        'user_name café',
        '部署服务 nginx',
        'deployed the deploy script',
        'script deploy',
        'ÅNGSTRÖM x2',
      ]
      for (const [index, text] of texts.entries())
        for (const tenant of [undefined, 'a'])
          await log.sessions.release(addTurn(log.sessions.create(`${tenant} ${index}`, { meta: { tenant } }), text))
      await log.sessions.release(addUnfinishedTurn(log.sessions.create('undefined crashed')))
      await log.sessions.release(addUnfinishedTurn(log.tenant('a').sessions.create('a crashed')))
      for (const query of [
        'cafe',
        'userName',
        'user cafe',
        '署服',
        'deploy*',
        '"deploy script"',
        'script deploy',
        'angstrom',
        'interrupted',
      ]) {
        const [all, own] = [await found(log, query), await found(log.tenant('a'), query)]
        expect([query, own.length > 0, all]).toEqual([
          query,
          true,
          [...own, ...own.map((id) => id.replace('a', 'undefined'))],
        ])
      }
    })

    test('it indexes nobody else’s sessions, finds a turn once it is flushed, and not under an id that has changed hands', async () => {
      const location = newStore()
      const [log, other] = [await openStore(location), await openStore(location)]
      for (const tenant of ['a', 'b'])
        await other.sessions.release(addTurn(other.tenant(tenant).sessions.create(tenant), 'zebra'))
      expect(await found(log.tenant('a'), 'zebra')).toEqual(['a'])
      expect([...(await (await log.sessions.core.backend.openSearchIndex()).sessions()).keys()]).toEqual(['a'])
      const session = await other.sessions.resume('a')
      await other.sessions.flush(addTurn(session, 'okapi'))
      expect(await found(log.tenant('a'), 'okapi')).toEqual(['a'])
      await other.sessions.release(session)
      await removeSessions(other, ['a'])
      await other.sessions.release(addTurn(other.tenant('b').sessions.create('a'), 'giraffe'))
      expect([
        await found(log.tenant('b'), 'okapi'),
        await found(log.tenant('b'), 'giraffe'),
        await found(log.tenant('a'), 'giraffe'),
      ]).toEqual([[], ['a'], []])
    })
  },
  ['files', 'sqlite', 'postgres'],
)
