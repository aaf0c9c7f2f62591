import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { providerMessages, textOf, transcript } from '../../src/index.ts'
import { callBlock, CONFIG, typesOf } from '../support/events.js'
import { plainLog } from '../support/files.js'
import { refusals } from '../support/provider-rules.js'
import { inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const countTokens = () => 10
const summarize = () => 'gist'

/** A turn for each number, with that many parallel calls. */
async function conversation(log, calls, id = 's') {
  const session = log.sessions.create(id)
  const recorder = log.recorder(session)
  for (const [turn, count] of calls.entries()) {
    const content = Array.from({ length: count }, (_, index) => callBlock(`c${turn}-${index}`))
    const model = ({ messages }) =>
      count > 0 && messages.at(-1).source.kind === 'user' ? { content } : `answer ${turn}`
    await recorder.run({ prompt: `prompt ${turn}`, config: CONFIG, model, tools: { tool: { execute: () => 'out' } } })
  }
  return { session, recorder }
}

test('the oldest messages become a stored summary, and the transcript keeps them', async () => {
  const log = await openStore()
  const { session, recorder } = await conversation(log, [1, 0, 0, 0])
  const spy = vi.fn(summarize)
  expect(await recorder.compact({ budget: 100, countTokens, summarize: spy })).toBeUndefined()
  expect(await recorder.compact({ budget: 80, countTokens, summarize: spy })).toEqual({
    replacedMessages: 6,
    tokensBefore: 100,
    tokensAfter: 50,
  })
  expect(spy.mock.calls.map(([{ messages, maxTokens }]) => [messages.length, maxTokens])).toEqual([[6, 40]])
  expect(session.deriveMessages().map(textOf)).toEqual([
    expect.stringMatching(/\ngist$/),
    'prompt 2',
    'answer 2',
    'prompt 3',
    'answer 3',
  ])
  const stored = await storedEvents(log.root, 's')
  expect(typesOf(stored.slice(-4))).toEqual([
    'compaction/start',
    'compaction/summary',
    'user/message',
    'compaction/end',
  ])
  expect(stored.at(-3).data).toMatchObject({ ...CONFIG, shadowedTokenCount: 60 })
  expect(JSON.stringify(transcript(stored))).toContain('prompt 0')
})

test('no cut parts a call from its result', async () => {
  const log = await openStore()
  let runs = 0
  const calls = fc.array(fc.nat(3), { minLength: 3, maxLength: 5 })
  const property = fc.asyncProperty(calls, fc.nat(40), async (counts, keep) => {
    const { session, recorder } = await conversation(log, counts, `s${runs++}`)
    const before = session.deriveMessages()
    const { replacedMessages } = await recorder.compact({ budget: 50, keep, countTokens, summarize })
    const after = session.deriveMessages()
    expect([refusals(before.slice(0, replacedMessages)), refusals(after)]).toEqual([[], []])
    expect(after.slice(1)).toEqual(before.slice(replacedMessages))
    expect((after.length - 1) * 10).toBeLessThanOrEqual(keep)
  })
  await fc.assert(property, { numRuns: 30 })
})

test('within a turn, the prompt and a call that awaits approval stay', async () => {
  const { session, recorder } = await conversation(await openStore(), [0, 0])
  const compact = () => recorder.compact({ budget: 5, keep: 0, countTokens, summarize })
  const turn = recorder.begin()
  turn.user('delete it')
  await compact()
  expect([session.events.at(-1).data.turn, textOf(session.deriveMessages()[1])]).toEqual([3, 'delete it'])
  expect(await compact()).toBeUndefined()
  const { toolCalls } = await turn.model({ config: CONFIG }, () => ({ content: [callBlock('rm')] }))
  await turn.end({ kind: 'blocked' })
  await compact()
  await recorder.turn((next) => next.tool(toolCalls[0], () => 'deleted'))
  expect(providerMessages(session).map(({ content }) => content[0].type)).toEqual([
    'text',
    'text',
    'tool-call',
    'tool-result',
  ])
})

test.each([
  ['throws', () => Promise.reject(new Error('overloaded')), 'overloaded'],
  ['is empty', () => ' ', 'empty'],
  ['is missing', () => {}, 'empty'],
  ['ran out of tokens', () => ({ content: 'It beg', finishReason: 'max-tokens' }), 'cut short'],
  ['is too long', () => 'x'.repeat(10_000), 'no shorter'],
  ['never comes', () => new Promise(() => {}), 'timeout'],
])('a summary that %s changes no message', async (_, failing, cause) => {
  const { session, recorder } = await conversation(await openStore(), [1, 1, 1])
  const before = session.deriveMessages()
  await expect(recorder.compact({ budget: 20, summarize: failing, signal: AbortSignal.timeout(200) })).rejects.toThrow(
    cause,
  )
  expect([session.deriveMessages(), session.events.at(-1).data.error]).toEqual([before, expect.stringContaining(cause)])
})

test('of two compactions at once, the later is refused', async () => {
  const { session, recorder } = await conversation(await openStore(), [0, 0, 0])
  const both = await Promise.allSettled([1, 2].map(() => recorder.compact({ budget: 40, countTokens, summarize })))
  expect([both.map(({ status }) => status), session.deriveMessages().length]).toEqual([['fulfilled', 'rejected'], 3])
})

test('a log that is cut anywhere in a compaction has the old messages or the new, and compacts again', async () => {
  const { session, recorder } = await conversation(await openStore(), [0, 0, 0])
  const options = { budget: 40, countTokens, summarize }
  await recorder.compact(options)
  const lengths = []
  for (const lost of [4, 3, 2, 1]) {
    const root = scratch()
    putFile(logPath(root, 's', 'none'), plainLog('s', session.events.slice(0, -lost)))
    await inStore(root, async (log) => {
      const resumed = await log.sessions.resume('s')
      const found = resumed.deriveMessages().length
      await log.recorder(resumed).compact(options)
      lengths.push([found, resumed.deriveMessages().length])
    })
  }
  expect(lengths).toEqual([
    [6, 3],
    [6, 3],
    [6, 3],
    [3, 3],
  ])
})

test.each([{ budget: 0 }, {}, { budget: 10, keep: 10 }, { budget: 10, countTokens: () => NaN }])(
  '%j is refused',
  async (options) => {
    const { recorder } = await conversation(await openStore(), [0])
    await expect(recorder.compact({ summarize, ...options })).rejects.toThrow(/budget|countTokens/)
  },
)
