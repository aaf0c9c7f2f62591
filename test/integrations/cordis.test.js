import { Context } from '@deepseek-ai/cordis'
import { createScope } from '@deepseek-ai/dsh-scope'
import { expect, onTestFinished, test, vi } from 'vitest'
import turnlog, * as plugins from '../../src/integrations/cordis/index.ts'
import { startCollector } from '../support/collector.js'
import { addTurn, typesOf } from '../support/events.js'
import { failingDisk } from '../support/failing-disk.js'
import { scratch, storedEvents } from '../support/stores.js'

const SERVICES = [
  'sessions',
  'sessionPersistence',
  'sessionProjections',
  'sessionProjectionCache',
  'sessionTitle',
  'sessionQuery',
  'sessionTelemetry',
]

async function app(config) {
  const ctx = new Context()
  const store = scratch()
  const fiber = await ctx.plugin(turnlog, { store, ...config })
  onTestFinished(() => fiber.dispose())
  const within = async (use) => {
    let result
    return [await ctx.inject(SERVICES, async (inner) => void (result = await use(inner))), result]
  }
  return { ctx, store, fiber, within }
}

test('one plugin provides every service, stores the fallback title, and drains when it is disposed', async () => {
  const { ctx, store, fiber } = await app()
  const session = addTurn(ctx.sessions.create('s'))
  await Promise.resolve()
  expect(ctx.sessionTitle.get(session)).toMatchObject({ title: 'hello', eventSeq: 9 })
  expect((await ctx.sessionQuery.searchSessions({ query: 'hello' })).items).toHaveLength(1)
  expect(await ctx.sessionProjectionCache.coldSnapshot('s')).toEqual(ctx.sessionProjections.snapshot(session))
  expect([ctx.sessionPersistence.supportsRawArtifacts, ctx.sessionTelemetry.sharing]).toEqual([true, 'disabled'])
  addTurn(session)
  await fiber.dispose()
  expect([await storedEvents(store, 's'), ctx.get('sessions')]).toEqual([session.events, undefined])
})

test('each service can be mounted alone, and those that are share one store', async () => {
  const store = scratch()
  for (const [name, plugin] of SERVICES.map((each) => Object.entries(plugins).find(([key]) => key === each))) {
    const ctx = new Context()
    const fiber = await ctx.plugin(plugin, { store })
    expect(SERVICES.filter((each) => ctx.get(each))).toEqual([name])
    await fiber.dispose()
  }
  const ctx = new Context()
  const fibers = [await ctx.plugin(plugins.sessions, { store }), await ctx.plugin(plugins.sessionQuery)]
  ctx.sessions.create('s')
  expect(await ctx.sessionQuery.listSessions()).toMatchObject([{ live: true }])
  await expect(Promise.resolve(ctx.plugin(plugins.sessionPersistence, { store: scratch() }))).rejects.toThrow(
    'share one store',
  )
  for (const fiber of fibers) await fiber.dispose()
})

test('sessions, units and providers end with the fiber that made them', async () => {
  const { ctx, store, within } = await app()
  const disposed = []
  ctx.on('session/disposed', ({ id }) => void disposed.push(id))
  const [fiber, session] = await within(async (inner) => {
    inner.sessionProjections.register({ key: 'n', stateVersion: 1, init: () => 0, apply: (n) => n + 1, view: (n) => n })
    const made = addTurn(await inner.sessions.acquire('a'))
    inner.sessions.fork(made, undefined, 'b')
    return made
  })
  expect(ctx.sessionProjections.snapshot(session).values.n).toBe(10)
  await fiber.dispose()
  expect([disposed.sort(), ctx.sessions.list(), ctx.sessionProjections.snapshot(session).values.n]).toEqual([
    ['a', 'b'],
    [],
    undefined,
  ])
  expect(await storedEvents(store, 'a')).toEqual(session.events)
})

test('a listener in an agent’s scope hears only that scope’s sessions, and fails alone', async () => {
  const { ctx, within } = await app()
  const heard = { mine: [], other: [], all: [] }
  const listen = (where, name) =>
    ['created', 'event', 'flush'].map((kind) => where.on(`session/${kind}`, () => void heard[name].push(kind)))
  ctx.on('session/event', () => JSON.parse('{'))
  listen(ctx, 'all')
  await within(async (inner) => {
    const [mine, other] = [createScope(inner, {}).ctx, createScope(inner, {}).ctx]
    listen(mine, 'mine')
    listen(other, 'other')
    const session = await mine.sessions.acquire('s')
    session.append('plan/mode', {})
    await inner.sessions.flush(session)
  })
  expect(heard).toEqual({ mine: ['created', 'event', 'flush'], other: [], all: ['created', 'event', 'flush'] })
  ctx.on('session/created', () => JSON.parse('{'))
  expect(() => ctx.sessions.create('vetoed')).toThrow(SyntaxError)
  expect(ctx.sessions.get('vetoed')).toBeUndefined()
})

test('the checkpoint policy flushes on three waterfalls, and a failed flush skips what comes next', async () => {
  let isFull = false
  const { ctx, store } = await app({
    writeBatchMaxDelayMs: 60_000,
    fileSystem: failingDisk((call) => isFull && call === 'write' && 'ENOSPC'),
  })
  const agent = { id: 'a', session: ctx.sessions.create('s') }
  const stored = vi.fn(async () => typesOf(await storedEvents(store, 's')).length)
  const execute = (more) =>
    ctx.waterfall('tools/execute', { agent, signal: new AbortController().signal, ...more }, stored)
  const barriers = [
    async () =>
      (
        await ctx
          .waterfall('llm/stream', { sessionId: 's' }, async function* () {
            yield stored()
          })
          .next()
      ).value,
    execute,
    () => ctx.waterfall('agent/pre-step', { agent }, stored),
  ]
  for (const pass of barriers) {
    const { seq } = agent.session.append('plan/mode', {})
    isFull = true
    await expect(pass()).rejects.toThrow('ENOSPC')
    isFull = false
    expect(await pass()).toBe(seq + 1)
  }
  expect(stored).toHaveBeenCalledTimes(3)
  agent.session.append('plan/mode', {})
  expect(await execute({ parent: {} })).toBe(3)
  expect(await execute({ signal: AbortSignal.abort() })).toMatchObject({
    isError: true,
    error: { info: { code: 'ABORTED_BEFORE_DISPATCH' } },
  })
})

test('telemetry passes the record waterfall, and reports an agent’s errors', async () => {
  const collector = await startCollector()
  const { ctx, fiber } = await app({ telemetry: { mode: 'FULL', exporter: collector.exporter } })
  ctx.on('session-telemetry/record', (_, next) => ({ ...next(), body: 'redacted' }))
  const session = addTurn(ctx.sessions.create('s'))
  ctx.emit('agent/error', { agent: { id: 'a', session }, turn: 1, step: 1, error: new TypeError('bad') })
  await fiber.dispose()
  expect(new Set(collector.records.map(({ body }) => body))).toEqual(new Set(['redacted']))
  expect(collector.records.filter(({ scope }) => scope === 'turnlog/ops')).toMatchObject([
    { 'agent.id': 'a', 'error.name': 'TypeError' },
    { 'telemetry.op': 'shutdown' },
  ])
})
