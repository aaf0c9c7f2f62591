import { cpSync } from 'node:fs'
import { jsonSchema } from 'ai'
import { expect, test } from 'vitest'
import {
  eraseMessage,
  eraseText,
  importChat,
  importSession,
  moveSession,
  repairSession,
  vacuum,
} from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { calls, scriptedModel } from '../../test/support/scripted-model.js'
import { chatAgent } from '../../test/support/chat-agent.js'
import { SAMPLES } from '../../test/support/foreign-chats.js'
import { plant } from '../../test/support/planted.js'
import { Page } from '../../test/support/page.js'
import { addConversation, CONFIG } from '../../test/support/events.js'
import { copyOfReference, hasReference } from '../../test/support/reference.js'
import { inStore, openStore, scratch, storedEvents } from '../../test/support/stores.js'
import { openDsh } from '../dsh.mjs'

async function expectDshResumes(root) {
  const dsh = await openDsh(root)
  const headers = await dsh.persistence.list()
  for (const { id } of headers) {
    const events = await storedEvents(root, id)
    expect((await dsh.resume(id)).events.slice(0, events.length), id).toEqual(events)
  }
  await dsh.close()
  return headers.length
}

test.skipIf(!hasReference)('dsh resumes every repaired log', async () => {
  const damaged = copyOfReference('damaged/store')
  const ids =
    'unknown-type false-repair end-seed-collision repeated-batch diverged-writers packed-overlap message-without-id empty-call-id bad-checksum bad-block-length lost-prefix no-header'.split(
      ' ',
    )
  const root = scratch()
  for (const id of ids) cpSync(`${damaged}/--work--/${id}`, `${root}/--work--/${id}`, { recursive: true })
  for (const id of ids)
    await inStore(root, (log) => repairSession(log, id, { force: true, ignoreTypes: ['acme/note'] }))
  expect(await expectDshResumes(root)).toBe(ids.length + 1)
})

test.skipIf(!hasReference)('dsh resumes what was imported from its later formats', async () => {
  const [later, log] = [await openStore(copyOfReference('corpus/later')), await openStore()]
  for (const { id, version } of await later.persistence.list())
    await importSession(log, { file: `${later.root}/--work--/${id}/session.v${version}.jsonl` })
  expect(await expectDshResumes(log.root)).toBe(5)
})

test('dsh resumes a log that was vacuumed and moved', async () => {
  const log = await openStore()
  const session = log.sessions.create('s')
  await addConversation(log, session, { turns: 15 })
  await log.sessions.release(session)
  await vacuum(log)
  await moveSession(log, 's', '/some where')
  expect(await expectDshResumes(log.root)).toBe(1)
})

test('dsh resumes a compacted log with the same messages', async () => {
  const log = await openStore()
  const session = log.sessions.create('s')
  const recorder = log.recorder(session)
  for (const prompt of ['one', 'two', 'three'])
    await recorder.run({ prompt, config: CONFIG, model: () => 'word '.repeat(100) })
  await expect(recorder.compact({ budget: 300, summarize: () => '' })).rejects.toThrow('empty')
  expect(await recorder.compact({ budget: 300, summarize: () => 'gist' })).toMatchObject({ replacedMessages: 4 })
  await log.close()
  const dsh = await openDsh(log.root)
  expect((await dsh.resume('s')).deriveMessages()).toEqual(session.deriveMessages())
  await dsh.close()
})

test('dsh lists and resumes what the AI SDK recorded, with a file and an open approval', async () => {
  const log = await openStore()
  const model = scriptedModel([
    [{ type: 'reasoning', text: 'Hm', providerMetadata: { p: { s: 1 } } }, calls('c', 'rm')],
  ])
  const messages = [{ role: 'user', content: [{ type: 'file', mediaType: 'text/csv', data: Buffer.from('a,b') }] }]
  const tools = { rm: { inputSchema: jsonSchema({}), execute() {} } }
  await (
    await crashSafe(log, 's').streamText({ model, messages, tools, toolApproval: { rm: 'user-approval' } })
  ).text
  await log.close()
  expect(await expectDshResumes(log.root)).toBe(1)
})

test('dsh resumes a chat that was rated, regenerated, and edited before a summary, with the same messages', async () => {
  const log = await openStore()
  const chat = crashSafe(log, 's', { compaction: { budget: 150, summarize: () => 'Gist.' } })
  const page = new Page('s', { fetch: (_, { body }) => chat.respond(JSON.parse(body), chatAgent()) })
  for (let turn = 0; turn < 5; turn++) await page.sendMessage({ text: 'look', metadata: { turn } })
  await chat.rate(page.lastMessage.id, 'up')
  await page.regenerate()
  await chat.rewind(page.messages[2].id)
  const session = await log.sessions.resume('s')
  const messages = session.deriveMessages()
  await log.sessions.release(session)
  expect(messages.map(({ source }) => source.restoredFrom)).toEqual(Array.from({ length: 6 }, () => expect.any(Number)))
  expect(await expectDshResumes(log.root)).toBe(1)
  const dsh = await openDsh(log.root)
  expect((await dsh.resume('s')).deriveMessages()).toEqual(messages)
  await dsh.close()
})

test('dsh resumes imported chats, and sessions from which a text and every message were erased', async () => {
  const log = await openStore()
  await plant(log, 'hunter2')
  for (const [id, chat] of Object.entries(SAMPLES)) await importChat(log, { id, title: 'Moved', ...chat })
  await eraseText(log, 'chat', 'hunter2')
  for (const id of ['chat', 'ui', 'anthropic'])
    for (const { type, seq } of await storedEvents(log.root, id))
      if (/message$|result$/.test(type)) await eraseMessage(log, id, seq)
  expect(await expectDshResumes(log.root)).toBe(8)
})
