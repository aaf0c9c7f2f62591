import fs from 'node:fs'
import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogle } from '@ai-sdk/google'
import { createMistral } from '@ai-sdk/mistral'
import { createOpenAI } from '@ai-sdk/openai'
import { Agent } from '@openai/agents-core'
import { convertToModelMessages, generateText, jsonSchema, tool } from 'ai'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import {
  diagnose,
  eraseMessage,
  eraseText,
  exportChat,
  exportChats,
  importChat,
  importChats,
  pruneSessions,
} from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import * as agents from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { chatAgent } from '../support/chat-agent.js'
import { CHATS, PICTURE, SAMPLES } from '../support/foreign-chats.js'
import { lines } from '../support/files.js'
import { Page, plain } from '../support/page.js'
import { turnlog } from '../support/processes.js'
import { startApis } from '../support/providers/server.js'
import * as items from '../support/scripted-agents.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { openStore, putFile, scratch } from '../support/stores.js'
import { placesHolding } from '../support/traces.js'

const FORMATS = Object.keys(SAMPLES)
const user = (id, text) => ({ id, role: 'user', parts: [{ type: 'text', text }] })
const pageOf = (chat, messages) =>
  new Page('s', { fetch: (_, { body }) => chat.respond(JSON.parse(body), chatAgent()) }, messages)

onBackends(
  (newStore) => {
    test.each(FORMATS)(
      '%s: import and then export gives equal messages, and a second import changes nothing',
      async (format) => {
        const log = (await openStore(newStore())).tenant('ann')
        let count = 0
        const property = fc.asyncProperty(CHATS[format], async (given) => {
          const chat = { ...plain(given), id: `chat-${count++}` }
          expect(await importChat(log, chat, { format })).toMatchObject({ id: chat.id, isNew: true })
          const exported = await exportChat(log, chat.id, { format })
          expect([exported.system, exported.messages]).toEqual([chat.system, chat.messages])
          for (const again of [chat, exported]) expect((await importChat(log, again, { format })).isNew).toBe(false)
        })
        await fc.assert(property, { seed: 18, numRuns: 60, examples: [[SAMPLES[format]]] })
        expect((await diagnose(log)).faults.filter(({ kind }) => kind !== 'request')).toEqual([])
      },
    )

    test('chats keep their tenant, title, labels and last activity, and a bad one stops no other', async () => {
      const log = await openStore(newStore())
      const chat = (id, updatedAt, more) => ({
        id,
        tenant: 7,
        createdAt: '2020-01-01',
        updatedAt,
        ...SAMPLES.openai,
        ...more,
      })
      const chats = [
        chat('seconds', 1_600_000_000, { title: ' A\ntitle ', labels: { pinned: 'yes' }, owner: 'x' }),
        chat('bad', 0, { messages: [{ role: 'robot', content: 'x' }] }),
        chat('newest', new Date()),
        null,
        chat('by-message', undefined, { messages: [{ ...user('u', 'Hi'), createdAt: '2021-01-01T00:00:00Z' }] }),
        chat('when', 'yesterday'),
      ]
      const report = await importChats(log, chats)
      expect(report).toMatchObject({
        imported: 3,
        notes: { 'a chat\'s key "owner" has no place, and was left out': 1 },
      })
      expect(report.problems).toEqual([
        { position: 2, id: 'bad', message: expect.stringContaining('message 1: its role') },
        { position: 4, message: 'a chat must be an object, and is null' },
        { position: 6, id: 'when', message: expect.stringContaining('updatedAt must be') },
      ])
      const { items: listed } = await log.tenant('7').query.pageSessions()
      expect(listed.map(({ header }) => header.id)).toEqual(['newest', 'by-message', 'seconds'])
      expect(listed[2]).toMatchObject({
        title: 'A title',
        labels: { pinned: 'yes' },
        lastActivity: 1.6e12,
        state: 'idle',
      })
      expect((await pruneSessions(log, { before: Date.parse('2020-12-01'), dryRun: true })).removed).toEqual([
        'seconds',
      ])

      const other = await openStore(newStore())
      await importChats(other, exportChats(log.tenant('7'), { format: 'anthropic' }))
      const gist = ({ header, title, labels, lastActivity }) => ({ header, title, labels, lastActivity })
      expect((await other.query.pageSessions()).items.map(gist)).toEqual(listed.map(gist))
      expect(await exportChats(log.tenant('8'), { format: 'ui' }).next()).toEqual({ done: true })
    })

    test('an import that is repeated while the chat is in use, or after it went on, changes nothing; other content is refused', async () => {
      const store = await openStore(newStore())
      const [log, { messages }] = [store.tenant('ann'), SAMPLES.ui]
      const chat = crashSafe(log, 's')
      expect(
        (await Promise.all([chat.import(messages), chat.import(messages)])).filter(({ isNew }) => isNew),
      ).toHaveLength(1)
      await pageOf(chat, messages).regenerate()
      const running = await log.sessions.acquire('s')
      expect((await chat.import(messages)).isNew).toBe(false)
      await log.sessions.release(running)
      const refused = { name: 'SessionExistsError' }
      await expect(chat.import([user('u1', 'Other')])).rejects.toMatchObject(refused)
      await expect(crashSafe(store.tenant('bob'), 's').import(messages)).rejects.toMatchObject(refused)
      await expect(importChat(store, { id: 's', tenant: 'bob', messages })).rejects.toMatchObject(refused)
      await expect(importChat(log, { tenant: 'bob', messages })).rejects.toThrow('another')
    })

    test.each(FORMATS)('%s: erasing reaches what an import keeps for export', async (format) => {
      const log = await openStore(newStore())
      await importChat(log, { id: 's', ...SAMPLES[format] })
      await eraseText(log, 's', 'Oslo')
      expect((await importChat(log, { id: 's', ...SAMPLES[format] })).isNew).toBe(false)
      expect(await placesHolding(log.root, 'Oslo')).toEqual([])
      // Anthropic's format has no place for reasoning that has lost its signature.
      const unsigned = (value) =>
        JSON.stringify(value, (_, field) => field?.filter?.(({ type }) => type !== 'thinking') ?? field)
      expect(unsigned((await exportChat(log, 's', { format })).messages)).toBe(
        unsigned(SAMPLES[format].messages).replaceAll('Oslo', '[erased]'),
      )
      for (const { type, seq } of (await log.persistence.readFrom('s', 0)).events)
        if (/message$|result$/.test(type)) await eraseMessage(log, 's', seq)
      for (const gone of ['a picture', 'degrees', 'Cold']) expect(await placesHolding(log.root, gone), gone).toEqual([])
    })
  },
  ['files', 'sqlite', 'postgres'],
)

describe('UI messages', () => {
  const tools = {
    weather: tool({
      inputSchema: jsonSchema({}),
      toModelOutput: ({ output }) => ({ type: 'text', value: `as text: ${JSON.stringify(output)}` }),
    }),
  }

  test('load gives equal messages, a page at a time too, and the next request is what the SDK makes of them', async () => {
    const log = await openStore('sqlite::memory:')
    let count = 0
    const property = fc.asyncProperty(CHATS.ui, async (given) => {
      const { messages } = plain(given)
      const chat = crashSafe(log, `chat-${count++}`)
      await chat.import(messages, { tools })
      const paged = []
      for (let page = {}, isFirst = true; isFirst || page.before !== undefined; isFirst = false) {
        page = await chat.load({ limit: 2, before: page.before })
        paged.unshift(...page.messages)
      }
      expect(plain(paged)).toEqual(messages)

      const [alone, recorded] = [0, 1].map(() => scriptedModel([[says('Yes.')]]))
      const sent = [...messages.filter(({ role }) => role !== 'system'), user('next', 'Next?')]
      await generateText({ model: alone, messages: await convertToModelMessages(sent, { tools }) })
      await chat.generateText({ model: recorded, prompt: 'Next?' })
      const asBytes = (key, value) =>
        value?.type === 'data'
          ? Buffer.from(value.data, 'base64').toString()
          : key === 'originalUrl'
            ? undefined
            : value
      expect(JSON.parse(JSON.stringify(recorded.prompts, asBytes))).toEqual(
        JSON.parse(JSON.stringify(alone.prompts, asBytes)),
      )
    })
    await fc.assert(property, { seed: 18, numRuns: 150, examples: [[SAMPLES.ui]] })
  })

  test('a chat that waits for approval can be approved, edited and branched after it has moved', async () => {
    const earlier = pageOf(crashSafe(await openStore(), 's'))
    for (const text of ['look', 'think', 'pay']) await earlier.sendMessage({ text })
    const chat = crashSafe(await openStore(), 's')
    await chat.import(earlier.shown)
    expect(plain(await chat.load())).toEqual({ messages: earlier.shown, status: 'waiting' })

    const page = pageOf(chat, earlier.shown)
    await page.addToolApprovalResponse({ id: page.partsIn('approval-requested')[0].approval.id, approved: true })
    await page.sendMessage()
    expect([page.partsIn('output-available')[0].output, plain((await chat.load()).messages)]).toEqual([
      'paid',
      page.shown,
    ])
    await chat.branch(page.shown[1].id, 'fork')
    await page.sendMessage({ text: 'Other', messageId: page.shown[2].id })
    expect([page.shown.length, plain((await chat.load()).messages)]).toEqual([4, page.shown])
  })

  test('messages of AI SDK 4 are refused, and chats with no id that differ only in their titles are two', async () => {
    const log = await openStore()
    await expect(importChat(log, [{ role: 'assistant', content: '', toolInvocations: [] }])).rejects.toThrow('AI SDK 4')
    expect(
      (
        await importChats(
          log,
          ['a', 'b'].map((title) => ({ title, messages: [user('u', 'Hi')] })),
        )
      ).imported,
    ).toBe(2)
  })

  test('a missing or repeated id is replaced, and what cannot be sent is reported', async () => {
    const chat = crashSafe(await openStore(), 's')
    const parts = [{ type: 'file', mediaType: 'image/png', url: '/uploads/a.png' }, { type: 'tool-invocation' }]
    const { notes } = await chat.import([
      { ...user('u', 'Hi'), parts },
      { id: '', role: 'assistant', parts },
      user('u', 'Again'),
    ])
    const { messages } = await chat.load()
    expect([new Set(messages.map(({ id }) => id)).size, messages[0].parts, notes.length]).toEqual([3, parts, 3])
  })
})

describe('providers', () => {
  const MODELS = {
    anthropic: (at) => createAnthropic(at('anthropic'))('claude-sonnet-4-5'),
    responses: (at) => createOpenAI(at('openai'))('gpt-5'),
    chat: (at) => createOpenAI(at('openai')).chat('gpt-5'),
    mistral: (at) => createMistral(at('mistral'))('mistral-large-latest'),
    gemini: (at) => createGoogle(at('google'))('gemini-3-pro-preview'),
  }

  test.each(FORMATS)(
    '%s: each takes the imported chat at the first try, with its picture and its result',
    async (format) => {
      const [apis, log] = [await startApis(), await openStore()]
      const tools = { weather: tool({ inputSchema: jsonSchema({ type: 'object', properties: {} }) }) }
      for (const [id, make] of Object.entries(MODELS)) {
        await importChat(log, { id, ...SAMPLES[format] })
        await crashSafe(log, id).generateText({ model: make(apis.at), tools, prompt: 'And tomorrow?' })
      }
      expect([apis.broken, apis.bodies.map((body) => body.includes(PICTURE) && body.includes('degrees'))]).toEqual([
        [],
        Array(5).fill(true),
      ])

      const model = new items.ScriptedModel([[items.says('Yes.')]])
      await agents.crashSafe(log, 'chat').run(new Agent({ name: 'main', model }), 'More?')
      expect(model.inputs[0][0].content[1]).toEqual({ type: 'input_image', image: `data:image/png;base64,${PICTURE}` })
    },
  )

  test('a recorded chat is exported without what was taken back, in a form that each provider takes', async () => {
    const [apis, log] = [await startApis(), await openStore()]
    const page = pageOf(crashSafe(log, 's'))
    await page.sendMessage({
      text: 'look',
      files: [{ type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${PICTURE}` }],
    })
    await page.sendMessage({ text: 'withdrawn' })
    await page.sendMessage({ text: 'pay', messageId: page.shown[2].id })
    await page.addToolApprovalResponse({ id: page.partsIn('approval-requested')[0].approval.id, approved: true })
    await page.sendMessage({ text: 'think' })
    for (const [format, path] of [
      ['openai', 'openai/chat/completions'],
      ['anthropic', 'anthropic/messages'],
    ]) {
      const notes = []
      const { messages } = await exportChat(log, 's', { format, onNote: (note) => notes.push(note) })
      const body = JSON.stringify({
        model: 'm',
        tools: [{ name: 'look' }],
        messages: [...messages, { role: 'user', content: 'More' }].map((message) =>
          format === 'anthropic' && typeof message.content === 'string'
            ? { ...message, content: [{ type: 'text', text: message.content }] }
            : message,
        ),
      })
      expect((await fetch(apis.at(path).baseURL, { method: 'POST', body })).status).toBe(200)
      expect([body.includes(PICTURE), body.includes('paid'), body.includes('withdrawn')]).toEqual([true, true, false])
      expect(notes.join()).toContain('a file in an answer')
    }
  })
})

describe('the commands', () => {
  test('JSON Lines go in, bad lines are named, and a tenant comes out', () => {
    const [root, other, file] = [scratch(), scratch(), `${scratch()}/chats.jsonl`]
    const chats = FORMATS.map((id) => ({ id, tenant: id === 'ui' ? 'bob' : 'ann', ...SAMPLES[id] }))
    putFile(file, `\ufeff{"id": "cut\n\n${lines(chats)}\n{"id":"x"}\n`.replaceAll('\n', '\r\n'))
    const { status, stdout, stderr } = turnlog('import', file, '--store', root)
    expect([status, stdout]).toEqual([1, 'imported 3 chats\n'])
    expect(stderr).toMatch(
      /in 3 chats: a system prompt is kept[^]*line 1: it is not valid JSON\n.*line 7, chat "x": messages must be an array/,
    )
    expect(turnlog('import', file, '--store', root).stdout).toBe('imported 0 chats; the store had 3 chats already\n')

    expect(
      turnlog('export', '--all', '--tenant', 'ann', '--format', 'openai', '-o', `${file}.out`, '--store', root).status,
    ).toBe(0)
    const exported = fs.readFileSync(`${file}.out`, 'utf8').trim().split('\n').map(JSON.parse)
    expect(exported.map(({ id }) => id).sort()).toEqual(['anthropic', 'openai'])
    expect(exported.find(({ id }) => id === 'openai').messages).toEqual(SAMPLES.openai.messages)
    expect(turnlog('import', `${file}.out`, '--store', other).stdout).toBe('imported 2 chats\n')
  })

  test('one array of messages goes in, with an id or without', () => {
    const [root, file] = [
      scratch(),
      putFile(`${scratch()}/chat.json`, JSON.stringify(SAMPLES.openai.messages, null, 2)),
    ]
    const { stdout } = turnlog('import', file, '--store', root)
    expect([stdout, turnlog('import', file, '--store', root).stdout]).toEqual([
      expect.stringMatching(/^chat-\w{16}\n$/),
      stdout,
    ])
    expect(turnlog('import', file, '--id', 'mine', '--store', root).stdout).toBe('mine\n')
    expect(JSON.parse(turnlog('export', 'mine', '--format', 'anthropic', '--store', root).stdout).system).toBe(
      'Be brief.',
    )
    fs.truncateSync(file, 100)
    expect(turnlog('import', file, '--store', root).stderr).toContain('neither valid JSON nor JSON Lines')
  })
})
