import { jsonSchema, readUIMessageStream, stepCountIs, tool } from 'ai'
import { expect, test, vi } from 'vitest'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { addUnfinishedTurn, addTurn } from '../support/events.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

const inputSchema = jsonSchema({})
const tools = {
  look: tool({ inputSchema, execute: () => ({ seen: [1] }) }),
  fail: tool({ inputSchema, execute: () => Promise.reject(new Error('no luck')) }),
  pay: tool({ inputSchema, needsApproval: true, execute: () => 'paid' }),
}
const providerMetadata = { scripted: { signature: 's' } }
const ANSWERS = [
  [[says('Plain.')]],
  [
    [{ type: 'reasoning', text: 'Hm.', providerMetadata }, calls('c1', 'look', { at: 1 }), calls('c2', 'fail')],
    [{ ...says('Done.'), providerMetadata }],
  ],
  [
    [
      { ...calls('c3', 'web'), providerExecuted: true, dynamic: true },
      { type: 'tool-result', toolCallId: 'c3', toolName: 'web', result: { hits: 2 } },
      { type: 'source', sourceType: 'url', id: 's1', url: 'https://example.com/' },
      { type: 'source', sourceType: 'document', id: 's2', mediaType: 'text/plain', title: 'Notes' },
      { type: 'file', mediaType: 'image/png', data: { type: 'data', data: new Uint8Array([1, 2]) } },
    ],
  ],
  [[calls('c4', 'pay')]],
]

async function everyMessage(chat, limit) {
  let page = await chat.load({ limit })
  const messages = [...page.messages]
  while (page.before !== undefined) {
    expect(page.messages).toHaveLength(limit)
    page = await chat.load({ limit, before: page.before })
    expect([page.messages.length > 0, page.resumeFrom]).toEqual([true, undefined])
    messages.unshift(...page.messages)
  }
  return messages
}

test.each(ANSWERS.map((script, index) => [index, script]))(
  'answer %i loads as the SDK reads its stream',
  async (_, script) => {
    const chat = crashSafe(await openStore(), 's')
    await chat.generateText({ model: scriptedModel(script), tools, stopWhen: stepCountIs(2), prompt: 'Go.' })
    const loaded = (await chat.load()).messages[1]
    let read
    for await (read of readUIMessageStream({
      stream: chat.reconnect(Number(loaded.id.split('-')[1])),
      terminateOnError: true,
    }));
    expect(loaded).toEqual(read)
  },
)

onBackends(
  (newStore, backend) => {
    test('the pages of a chat join into the whole, while it is idle, running and crashed', async () => {
      const log = await openStore(newStore())
      const chat = crashSafe(log.tenant('a'), 's')
      for (const script of [...ANSWERS.slice(0, 3), [], [[]], ...ANSWERS])
        await chat
          .generateText({ model: scriptedModel(script), tools, stopWhen: stepCountIs(2), prompt: 'Go.' })
          .catch(() => {})
      const checkPages = async (count) => {
        const { messages } = await chat.load()
        expect(messages).toHaveLength(count)
        for (const limit of [1, 2, 3, 7, 50]) expect(await everyMessage(chat, limit)).toEqual(messages)
      }
      // The prompt that failed was given again, and is shown once.
      await checkPages(15)
      const session = addUnfinishedTurn(addTurn(await log.sessions.resume('s')))
      await log.sessions.flush(session)
      await checkPages(17)
      expect((await chat.load({ limit: 1 })).resumeFrom).toBe((await chat.load()).resumeFrom ?? 'a seq')
      await log.sessions.release(session)
      await checkPages(18)
      expect((await chat.load({ limit: 1 })).messages[0].parts.at(-1).state).toBe('output-error')
    })

    test.runIf(backend !== 'files')('the newest messages are read without the earlier ones', async () => {
      const log = await openStore(newStore())
      const session = log.sessions.create('s')
      for (let turn = 0; turn < 40; turn++) await log.sessions.flush(addTurn(session))
      const { backend: parts } = log.sessions.core
      const [read, readTail] = [vi.spyOn(parts, 'read'), vi.spyOn(parts.tails, 'readTail')]
      await crashSafe(log, 's').load({ limit: 4 })
      expect([read.mock.calls.length, readTail.mock.settledResults.map(({ value }) => value.from)]).toEqual([
        0,
        [37 * 9],
      ])
    })
  },
  ['files', 'sqlite', 'postgres'],
)
