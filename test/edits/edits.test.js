import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { copySessions, removeSessions, Session, vacuum } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn, addUnfinishedTurn, turns, typesOf } from '../support/events.js'
import { start } from '../support/processes.js'
import { openStore } from '../support/stores.js'
import { placesHolding } from '../support/traces.js'

const rowOf = async (log) => (await log.query.pageSessions()).items[0]

test.each([
  [{ pinned: true }, 'must be null or a string'],
  [{ '': 'x' }, "label's key"],
  [{ a: 'x'.repeat(257) }, 'at most 256'],
  [{ a: '\0' }, 'must be null or a string'],
  ['pinned', 'must be an object'],
  [Object.fromEntries(Array.from({ length: 33 }, (_, index) => [index, 'x'])), 'at most 32'],
])('labels %j are refused', async (labels, words) => {
  const log = await openStore()
  const session = addTurn(log.sessions.create('s'))
  await expect(log.labels.set('s', labels)).rejects.toThrow(words)
  expect(session.seq).toBe(9)
})

onBackends((newStore, backend) => {
  test('labels merge, are not activity, and survive a vacuum, a fork and a copy', async () => {
    const log = await openStore(newStore())
    await log.sessions.release(addTurn(log.sessions.create('s')))
    const { lastActivity } = await rowOf(log)
    await sleep(3)
    await log.labels.set('s', JSON.parse('{"__proto__": "kept", "a": "1", "b": "2"}'))
    await log.labels.set('s', { a: null, c: `'"%\n` })
    await log.titles.rename('s', ' A\nname ')
    await log.sessions.release(await log.sessions.resume('s'))
    const labels = JSON.parse(`{"__proto__": "kept", "b": "2", "c": "'\\"%\\n"}`)
    await vacuum(log)
    expect(await rowOf(log)).toMatchObject({ title: 'A name', lastActivity, state: 'idle' })
    expect((await log.query.pageSessions({ labels })).items).toHaveLength(1)
    const other = await openStore()
    await copySessions(log, other)
    for (const found of [await other.labels.get('s'), await log.labels.get(await log.sessions.forkStored('s'))])
      expect(Object.entries(found)).toEqual(Object.entries(labels))
  })

  test('a session is edited while another process is in the middle of a turn, and after that process is killed', async () => {
    const location = newStore()
    const writer = start('hold-turn', location, 's')
    await writer.ready()
    const [log, other] = [await openStore(location), await openStore(location)]
    const { lastActivity } = await rowOf(log)
    await Promise.all([
      log.titles.rename('s', 'Renamed'),
      log.labels.set('s', { a: '1' }),
      other.labels.set('s', { b: '2' }),
    ])
    expect(await rowOf(log)).toMatchObject({
      title: 'Renamed',
      labels: { a: '1', b: '2' },
      state: 'running',
      lastActivity,
    })
    expect(typesOf((await log.persistence.readFrom('s', 0)).events)).not.toContain('turn/end')
    await writer.kill()
    // On PostgreSQL the lease would first have to run out.
    if (backend.startsWith('p')) return
    await log.labels.set('s', { a: null })
    expect(await rowOf(log)).toMatchObject({ labels: { b: '2' }, state: 'idle' })
  })

  test('closing a crashed turn for an edit is not activity', async () => {
    const log = await openStore(newStore())
    const crashed = addUnfinishedTurn(Session.create('s')).events.map((event) => ({ ...event, time: 5 }))
    const chunk = { turn: 1, step: 1, chunk: { type: 'text-delta', index: 0, text: 'late' } }
    await log.sessions.release(
      log.sessions.create('s', { seed: [...crashed, { type: 'assistant/chunk', seq: 4, time: 9000, data: chunk }] }),
    )
    await log.labels.set('s', { a: '1' })
    expect(await rowOf(log)).toMatchObject({ state: 'idle', lastActivity: 5 })
  })

  test('edits that race with turns and with each other are each stored once', async () => {
    const location = newStore()
    const [agent, ...editors] = await Promise.all([1, 2, 3].map(() => openStore(location, { lockWaitMs: 10_000 })))
    await agent.sessions.release(addTurn(agent.sessions.create('s')))
    const talk = async () => {
      for (let turn = 0; turn < 8; turn++) {
        const session = await agent.sessions.acquire('s')
        await sleep(turn * 25)
        await agent.sessions.release(addTurn(session))
      }
    }
    const label = async (log, name) => {
      for (let count = 1; count <= 5; count++) await log.labels.set('s', { [name]: String(count) })
    }
    await Promise.all([talk(), label(agent, 'own'), ...editors.map(label)])
    const types = typesOf((await agent.persistence.readFrom('s', 0)).events)
    expect([await editors[0].labels.get('s'), types.filter((type) => type === 'turnlog/labels').length]).toEqual([
      { own: '5', 0: '5', 1: '5' },
      15,
    ])
  })

  test('an edit that is given up leaves no letter, and does not close a turn that is being appended', async () => {
    const location = newStore()
    const log = await openStore(location)
    const [events] = turns(1)
    await log.persistence.create({ id: 's' })
    await log.persistence.append('s', events.slice(0, 4))
    await expect(log.titles.rename('s', 'zebracorn', { signal: AbortSignal.timeout(150) })).rejects.toMatchObject({
      name: 'TimeoutError',
    })
    expect(await log.sessions.core.backend.mailbox.letters()).toEqual([])
    await log.persistence.append('s', events.slice(4))
    await removeSessions(log, ['s'])
    expect(await placesHolding(location, 'zebracorn')).toEqual([])
    await expect(log.titles.rename('s', 'Gone')).rejects.toMatchObject({ name: 'SessionNotFoundError' })
  })

  test('a rename from elsewhere wins over a title that is still being made', async () => {
    const location = newStore()
    const [log, other] = [await openStore(location), await openStore(location)]
    let finish
    log.titles.register({
      id: 'slow',
      automatic: 'first-prompt',
      generate: () => new Promise((resolve) => (finish = resolve)),
    })
    const session = addUnfinishedTurn(addTurn(log.sessions.create('s')))
    await log.sessions.flush(session)
    await other.titles.rename('s', 'Mine')
    finish({ title: 'The model’s', messageSeqs: [2] })
    await log.titles.settled(session)
    expect(log.titles.get(session).title).toBe('Mine')
  })
})
