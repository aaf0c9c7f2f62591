// Versions, and the writes of tabs that have fallen behind.
import { describe, expect, test, vi } from 'vitest'
import { planFor } from '../../src/chat/plan.ts'
import { eraseText, exportChat, repairSession, textOf } from '../../src/index.ts'
import { chatRoutes, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { chatAgent } from '../support/chat-agent.js'
import { CONFIG } from '../support/events.js'
import { gist } from '../support/page.js'
import { clientOf, codeOf, user } from '../support/routes.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { openStore, scratch } from '../support/stores.js'

vi.spyOn(console, 'error').mockImplementation(() => {})

const textsOf = (messages) => gist(messages).map(([, text]) => text)

async function server(options = {}, store = undefined) {
  const log = await openStore(store)
  const model = scriptedModel(() => [says(`a${model.prompts.length}`)])
  const client = clientOf(chatRoutes({ log, tenant: () => 'ann', agent: { model }, ...options }))
  const tab = await client.tab()
  const stored = async () => textsOf((await client.load()).messages)
  return { log, model, ...client, first: tab, stored }
}

async function ask(page, ...texts) {
  for (const text of texts) await page.sendMessage({ text })
}

onBackends((newStore) => {
  test('an earlier version comes back with all that followed it, across a summary, and its ids hold', async () => {
    const compaction = { budget: 45, summarize: () => 'Gist.' }
    const { first, load, call, stored, tab, model } = await server({ compaction }, newStore())
    await ask(first, 'q1', 'q2', 'q3', 'q4', 'q5', 'q6')
    const [long, sentForLong] = [await stored(), JSON.stringify(model.prompts.at(-1))]
    await first.sendMessage({ text: 'other', messageId: first.messages[2].id })
    const [ids] = Object.values((await load()).versions)
    expect([sentForLong.includes('Gist.'), ids[1]]).toEqual([true, first.messages[2].id])

    for (let round = 0; round < 2; round++)
      expect((await call('POST', '/c/select', { messageId: ids[0] })).status).toBe(204)
    expect([await stored(), (await load()).versions]).toEqual([long, { [ids[0]]: ids }])
    await ask(await tab(), 'q7')
    expect(JSON.stringify(model.prompts.at(-1))).toMatch(/^(?!.*other).*Gist.*a6.*q7/)

    await call('POST', '/c/select', { messageId: ids[1] })
    await ask(await tab(), 'more')
    expect(textsOf(model.prompts.at(-1))).toEqual(['q1', 'a1', 'other', 'a7', 'more'])
    await call('POST', '/c/select', { messageId: ids[0] })
    expect(await stored()).toEqual([...long, 'q7', 'a8'])
    expect((await call('POST', '/c/select', { messageId: 'none' })).json.code).toBe('message_not_found')
  })
})

test('a version that waits for approval can be approved once it is current again, and only once', async () => {
  const runs = []
  const options = chatAgent({ onRun: (id) => runs.push(id) })
  const { first, call, tab, load } = await server({ agent: (_, context) => options(context) })
  await ask(first, 'pay')
  const messageId = first.lastMessage.id
  await first.regenerate()
  await call('POST', '/c/select', { messageId })
  const [page, stale] = [await tab(), await tab()]
  expect((await load()).status).toBe('waiting')
  for (const each of [page, stale]) {
    await each.addToolApprovalResponse({ id: each.partsIn('approval-requested')[0].approval.id, approved: true })
    await each.sendMessage()
    await call('POST', '/c/select', { messageId: first.lastMessage.id })
    await call('POST', '/c/select', { messageId })
  }
  expect([runs.length, (await load()).messages, stale.shown]).toEqual([1, page.shown, page.shown])
})

test('the recorder selects by the id of a step, and a repair leaves that as it is', async () => {
  const log = await openStore()
  const session = log.sessions.create('s')
  const recorder = log.recorder(session)
  const { message } = await recorder.run({ prompt: 'q', config: CONFIG, model: () => ['first ', 'answer'] })
  await recorder.rewind(message.id)
  await recorder.run({ config: CONFIG, model: () => 'second answer' })
  await recorder.selectVersion(message.id)
  expect(session.deriveMessages().map(textOf)).toEqual(['q', 'first answer'])
  await log.sessions.release(session)
  await repairSession(log, 's')
  expect(textsOf((await crashSafe(log, 's').load()).messages)).toEqual(['q', 'first answer'])
})

test('the export for a user has the prompts that were edited away, and every comment', async () => {
  const { first, call, log } = await server()
  await ask(first, 'q1', 'q2')
  const [, answer, prompt] = first.shown
  for (const comment of ['Too short.', 'Fine after all.'])
    await call('POST', '/c/rate', { messageId: answer.id, rating: { comment } })
  await first.sendMessage({ text: 'other', messageId: prompt.id })
  const { messages, takenBack, ratings } = await exportChat(log, 'c', { format: 'ui' })
  expect([messages, textsOf(takenBack.map(({ message }) => message))]).toEqual([first.shown, ['q2', 'a2']])
  expect(takenBack.map(({ follows }) => follows)).toEqual([answer.id, takenBack[0].message.id])
  expect(ratings).toEqual(['Too short.', 'Fine after all.'].map((comment) => ({ messageId: answer.id, comment })))
})

describe('a tab that has fallen behind', () => {
  const goesOn = (page) => ask(page, 'q2', 'q3')
  const edits = (page) => page.sendMessage({ text: 'edited', messageId: page.messages[0].id })
  const regenerates = (page) => page.regenerate()
  const byName = (index, options) => (page) => page.regenerate({ messageId: page.messages[index].id, ...options })
  const seen = (page) => ({ body: { seenIds: page.messages.map(({ id }) => id) } })
  const editsWithSeen = (page) => page.sendMessage({ text: 'mine', messageId: page.messages[0].id }, seen(page))

  test.each([
    ['regenerates after later turns', goesOn, regenerates],
    ['regenerates after an edit', edits, regenerates],
    ['regenerates an answer that an edit took back', edits, byName(1)],
    ['regenerates from a prompt that was edited', edits, byName(0)],
    [
      'regenerates an answer that was replaced and followed',
      (page) => page.regenerate().then(() => goesOn(page)),
      byName(1),
    ],
    ['says what it has seen, and regenerates', goesOn, (page) => byName(1, seen(page))(page)],
    ['says what it has seen, and edits after later turns', goesOn, editsWithSeen],
    ['says what it has seen, and edits after an edit', edits, editsWithSeen],
  ])('%s, and is refused', async (_, meanwhile, act) => {
    const { first, tab, load } = await server()
    await ask(first, 'q1')
    await meanwhile(await tab())
    const before = await load()
    await act(first)
    expect([codeOf(first), await load()]).toEqual(['out_of_date', before])
  })

  test('has sent a prompt since, and still cannot take back what it never showed', async () => {
    const { first, tab } = await server()
    await ask(first, 'q1')
    await goesOn(await tab())
    await ask(first, 'q4')
    await editsWithSeen(first)
    expect(codeOf(first)).toBe('out_of_date')
  })

  test('says what it has seen, and cannot bring a deleted chat back with only prompts', async () => {
    const { first, call } = await server()
    await ask(first, 'q1')
    await call('DELETE', '/c')
    const { seenIds } = seen(first).body
    for (const body of [
      { messages: [user('p2', 'two'), user('p3', 'three')] },
      { messages: [user(seenIds[0], 'edited')], messageId: seenIds[0] },
    ])
      expect((await call('POST', '/c', { ...body, seenIds, trigger: 'submit-message' })).status).toBe(404)
  })

  test('names a message without saying what it has seen, and leaves a version', async () => {
    const { first, tab, load, call, stored } = await server()
    await ask(first, 'q1')
    await goesOn(await tab())
    const { id: messageId } = first.lastMessage
    await byName(1)(first)
    expect([await stored(), (await load()).versions]).toEqual([
      ['q1', 'a4'],
      { [first.lastMessage.id]: [messageId, first.lastMessage.id] },
    ])
    await call('POST', '/c/select', { messageId })
    expect(await stored()).toEqual(['q1', 'a1', 'q2', 'a2', 'q3', 'a3'])
  })

  test('repeats a regenerate that says what it has seen, and it runs once', async () => {
    const { first, call, model } = await server()
    await ask(first, 'q1')
    const body = {
      trigger: 'regenerate-message',
      messages: first.shown.slice(0, 1),
      seenIds: [first.lastMessage.id],
    }
    for (let round = 0; round < 2; round++) expect((await call('POST', '/c', body)).text).toContain('a2')
    expect(model.prompts).toHaveLength(2)
  })

  test.each([
    ['a prompt', (page) => ask(page, 'q2')],
    ['a regenerate', regenerates],
    ['a regenerate by name', byName(1)],
  ])('cannot bring a deleted chat back with %s', async (_, act) => {
    const { first, call } = await server()
    await ask(first, 'q1')
    await call('DELETE', '/c')
    await act(first)
    expect([codeOf(first), (await call('GET', '')).json.items]).toEqual(['chat_not_found', []])
  })

  test('is not taken for a new page that has a greeting of its own, or a prompt that never arrived', async () => {
    const { call } = await server()
    const messages = [{ ...user('hello', 'Welcome.'), role: 'assistant' }, user('lost', 'q0'), user('u', 'q1')]
    expect((await call('POST', '/c', { messages, trigger: 'submit-message' })).status).toBe(200)
  })

  test.each([
    ['a summary', { compaction: { budget: 30, summarize: () => 'Gist.' } }, 200],
    ['a rewind', {}, 409],
  ])('posts a prompt again after %s, and it is stored once', async (kind, options, status) => {
    const { first, call, model, stored } = await server(options)
    await ask(first, 'q1', 'q2', 'q3', 'q4', 'q5')
    if (kind === 'a rewind') await call('POST', '/c/rewind', { messageId: first.messages[2].id })
    const before = await stored()
    expect(JSON.stringify(model.prompts.at(-1)).includes('q2')).toBe(kind === 'a rewind')
    for (const body of [{ messages: first.shown.slice(1, 3) }, { message: first.shown[2] }])
      expect((await call('POST', '/c', body)).status).toBe(status)
    expect([await stored(), model.prompts.length]).toEqual([before, 5])
  })

  test('tells a new prompt from a summarised one after a restart, without reading the log', async () => {
    const store = scratch()
    const { first, log } = await server({ compaction: { budget: 2000, summarize: () => 'Gist.' } }, store)
    await ask(first, ...Array.from({ length: 12 }, (_, index) => `q${index} ${'word '.repeat(500)}`))
    await log.close()
    const again = await server({}, store)
    const session = await again.log.sessions.acquire('c', { history: false })
    const fetch = vi.spyOn(session.timeline.log, 'fetch')
    const { id } = first.messages[0]
    expect(session.deriveMessages().some((each) => each.id === id)).toBe(false)
    expect(await planFor({ id: 'c' }, session, { prompt: user('new', 'hi') })).toMatchObject({ prompt: { id: 'new' } })
    expect([fetch.mock.calls, session.timeline.state.mayHavePrompt(id)]).toEqual([[], true])
  })

  test.each([
    ['a retry', () => {}, (page) => page.sendMessage()],
    [
      'an edit of other words',
      () => {},
      (page) => page.sendMessage({ text: 'It’s hunter2!', messageId: page.messages[0].id }),
    ],
    ['a retry after another tab’s edit', edits, (page) => page.sendMessage()],
    [
      'an edit that changes nothing',
      () => {},
      (page) => page.sendMessage({ text: 'it is hunter2', messageId: page.messages[0].id }),
    ],
  ])('cannot bring erased text back with %s', async (_, meanwhile, act) => {
    const { first, tab, log } = await server()
    await ask(first, 'it is hunter2')
    first.messages = first.messages.slice(0, 1)
    await meanwhile(await tab())
    await eraseText(log, 'c', 'hunter2')
    await act(first)
    expect([codeOf(first), JSON.stringify(await log.persistence.readFrom('c', 0)).includes('hunter2')]).toEqual([
      'erased',
      false,
    ])
  })
})

test('a regenerate that fails with no output leaves the earlier answer within reach', async () => {
  let fails = false
  const model = scriptedModel(() => (fails ? Promise.reject(new Error('down')) : [says(`a${model.prompts.length}`)]))
  const { first, tab, load, call, stored } = await server({ agent: { model } })
  await ask(first, 'q1')
  const good = first.lastMessage.id
  fails = true
  await first.regenerate()
  expect((await load()).earlierAnswers).toEqual([good])
  fails = false
  const second = await tab()
  await ask(second, 'q2')
  const next = second.messages[1].id
  expect((await load()).versions).toEqual({ [next]: [good, next] })
  await call('POST', '/c/select', { messageId: good })
  expect([await stored(), (await load()).versions]).toEqual([['q1', 'a1'], { [good]: [good, next] }])
  await call('POST', '/c/select', { messageId: next })
  expect(await stored()).toEqual(['q1', 'q2', 'a3'])
})

test('search keeps to the labels that the list does', async () => {
  const { first, call } = await server()
  await ask(first, 'ostrich')
  await call('PATCH', '/c', { labels: { archived: 'yes' } })
  const found = async (filter) => (await call('GET', `?q=ostrich&label.archived=${filter}`)).json.items.length
  expect([await found(''), await found('yes')]).toEqual([0, 1])
})
