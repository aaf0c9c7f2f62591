import { setTimeout as sleep } from 'node:timers/promises'
import { Agent } from '@openai/agents-core'
import { jsonSchema, stepCountIs, tool } from 'ai'
import { expect, onTestFinished, test, vi } from 'vitest'
import { removeSessions, vacuum } from '../../src/index.ts'
import { chatRoutes, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { crashSafe as crashSafeAgents } from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { addUnfinishedTurn, CONFIG } from '../support/events.js'
import { gist, Page } from '../support/page.js'
import * as agents from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore, scratch, storedEvents } from '../support/stores.js'

const never = () => new Promise(() => {})
const soon = { timeout: 20_000, interval: 10 }
const QUICK = { pollMs: 10, retryAfterMs: 30 }

/** Leaves each session in the middle of a recorded turn. */
async function interrupt(store, ...ids) {
  const log = await openStore(store)
  for (const id of ids) {
    const session = await log.tenant('ann').sessions.acquire(id)
    log.recorder(session).begin().user('Go.')
    await log.sessions.release(session)
  }
}

const recovering =
  (log, model) =>
  async ({ id }) => {
    const session = await log.sessions.acquire(id, { lockWaitMs: 5000 })
    await log
      .recorder(session)
      .recover({ config: CONFIG, model })
      .finally(() => log.sessions.release(session))
  }

onBackends(
  (newStore) => {
    test('several watchers finish each turn once, within their limit, and leave the others alone', async () => {
      const store = newStore()
      const due = ['a', 'b', 'c', 'd', 'e', 'renamed']
      await interrupt(store, ...due, 'stopped', 'deleted', 'taken-over')
      const logs = [await openStore(store), await openStore(store)]
      const [log] = logs
      await log.titles.rename('renamed', 'Mine')
      await crashSafe(log, 'stopped').stop()
      await removeSessions(log, ['deleted'])
      await vacuum(log)
      // Another program's turns, one of them after a turn of ours.
      for (const id of ['foreign', 'taken-over'])
        await log.sessions.release(addUnfinishedTurn(await log.sessions.acquire(id)))
      const foreign = await Promise.all(['foreign', 'taken-over'].map((id) => storedEvents(store, id)))
      const running = await log.sessions.acquire('running')
      log.recorder(running).begin().user('Go.')
      await log.sessions.flush(running)

      const [seen, most] = [[], []]
      const watchers = logs.map((each) => {
        let atOnce = 0
        const model = async () => (most.push(++atOnce), await sleep(30), atOnce--, 'Done.')
        return each.watchInterrupted((found) => (seen.push(found), recovering(each, model)(found)), {
          pollMs: 10,
          concurrency: 2,
        })
      })
      await vi.waitFor(() => expect(most).toHaveLength(due.length), soon)
      await sleep(100)
      await Promise.all(watchers.map((watcher) => watcher.stop()))
      expect(seen.toSorted((a, b) => a.id.localeCompare(b.id))).toEqual(
        due.map((id) => ({ id, tenant: 'ann', attempt: 1 })),
      )
      expect([Math.max(...most) <= 2, logs.flatMap(({ warnings }) => warnings)]).toEqual([true, []])
      expect(await Promise.all(['foreign', 'taken-over'].map((id) => storedEvents(store, id)))).toEqual(foreign)
      const listed = (await log.sessions.core.backend.unfinishedTurns.list(0)).map(({ id }) => id)
      expect(listed.filter((id) => id !== 'running').toSorted()).toEqual(['stopped', 'taken-over'])
    })

    test('a turn is given up after three attempts, wherever each one ends', async () => {
      const store = newStore()
      await interrupt(store, 's')
      const [log, attempts] = [await openStore(store), []]
      async function handler({ attempt }) {
        attempts.push(attempt)
        if (attempt === 2) throw new Error('no agent')
        const session = await log.sessions.acquire('s')
        await new Promise((resolve) =>
          log.recorder(session).recover({ config: CONFIG, model: () => (resolve(), never()) }),
        )
        await log.sessions.release(session)
      }
      log.watchInterrupted(handler, QUICK)
      const codes = ['TURNLOG_RECOVERY_FAILED', 'TURNLOG_RECOVERY_ABANDONED']
      await vi.waitFor(() => expect(log.warnings.map(({ code }) => code)).toEqual(codes), soon)
      await sleep(100)
      const logged = (await storedEvents(store, 's')).filter(({ type }) => type === 'turnlog/recovery-attempt')
      expect([attempts, logged.map(({ data }) => data.gaveUp ?? data.attempt)]).toEqual([
        [1, 2, 3],
        [1, 2, 3, true],
      ])
    })

    test('turns that failed together have their last attempts apart, so that one cannot take the others with it', async () => {
      const store = newStore()
      for (const id of ['a', 'b', 'c']) await interrupt(store, id)
      const [log, lastAttempts] = [await openStore(store), []]
      let running = 0
      async function handler({ attempt }) {
        running++
        await sleep(60)
        if (attempt === 3) lastAttempts.push(running)
        running--
      }
      log.watchInterrupted(handler, QUICK)
      await vi.waitFor(() => expect(lastAttempts).toEqual([1, 1, 1]), soon)
    })

    test('a drain lets a tool finish, and the page gets the rest from another process', async () => {
      const store = newStore()
      const execute = vi.fn(() => sleep(150, 'done'))
      const tools = { work: tool({ inputSchema: jsonSchema({}), execute }) }
      const answer = (prompt) => (prompt.length === 1 ? [says('First.'), calls('c', 'work')] : [says('Second.')])
      const models = [scriptedModel(answer), scriptedModel(answer)]
      // A lease that outlasts the test shows that nobody waits for it.
      const logs = [await openStore(store, { leaseMs: 600_000 }), await openStore(store, { leaseMs: 600_000 })]
      const servers = logs.map((log, at) =>
        chatRoutes({ log, tenant: () => 'ann', agent: { model: models[at], tools, stopWhen: stepCountIs(3) } }),
      )
      let [server] = servers
      const prepareReconnectToStreamRequest = ({ api }) => ({ api: `${api}/s/stream?after=${page.messages[0].id}` })
      const page = new Page('s', {
        fetch: (url, init) => server(new Request(url, init)),
        prepareReconnectToStreamRequest,
      })
      const sent = page.sendMessage({ text: 'Go.' })
      await vi.waitFor(() => expect(execute).toHaveBeenCalled(), soon)
      const following = (await server(new Request('http://localhost/api/chat/s/stream'))).text()
      await Promise.all([logs[0].drain(), sent])
      const { id } = page.lastMessage
      expect(page.error.message).toContain('Reconnect')
      const refused = new Page('other', { fetch: (url, init) => server(new Request(url, init)) })
      await refused.sendMessage({ text: 'Go.' })
      expect(refused.error.statusCode).toBe(503)
      // Neither a new stream nor one that was following may keep the old server open.
      await page.resumeStream()
      expect(page.error.statusCode).toBe(503)
      expect(await following).toMatch(/Reconnect|Second/)
      server = servers[1]
      await page.resumeStream()
      expect([page.status, page.lastMessage.id, gist(page.shown).map(([, text]) => text)]).toEqual([
        'ready',
        id,
        ['Go.', 'First.', 'c', 'Second.'],
      ])
      expect([
        page.partsIn('output-available').length,
        execute.mock.calls.length,
        models.map(({ prompts }) => prompts.length),
      ]).toEqual([1, 1, [1, 1]])
      expect((await crashSafe(logs[1], 's').load()).messages).toEqual(page.shown)
    })
  },
  ['files', 'sqlite', 'postgres'],
)

test('an old turn, and another tenant’s, are left alone', async () => {
  const store = scratch()
  await interrupt(store, 's')
  await sleep(20)
  const [log, handler] = [await openStore(store), vi.fn()]
  const watchers = [
    log.watchInterrupted(handler, { ...QUICK, maxAgeMs: 10 }),
    log.tenant('bob').watchInterrupted(handler, QUICK),
  ]
  await sleep(100)
  await Promise.all(watchers.map((watcher) => watcher.stop()))
  expect(handler).not.toHaveBeenCalled()
  log.tenant('ann').watchInterrupted(handler, QUICK)
  await vi.waitFor(() => expect(handler).toHaveBeenCalled(), soon)
  expect(() => log.watchInterrupted(handler, { concurrency: 0 })).toThrow('concurrency must be')
})

const DRAINED = {
  'the recorder': async (log, model, execute) =>
    log.recorder(await log.sessions.acquire('s')).run({
      prompt: 'Go.',
      config: CONFIG,
      tools: { work: { execute } },
      model: () => model() && { content: [{ type: 'tool-call', id: 'c', name: 'work', arguments: '{}' }] },
    }),
  generateText: (log, model, execute) =>
    crashSafe(log, 's').generateText({
      prompt: 'Go.',
      stopWhen: stepCountIs(3),
      tools: { work: tool({ inputSchema: jsonSchema({}), execute }) },
      model: scriptedModel(() => model() && [calls('c', 'work')]),
    }),
  'OpenAI Agents': (log, model, execute) =>
    crashSafeAgents(log, 's').run(
      new Agent({
        name: 'a',
        tools: [agents.toolOf('work', execute)],
        model: new agents.ScriptedModel(() => model() && [agents.calls('c', 'work')]),
      }),
      'Go.',
    ),
}

test.each(
  Object.keys(DRAINED).flatMap((way) => [
    [way, 'finishes', undefined],
    [way, 'outlasts the grace', 'TOOL_OUTCOME_UNKNOWN'],
  ]),
)('a drain hands over a turn of %s whose tool %s', async (way, _, code) => {
  const log = await openStore()
  const [model, execute] = [vi.fn(() => true), vi.fn(code ? never : () => sleep(50, 'done'))]
  const outcome = DRAINED[way](log, model, execute).catch((error) => error.name)
  await vi.waitFor(() => expect(execute).toHaveBeenCalled(), { interval: 2 })
  await log.drain({ graceMs: code ? 20 : 20_000 })
  const events = await storedEvents(log.root, 's')
  expect(events.findLast(({ type }) => type === 'tool/result').data.error?.code).toBe(code)
  expect(events.slice(-2)).toMatchObject([{ type: 'turnlog/handover' }, { data: { reason: { kind: 'interrupted' } } }])
  expect([log.sessions.list(), model.mock.calls.length]).toEqual([[], 1])
  // The SDK waits for a tool that it runs itself.
  if (way !== 'OpenAI Agents' || !code) expect(await outcome).toBe('StoreDrainingError')
  await expect(DRAINED[way](log, model, execute)).rejects.toThrow('takes no new turn')
})

test('under a development server, routes watch only once they have had a request', async () => {
  vi.stubEnv('NEXT_RUNTIME', 'nodejs').stubEnv('NODE_ENV', 'development')
  onTestFinished(() => vi.unstubAllEnvs())
  const log = await openStore()
  const looks = vi.spyOn(log.sessions.core.backend.unfinishedTurns, 'list')
  const handle = chatRoutes({ log, tenant: () => 'ann', agent: { model: scriptedModel(() => []) }, watch: QUICK })
  await sleep(100)
  expect(looks).not.toHaveBeenCalled()
  await handle(new Request('http://localhost/api/chat'))
  await vi.waitFor(() => expect(looks).toHaveBeenCalled(), soon)
})

test('routes continue only their own turns, and tell a page when nobody will', async () => {
  const store = scratch()
  const first = await openStore(store)
  const hanging = { model: scriptedModel(() => [says('Half'), never]) }
  const pageOn = (handle, id, basePath) =>
    new Page(id, { api: `http://chat.test${basePath}`, fetch: (url, init) => handle(new Request(url, init)) })
  for (const id of ['ours', 'theirs']) {
    const page = pageOn(
      chatRoutes({ log: first, tenant: () => 'ann', agent: hanging, basePath: `/${id}` }),
      id,
      `/${id}`,
    )
    void page.sendMessage({ text: 'Go.', metadata: { model: 'small' } })
    await vi.waitFor(() => expect(page.messages).toHaveLength(2), soon)
  }
  await first.drain()
  const agent = vi.fn(() => ({ model: scriptedModel([[says('Whole.')]]) }))
  const handle = chatRoutes({ log: await openStore(store), tenant: () => 'ann', agent, basePath: '/ours' })
  const [ours, theirs] = ['ours', 'theirs'].map((id) => pageOn(handle, id, '/ours'))
  await Promise.all([ours, theirs].map((page) => page.resumeStream()))
  expect([gist(ours.shown), ours.error, gist(theirs.shown), theirs.error.message]).toEqual([
    [['says', 'Whole.']],
    undefined,
    [['says', 'Half']],
    'The answer was cut off.',
  ])
  expect(agent.mock.calls).toMatchObject([
    [undefined, { id: 'ours', tenant: 'ann', body: {}, metadata: { model: 'small' } }],
  ])
})
