import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { providerMessages, Session, textOf } from '../../src/index.ts'
import { APPEND, assistantMessage, callBlock, CONFIG, resultMessage, text, userMessage } from '../support/events.js'
import { refusals } from '../support/provider-rules.js'
import { copyOfReference, hasReference } from '../support/reference.js'
import { inStore, openStore, scratch } from '../support/stores.js'

/** Loaded, because appending would refuse such an order. */
function sessionOf(...messages) {
  const events = messages.map((message, seq) => {
    const type =
      message.role === 'assistant'
        ? 'assistant/message'
        : message.source.kind === 'tool'
          ? 'tool/result'
          : 'user/message'
    return { type, seq, time: 0, data: type === 'user/message' ? message : { turn: 1, step: 1, message }, ...APPEND }
  })
  return Session.fromRestore('s', events, { version: 0, id: 's', createdAt: 0 })
}
const shapeOf = (messages) =>
  messages.map(({ content }) =>
    content
      .map((block) => (block.toolCallId ? `${block.toolCallId}=${textOf(block)}` : (block.id ?? block.text)))
      .join(),
  )

test('sound messages are sent as they are', () => {
  const session = sessionOf(
    userMessage('go'),
    assistantMessage([{ type: 'reasoning', text: '' }, callBlock('c')]),
    resultMessage('c'),
  )
  expect(providerMessages(session, CONFIG)).toEqual(session.deriveMessages())
})

test('a late result goes to its call, a repeated id is told apart, and a result with no call becomes text', () => {
  const session = sessionOf(
    assistantMessage([callBlock('c'), callBlock('c')]),
    resultMessage('c', 'first'),
    userMessage('approved'),
    resultMessage('c', 'second'),
    resultMessage('gone', 'third'),
  )
  expect(shapeOf(providerMessages(session))).toEqual([
    'c,call_0_0',
    'c=first',
    'call_0_0=second',
    'approved',
    expect.stringMatching(/,third$/),
  ])
})

test('reasoning and its signature go back only to the provider that made them', () => {
  const answer = assistantMessage([{ type: 'reasoning', text: 'hm' }, callBlock('functions.ls:0')])
  answer.source.replayState = { signature: 'sig' }
  const session = sessionOf(answer, resultMessage('functions.ls:0'))
  expect(providerMessages(session, CONFIG)[0]).toEqual(answer)
  const [sent] = providerMessages(session, { provider: 'other' })
  expect([sent.content, sent.source]).toEqual([[callBlock('call_0_0')], { kind: 'model', ...CONFIG }])
})

test('any surface gives messages that a provider takes, with every result, and a new prompt changes none', () => {
  const words = fc.constantFrom('', ' \n', 'fine', 'cut \ud83d', '😀')
  const id = fc.constantFrom('a', 'b', 'call_0_0', 'x.y:1', 'z'.repeat(50))
  const call = fc.record({
    type: fc.constant('tool-call'),
    id,
    name: fc.constantFrom('', 'ls', 'two words', 'n'.repeat(200)),
    arguments: fc.constantFrom('', '{}', '{"a', '[1]', 'null', '{"a":"\\ud83d"}', '{"\\ud83d":1}', '{"a":"\ud83d"}'),
  })
  const block = fc.oneof(call, fc.record({ type: fc.constantFrom('text', 'reasoning'), text: words }))
  const message = fc.oneof(
    words.map((said) => userMessage(said)),
    fc.array(block, { maxLength: 4 }).map((blocks) => assistantMessage(blocks)),
    id.map((callId) => resultMessage(callId, 'output')),
  )
  let mended = 0
  const property = fc.property(fc.array(message, { maxLength: 12 }), (messages) => {
    const session = sessionOf(...messages)
    const sent = providerMessages(session, { provider: 'other' })
    if (refusals(session.deriveMessages()).length > 0) mended++
    expect(refusals(sent)).toEqual([])
    expect(JSON.stringify(sent).split('"output"')).toHaveLength(JSON.stringify(messages).split('"output"').length)
    expect(providerMessages(sessionOf(...messages, userMessage('next')), { provider: 'other' }).slice(0, -1)).toEqual(
      sent,
    )
  })
  fc.assert(property, { numRuns: 500 })
  expect(mended).toBeGreaterThan(300)
})

test('parallel calls with one id each get their own result, and a restart changes no byte of the next request', async () => {
  const root = scratch()
  const requests = []
  const model = ({ messages }) => {
    requests.push(JSON.stringify(messages))
    return messages.length === 1 ? { content: [callBlock('0', 'slow'), text(''), callBlock('0', 'fast')] } : 'done'
  }
  const tools = { slow: { execute: () => sleep(20, 'slow') }, fast: { execute: () => 'fast' } }
  const before = await inStore(root, async (log) => {
    const session = log.sessions.create('s')
    await log.recorder(session).run({ prompt: 'go', config: CONFIG, model, tools })
    return JSON.stringify(providerMessages(session, CONFIG))
  })
  await inStore(root, async (log) =>
    log.recorder(await log.sessions.resume('s')).run({ prompt: 'more', config: CONFIG, model }),
  )
  const sent = JSON.parse(requests[2])
  expect([JSON.stringify(sent.slice(0, -1)), refusals(sent)]).toEqual([before, []])
  expect(sent.slice(2, 4).map(({ content }) => textOf(content[0]))).toEqual(['slow', 'fast'])
})

test.skipIf(!hasReference).each([
  ['unanswered-call', 'No result was recorded'],
  ['cut-arguments', 'invalid_arguments'],
  ['lone-surrogate', '\ufffd'],
])('the reference log %s is mended for the model', async (id, sign) => {
  const log = await openStore(copyOfReference('damaged/store'))
  const session = await log.sessions.resume(id)
  expect(refusals(session.deriveMessages())).not.toEqual([])
  const model = ({ messages }) => JSON.stringify([refusals(messages), JSON.stringify(messages).includes(sign)])
  expect((await log.recorder(session).run({ prompt: 'go on', config: CONFIG, model })).text).toBe('[[],true]')
})
