// What the page, search and exports make of the cases that they once read differently.
import { setTimeout as sleep } from 'node:timers/promises'
import { jsonSchema, lastAssistantMessageIsCompleteWithToolCalls, smoothStream, stepCountIs, tool } from 'ai'
import { describe, expect, test, vi } from 'vitest'
import {
  eraseMessage,
  eraseText,
  exportChat,
  firstPromptTitles,
  importChat,
  providerMessages,
  textOf,
} from '../../src/index.ts'
import { asTitleModel, chatRoutes, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import * as openaiAgents from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { chatAgent } from '../support/chat-agent.js'
import { CONFIG } from '../support/events.js'
import { PICTURE } from '../support/foreign-chats.js'
import { gist } from '../support/page.js'
import { clientOf, user } from '../support/routes.js'
import * as items from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'
import { placesHolding } from '../support/traces.js'

vi.spyOn(console, 'error').mockImplementation(() => {})

const inputSchema = jsonSchema({})
const answering = (text) => ({ model: scriptedModel(() => [says(text)]) })

async function server(agent = answering('Noted.'), store = undefined) {
  const root = await openStore(store)
  return { root, log: root.tenant('ann'), ...clientOf(chatRoutes({ log: root, tenant: () => 'ann', agent })) }
}

describe('a call that does not run', () => {
  test('is denied in its own message once a prompt passes over it, and the model is told that it did not run', async () => {
    const prompts = []
    const options = chatAgent({ onPrompt: (each) => prompts.push(each) })
    const { log, tab, load } = await server((_, context) => options(context))
    await (await tab()).sendMessage({ text: 'ask' })
    await crashSafe(log, 'c').generateText({ ...options({}), prompt: 'A parcel was shipped.' })
    const { messages, status } = await load()
    expect([status, messages[1].parts.slice(1).map(({ state }) => state)]).toEqual([
      'idle',
      ['output-error', 'output-denied'],
    ])
    // The page may have run its own tool without posting the output, so only the other call is known not to have run.
    expect(prompts[1][2].content.map(({ output }) => output.value)).toEqual([
      expect.stringContaining('Check whether it took effect'),
      expect.stringContaining('was not run'),
    ])
  })

  test('can still be run by a loop of the application’s own, and the model then has only the true result', async () => {
    const log = await openStore()
    const session = log.sessions.create('s')
    const recorder = log.recorder(session)
    const call = { type: 'tool-call', id: 'c1', name: 'pay', arguments: '{}' }
    await recorder.turn(async (turn) => {
      turn.user('Pay.')
      await turn.model({ config: CONFIG }, () => ({ content: [call] }))
      await turn.end({ kind: 'blocked' })
    })
    await recorder.run({ prompt: 'Meanwhile?', config: CONFIG, model: () => 'Waiting.' })
    const results = () =>
      providerMessages(session)
        .flatMap(({ content }) => content.filter(({ toolCallId }) => toolCallId))
        .map(textOf)
    expect(results()).toEqual([expect.stringContaining('was not run')])
    await recorder.turn((turn) => turn.tool(call, () => 'paid'))
    const { messages } = await crashSafe(log, 's').load()
    expect([results(), providerMessages(session).length, messages[1].parts[1].output]).toEqual([['paid'], 5, 'paid'])
  })

  test.each(['length', 'content-filter', 'other'])(
    'leaves nothing waiting if the SDK declines it after "%s"',
    async (unified) => {
      const finish = { type: 'finish', usage: { inputTokens: {}, outputTokens: {} }, finishReason: { unified } }
      const doStream = vi.fn(async () => ({ stream: ReadableStream.from([calls('c1', 'look'), finish]) }))
      const agent = {
        model: { ...scriptedModel([]), doStream },
        tools: { look: tool({ inputSchema, execute: () => 1 }) },
      }
      const { tab, load } = await server(agent)
      const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithToolCalls
      const page = await tab('c', { sendAutomaticallyWhen })
      await page.sendMessage({ text: 'Look.' })
      expect([await load(), page.partsIn('output-error').length, doStream.mock.calls.length]).toEqual([
        { messages: page.shown, status: 'idle' },
        1,
        1,
      ])
    },
  )
})

test('answers with no prompt between them each have their own id and author', async () => {
  const { log, tab, load } = await server(answering('From the model.'))
  await (await tab()).sendMessage({ text: 'Hello.' })
  const session = await log.sessions.acquire('c')
  await log.recorder(session).turn((turn) => turn.model({ config: CONFIG, agent: 'bob' }, () => 'Bob here.'))
  await log.recorder(session).turn((turn) => turn.user('The refund is settled.', { kind: 'plugin', plugin: 'billing' }))
  await log.sessions.release(session)
  await crashSafe(log, 'c').generateText(answering('It is settled.'))
  const page = await tab()
  const textsOf = (messages) => messages.map(({ parts }) => parts.at(-1).text)
  expect([textsOf(page.shown), (await load()).authors]).toEqual([
    ['Hello.', 'From the model.', 'Bob here.', 'It is settled.'],
    { [page.shown[2].id]: 'bob' },
  ])
  await page.regenerate()
  expect([(await load()).messages, textsOf(page.shown).slice(2)]).toEqual([
    page.shown,
    ['Bob here.', 'From the model.'],
  ])
})

test('after clearSession no prompt is refused, and an item that was popped is gone from the page too', async () => {
  const log = await openStore()
  const { session } = openaiAgents.crashSafe(log, 's')
  await session.addItems([{ role: 'user', content: 'q1' }, items.says('a1')])
  await session.clearSession()
  await session.addItems([{ role: 'user', content: 'q2' }, items.says('a2')])
  await session.popItem()
  const { messages, ...others } = await crashSafe(log, 's').load()
  expect([gist(messages).map(([, text]) => text), others]).toEqual([['q1', 'a1', 'q2'], { status: 'idle' }])
})

test.each([
  ['as it came', undefined, 2],
  ['paced', smoothStream({ delayInMs: null }), 2],
  [
    'changed',
    () =>
      new TransformStream({
        transform: (part, out) => out.enqueue(part.text ? { ...part, text: `${part.text}!` } : part),
      }),
    3,
  ],
])(
  'the page’s copy of a stream that is %s is stored only where it differs',
  async (_, experimental_transform, copies) => {
    const model = scriptedModel([[calls('c1', 'look', { at: 'giraffe' })], [says('A zebra it is')]])
    const tools = { look: tool({ inputSchema, execute: () => ({ seen: 'okapi' }) }) }
    const { log, tab, load } = await server({ model, tools, stopWhen: stepCountIs(2), experimental_transform })
    const page = await tab()
    await page.sendMessage({ text: 'Look.' })
    const { events } = await log.persistence.readFrom('c', 0)
    const forPage = JSON.stringify(events.filter(({ type }) => type === 'turnlog/ui'))
    expect([(await load()).messages, JSON.stringify(events).split('zebra').length - 1]).toEqual([page.shown, copies])
    expect(forPage).not.toMatch(/giraffe|okapi/)
  },
)

onBackends((newStore) => {
  test('search matches what the chat shows, across messages and in file names, with a snippet', async () => {
    const { log, tab, call } = await server(answering('Noted.'), newStore())
    const page = await tab()
    await page.sendMessage({ text: 'Hello.' })
    await page.sendMessage({
      text: 'We fly to Porto in May.',
      files: [
        {
          type: 'file',
          mediaType: 'image/png',
          filename: 'boarding-pass.png',
          url: `data:image/png;base64,${PICTURE}`,
        },
      ],
    })
    await page.sendMessage({ text: 'The giraffe is wrong.' })
    await page.sendMessage({ text: 'The budget is small.', messageId: page.messages[4].id })
    await crashSafe(log, 'child', { meta: { parentSession: 'c', origin: 'subagent' } }).generateText({
      ...answering('Fraud.'),
      prompt: 'Porto budget',
    })
    const search = async (words) => (await call('GET', `?q=${encodeURIComponent(words)}`)).json.items
    expect(await search('Porto budget')).toEqual([
      { id: 'c', title: 'Hello.', messageId: page.messages[2].id, snippet: expect.stringContaining('fly to Porto') },
    ])
    const counts = await Promise.all(
      ['boarding', 'giraffe', 'fraud', 'Porto giraffe', 'hel budget', '???'].map(
        async (words) => (await search(words)).length,
      ),
    )
    expect(counts).toEqual([1, 0, 0, 0, 1, 0])

    const messageId = (await crashSafe(log, 'child').load()).messages[0].id
    const requests = [
      ['GET', ''],
      ['GET', '/stream'],
      ['POST', '', { messages: [user('u', 'hi')] }],
      ['PATCH', '', { title: 'Mine' }],
      ['DELETE', ''],
      ...['stop', 'rate', 'rewind', 'select', 'branch'].map((action) => [
        'POST',
        `/${action}`,
        { messageId, rating: 'up' },
      ]),
    ]
    for (const [method, path, body] of requests)
      expect([method, path, (await call(method, `/child${path}`, body)).status]).toEqual([method, path, 404])
  })

  test('the pages of a search give each chat once, last active first', async () => {
    const { call } = await server(answering('Noted.'), newStore())
    const ids = ['a', 'b', 'c', 'd', 'e']
    for (const id of ids)
      await call('POST', `/${id}`, {
        messages: [user('u', id === 'c' ? 'other' : 'one two three four five six seven eight zebra')],
      }).then(() => sleep(2))
    const found = []
    for (let cursor = ''; cursor !== undefined;) {
      const { items: some, nextCursor } = (await call('GET', `?q=zebra&limit=2${cursor && `&cursor=${cursor}`}`)).json
      found.push(some.map(({ id }) => id))
      cursor = nextCursor
    }
    expect(found).toEqual([
      ['e', 'd'],
      ['b', 'a'],
    ])
  })

  test.each(['root', 'leaf'])(
    'erasing from the %s reaches past a deleted branch, and each branch’s title',
    async (from) => {
      const { root, log, call } = await server(answering('Noted.'), newStore())
      root.titles.register(firstPromptTitles(asTitleModel(scriptedModel(() => sleep(30, [says('About qzxvplugh')])))))
      await call('POST', '/root', { messages: [user('m', 'It is qzxvplugh')] })
      await vi.waitFor(async () => expect((await call('GET', '')).json.items[0].title).toBe('About qzxvplugh'))
      await crashSafe(log, 'root').branch('m', 'middle')
      for (const leaf of ['leaf', 'sister']) await crashSafe(log, 'middle').branch('m', leaf)
      await call('DELETE', '/middle')
      const { changed } = await eraseMessage(log, from, 'm')
      expect([changed.map(({ id }) => id).sort(), await placesHolding(root.root, 'zxvplugh')]).toEqual([
        ['leaf', 'root', 'sister'],
        [],
      ])
    },
  )
})

test('a title that was being written during an erasure is dropped', async () => {
  const { root, log, call } = await server()
  let finish
  root.titles.register(
    firstPromptTitles(asTitleModel(scriptedModel(() => new Promise((resolve) => (finish = resolve))))),
  )
  await call('POST', '/c', { messages: [user('m', 'It is qzxvplugh')] })
  await eraseText(log, 'c', 'qzxvplugh')
  finish([says('About qzxvplugh')])
  await root.close()
  expect(await placesHolding(root.root, 'zxvplugh')).toEqual([])
})

test('a branch that races a delete is made, or the chat is not found', async () => {
  const first = await server()
  const second = await server(undefined, first.root.root)
  const statuses = new Set()
  for (let round = 0; round < 30; round++) {
    await first.call('POST', `/c${round}`, { messages: [user('m', 'Hello.')] })
    const branching = sleep(round % 15).then(() => first.call('POST', `/c${round}/branch`, { messageId: 'm' }))
    await sleep(6).then(() => second.call('DELETE', `/c${round}`))
    statuses.add((await branching).status)
  }
  expect([201, 404]).toEqual(expect.arrayContaining([...statuses]))
})

describe('an export in a provider’s format', () => {
  const exported = async (log, format) => {
    const notes = []
    return { ...(await exportChat(log, 's', { format, onNote: (note) => notes.push(note) })), notes: notes.join('\n') }
  }

  test('has no blank text, empty message, odd id or file that the provider refuses', async () => {
    const log = await openStore()
    const chat = crashSafe(log, 's')
    const png = Buffer.from('\x89PNG picture', 'latin1')
    const content = [
      { type: 'image', image: png },
      { type: 'file', mediaType: 'image/svg+xml', filename: 'a.svg', data: Buffer.from('<svg/>') },
      { type: 'file', mediaType: 'application/zip', data: Buffer.from('PK') },
    ]
    await chat.generateText({
      model: scriptedModel([[{ type: 'reasoning', text: 'Hm.' }]]),
      messages: [{ role: 'user', content }],
    })
    const tools = { look: tool({ inputSchema, execute: () => 'seen' }) }
    for (const prompt of ['Look.', 'Again.'])
      await chat.generateText({ model: scriptedModel([[says(''), calls('functions.look:0', 'look')]]), tools, prompt })
    const { messages, notes } = await exported(log, 'anthropic')
    const exchange = (id) => [
      { role: 'assistant', content: [{ type: 'tool_use', id, name: 'look', input: {} }] },
      { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: 'seen' }] },
    ]
    expect(messages).toEqual([
      {
        role: 'user',
        content: [
          { type: 'image', source: { type: 'base64', media_type: 'image/png', data: png.toString('base64') } },
          says('[a.svg]\n<svg/>'),
        ],
      },
      { role: 'user', content: 'Look.' },
      ...exchange('call_0'),
      { role: 'user', content: 'Again.' },
      ...exchange('call_1'),
    ])
    expect(notes).toMatch(/svg.*written as text\n.*zip.*left out\n.*reasoning/)
  })

  test('keeps a system message in its place', async () => {
    const log = await openStore()
    const messages = ['system', 'user', 'system', 'assistant'].map((role, index) => ({ role, content: `m${index}` }))
    await importChat(log, { id: 's', messages }, { format: 'openai' })
    expect(await exported(log, 'anthropic')).toMatchObject({
      system: 'm0',
      messages: messages.slice(1),
      notes: expect.stringContaining('keeps its place'),
    })
  })
})
