import { ToolLoopAgent } from 'ai'
import { expect, test, vi } from 'vitest'
import { firstPromptTitles } from '../../src/index.ts'
import { asTitleModel, chatRoutes } from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { gist, Page } from '../support/page.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

const BASE = 'http://chat.test/api/chat'
const hangs = () => new Promise(() => {})
const model = () =>
  scriptedModel((prompt) => [says('An answer.'), ...(prompt.at(-1).content[0].text === 'hang' ? [hangs] : [])])

async function server(options = {}, store = undefined) {
  const log = await openStore(store)
  const handle = chatRoutes({
    log,
    tenant: ({ headers }) => headers.get('x-user'),
    agent: new ToolLoopAgent({ model: model() }),
    ...options,
  })
  const as = (name) => {
    const headers = { 'content-type': 'application/json', ...(name && { 'x-user': name }) }
    const fetch = (url, init) => handle(new Request(url, { ...init, headers }))
    const call = (method, path, body) => fetch(BASE + path, { method, body: body && JSON.stringify(body) })
    return {
      call,
      get: async (path) => (await call('GET', path)).json(),
      page: (id, messages) => new Page(id, { fetch }, messages),
    }
  }
  return { log, handle, as }
}

const prompt = { id: 'u', role: 'user', parts: [says('hi')] }
const requestsFor = (id, messageId) => [
  ['POST', '', { id, messages: [prompt] }],
  ['GET', `/${id}`],
  ['GET', `/${id}/stream`],
  ['PATCH', `/${id}`, { title: 'Taken' }],
  ['PATCH', `/${id}`, { labels: { a: 'b' } }],
  ...['stop', 'rate', 'rewind', 'branch'].map((action) => ['POST', `/${id}/${action}`, { messageId, rating: 'up' }]),
  ['DELETE', `/${id}`],
]

onBackends(
  (newStore) => {
    test('no user gets 401, and another user 404, whether the chat is idle or answering', async () => {
      const { as } = await server({}, newStore())
      const page = as('ann').page('c')
      for (const text of ['zebra', 'hang']) {
        const sent = page.sendMessage({ text })
        await vi.waitFor(
          () => expect(gist(page.shown).slice(-2).flat()).toEqual(['asks', text, 'says', 'An answer.']),
          10_000,
        )
        if (text !== 'hang') await sent
        const before = await as('ann').get('/c')
        for (const request of requestsFor('c', page.messages[1].id)) {
          const statuses = [(await as().call(...request)).status, (await as('bob').call(...request)).status]
          expect([request, statuses]).toEqual([request, [401, 404]])
        }
        expect([await as('bob').get(''), await as('bob').get('?q=zebra')]).toEqual([{ items: [] }, { items: [] }])
        expect(await as('ann').get('/c')).toEqual(before)
      }
      expect((await as('ann').call('DELETE', '/c')).status).toBe(204)
      expect([(await as('ann').call('GET', '/c')).status, await as('ann').get('')]).toEqual([404, { items: [] }])
    })

    test('a sidebar lists, pages, searches, renames, labels and branches', async () => {
      const ann = (await server({}, newStore())).as('ann')
      const pages = ['a/b ü', 'two'].map((id) => ann.page(id))
      for (const page of pages) await page.sendMessage({ text: `About ${page.id}` })
      const path = `/${encodeURIComponent('a/b ü')}`
      await ann.call('PATCH', path, { title: 'Renamed', labels: { archived: 'yes' } })
      const titles = async (query) => (await ann.get(query)).items.map(({ title }) => title)
      const { nextCursor } = await ann.get('?limit=1')
      const lists = [`?limit=1&cursor=${nextCursor}`, '?label.archived=yes', '?label.archived=', '?q=two', '?q=RENAM']
      expect(await Promise.all(lists.map(titles))).toEqual([
        ['Renamed'],
        ['Renamed'],
        ['About two'],
        ['About two'],
        ['Renamed'],
      ])
      const { id } = await (await ann.call('POST', `${path}/branch`, { messageId: pages[0].messages[0].id })).json()
      const branch = ann.page(id, (await ann.get(`/${id}`)).messages)
      await branch.sendMessage()
      expect(await titles('?limit=1')).toEqual(['Renamed'])
      expect([gist(branch.shown), (await ann.get(path)).messages]).toEqual([gist(pages[0].shown), pages[0].shown])
    })
  },
  ['files', 'sqlite', 'postgres'],
)

test('the SDK’s own resume follows a running answer, and finds nothing in an idle or a new chat', async () => {
  const ann = (await server()).as('ann')
  const first = ann.page('c')
  await first.resumeStream()
  expect([first.status, first.messages]).toEqual(['ready', []])
  const sent = first.sendMessage({ text: 'hang' })
  await vi.waitFor(async () => expect((await ann.get('/c')).status).toBe('running'))
  const second = ann.page('c', (await ann.get('/c')).messages)
  const resumed = second.resumeStream()
  await vi.waitFor(() => expect(second.messages).toHaveLength(2))
  expect((await ann.call('POST', '/c/branch', { messageId: first.lastMessage.id })).status).toBe(409)
  expect(await (await ann.call('POST', '/c/stop')).json()).toEqual({ stopped: true })
  await Promise.all([sent, resumed])
  expect([second.shown, (await ann.call('GET', '/c/stream')).status]).toEqual([first.shown, 204])
})

test.each([
  'text/plain',
  'application/x-www-form-urlencoded',
  'multipart/form-data',
  'text/plain; application/json',
  undefined,
])('a POST that a form could send as %s is refused', async (type) => {
  const { handle, log } = await server()
  const headers = { 'x-user': 'ann', 'sec-fetch-site': 'cross-site', ...(type && { 'content-type': type }) }
  const body = new TextEncoder().encode(JSON.stringify({ id: 'c', messages: [prompt] }))
  for (const path of ['', '/c/stop'])
    expect((await handle(new Request(BASE + path, { method: 'POST', headers, body }))).status).toBe(415)
  expect(await log.persistence.list()).toEqual([])
})

test('a mistake in a request gets 4xx, and is no warning', async () => {
  const { as, handle, log } = await server({ maxBodyBytes: 1000 })
  await as('ann').page('c').sendMessage({ text: 'hi' })
  const mistakes = [
    [400, 'POST', '', { messages: [prompt] }],
    [400, 'POST', '', { id: '', messages: [prompt] }],
    [400, 'POST', '', { id: 'x'.repeat(600), messages: [prompt] }],
    [400, 'POST', '', []],
    [413, 'POST', '', { id: 'c', padding: 'x'.repeat(1000) }],
    [400, 'GET', '?limit=0'],
    [400, 'GET', '?cursor=nonsense'],
    [400, 'GET', '/c?limit=-1'],
    [400, 'GET', '/%E0'],
    [400, 'PATCH', '/c', { title: ' ' }],
    [400, 'PATCH', '/c', { labels: { a: 1 } }],
    [400, 'POST', '/c/rate', { messageId: 'x' }],
    [404, 'POST', '/c/rate', { messageId: 'x', rating: 'up' }],
    [404, 'GET', '/c/stream?after=x'],
    [404, 'PUT', '/c'],
    [404, 'GET', '/c/stream/more'],
  ]
  for (const [status, ...request] of mistakes)
    expect([request, (await as('ann').call(...request)).status]).toEqual([request, status])
  const headers = { 'x-user': 'ann', 'content-type': 'application/json' }
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(100)) })
  expect((await handle(new Request(BASE, { method: 'POST', headers, body: endless, duplex: 'half' }))).status).toBe(413)
  expect(log.warnings).toEqual([])
})

test('the agent’s function may refuse, and its failure is not sent to the client', async () => {
  const outcomes = [new Response('Slow down.', { status: 429 }), new Error('hunter2')]
  const agent = vi.fn(() => (outcomes.length > 0 ? Promise.reject(outcomes.shift()) : { model: model() }))
  const { as, log } = await server({ agent })
  const send = () => as('ann').call('POST', '', { id: 'c', messages: [prompt], mood: 'glad' })
  const [refused, failed] = [await send(), await send()]
  expect([refused.status, failed.status, await failed.text(), await log.persistence.list()]).toEqual([
    429,
    500,
    expect.not.stringContaining('hunter2'),
    [],
  ])
  expect(log.warnings).toMatchObject([{ code: 'TURNLOG_REQUEST_FAILED' }])
  for (let round = 0; round < 2; round++) expect(await (await send()).text()).toContain('answer.')
  expect(agent.mock.calls.map(([, context]) => context)).toMatchObject(
    Array.from({ length: 3 }, () => ({ id: 'c', tenant: 'ann', body: { mood: 'glad' } })),
  )
})

test('a serverless host can wait for the turn and its title, though nobody reads the response', async () => {
  const waits = []
  const { as, log } = await server({ waitUntil: (ended) => waits.push(ended) })
  const slowTitle = scriptedModel(() => new Promise((resolve) => setTimeout(resolve, 100, [says('Greeting')])))
  log.titles.register(firstPromptTitles(asTitleModel(slowTitle)))
  await as('ann').call('POST', '', { id: 'c', messages: [prompt] })
  await Promise.all(waits)
  expect((await as('ann').get('')).items).toMatchObject([{ title: 'Greeting', isRunning: false }])
})
