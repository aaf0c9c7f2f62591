// What a refused request leaves behind, through the recorder and both adapters.
import { jsonSchema, stepCountIs } from 'ai'
import { describe, expect, test, vi } from 'vitest'
import { requestFrom, transcript } from '../../src/index.ts'
import * as aiSdk from '../../src/integrations/ai-sdk/index.ts'
import { text } from '../support/events.js'
import { FRAMEWORKS } from '../support/one-turn.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

const HUGE = `start ${'line\n'.repeat(20_000)} end`
const failure = (status) => Object.assign(new Error(`HTTP ${status}`), { status })

describe.each(Object.entries(FRAMEWORKS))('%s', (name, framework) => {
  async function setUp() {
    const log = await openStore()
    const requests = []
    const play = ({ refuses, status = 400, error = failure(status), times = Infinity, ...turn }) => {
      requests.length = 0
      const accept = (request) => {
        requests.push(request)
        if (requests.length <= times && refuses?.test(request)) throw error
      }
      return framework(log, { ...turn, accept })
    }
    const surface = async () =>
      (await log.query.readSurface('s')).events.filter(({ data }) => (data.message ?? data).content.length > 0)
    const events = async () => (await log.query.readSession('s')).events
    return { log, requests, play, surface, events }
  }

  test('a refused prompt blocks no later one, and stays in the transcript as failed', async () => {
    const { play, requests, events } = await setUp()
    await play({ prompt: 'First.' })
    await expect(play({ prompt: 'Look.', file: true, refuses: /PICTURE/ })).rejects.toThrow('HTTP 400')
    expect(requests).toHaveLength(1)
    await play({ prompt: 'Never mind.', refuses: /PICTURE/ })
    expect(requests.map((request) => /PICTURE/.test(request))).toEqual([true, false])
    expect(requests[1]).toMatch(/First.*Look.*An attachment was here.*Never mind/)
    const entries = transcript(await events())
    expect(JSON.stringify(entries)).toContain('Look.')
    expect(entries.filter(({ kind }) => kind === 'turn-end')[1].reason).toMatchObject({
      kind: 'error',
      error: { status: 400 },
    })
  })

  test.each([
    ['a file', { file: true }, /PICTURE/],
    ['signed reasoning', { thinks: true }, /SIGNED/],
    ['a huge result', { result: HUGE }, /(line\\n){5000}/],
  ])(
    '%s that is refused later gives way to a notice, which stands after two refusals and for that model alone',
    async (_, first, refuses) => {
      const { play, requests, surface } = await setUp()
      await play({ prompt: 'First.', ...first })
      const before = await surface()
      await play({ prompt: 'Second.', refuses, result: 'small' })
      const [refused, accepted, nextStep] = requests
      expect([requests.length, refuses.test(refused), /First.*Second/.test(accepted)]).toEqual([3, true, true])
      expect(nextStep.startsWith(accepted.slice(0, -1))).toBe(true)
      expect(accepted.includes('RULES')).toBe(name.endsWith('Text'))
      await play({ prompt: 'Third.', refuses })
      expect(refuses.test(requests[0])).toBe(true)
      await play({ prompt: 'Fourth.', refuses })
      expect(requests).toHaveLength(1)
      await play({ prompt: 'Fifth.', modelId: 'other' })
      expect([refuses.test(requests[0]), (await surface()).slice(0, before.length)]).toEqual([true, before])
    },
  )

  test('only the file that is refused stays out, and load says so', async () => {
    const { play, requests, log } = await setUp()
    for (const file of ['GOOD-1', 'BAD', 'GOOD-2']) await play({ prompt: 'Look.', file, thinks: true })
    const chat = aiSdk.crashSafe(log, 's')
    const [first, , bad, , third] = (await chat.load()).messages.map(({ id }) => id)
    await play({ prompt: 'Once.', refuses: /BAD/ })
    expect((await chat.load()).filesLeftOut).toEqual([first, bad, third])
    await play({ prompt: 'Twice.', refuses: /BAD/ })
    await play({ prompt: 'And this?', file: 'GOOD-3', refuses: /BAD/ })
    expect([requests.length, requests[0].match(/GOOD-\d|BAD/g)]).toEqual([1, ['GOOD-1', 'GOOD-2', 'GOOD-3']])
    expect((await chat.load({ limit: 1 })).filesLeftOut).toEqual([bad])
    const { events } = await log.query.readSession('s')
    expect(JSON.stringify(requestFrom(events).messages).match(/GOOD-1|BAD/g)).toEqual(['GOOD-1'])
    await play({ prompt: 'You?', modelId: 'other' })
    expect((await chat.load()).filesLeftOut).toBeUndefined()
  })

  test.each([
    ['402', { status: 402 }],
    ['403', { status: 403 }],
    ['404', { status: 404 }],
    ['retryable 424', { status: 424, isRetryable: true }],
  ])('a passing %s costs no file, however often it comes', async (_, fields) => {
    const { play, requests } = await setUp()
    await play({ prompt: 'Look.', file: true })
    const error = Object.assign(new Error('for a moment'), fields)
    for (const prompt of ['One.', 'Two.', 'Three.', 'Four.'])
      await play({ prompt, refuses: /./, error, times: 1 }).catch((thrown) =>
        expect(thrown.message).toBe(error.message),
      )
    await play({ prompt: 'Five.' })
    expect(requests).toEqual([expect.stringMatching(/^(?=.*PICTURE).*One.*Two.*Three.*Four.*Five/)])
  })

  test.each([
    [400, 'Your credit balance is too low'],
    [402, 'Pay first'],
    [401, 'Who are you?'],
    [400, 'temperature is out of range'],
  ])('a prompt that failed with %i (%s) is sent with the next', async (status, message) => {
    const { play, requests, log } = await setUp()
    const error = Object.assign(new Error(message), { status })
    for (const prompt of ['Refund.', 'Hello?'])
      await expect(play({ prompt, refuses: /./, error })).rejects.toThrow(message)
    await play({ prompt: 'Try again.' })
    expect(requests).toEqual([expect.stringMatching(/Refund.*Hello.*Try again/)])
    expect((await aiSdk.crashSafe(log, 's').load()).refused).toBeUndefined()
  })

  test('of the prompts that got no answer, only the one that is refused is left out', async () => {
    const { play, requests, log } = await setUp()
    await expect(play({ prompt: 'POISON', refuses: /POISON/ })).rejects.toThrow('HTTP 400')
    await expect(play({ prompt: 'Innocent.', refuses: /./, status: 503 })).rejects.toThrow('HTTP 503')
    for (const prompt of ['One.', 'Two.', 'Three.']) {
      await play({ prompt, refuses: /POISON/ })
      expect(requests.at(-1)).toContain('Innocent.')
    }
    const { messages, refused } = await aiSdk.crashSafe(log, 's').load()
    expect([requests.length, refused]).toEqual([1, [messages[0].id]])
  })

  test('a passing 403 does not hide a prompt that is still unanswered', async () => {
    const { play, requests } = await setUp()
    await expect(play({ prompt: 'Refund.', refuses: /./, status: 403 })).rejects.toThrow('HTTP 403')
    await play({ prompt: 'Try again.', refuses: /./, status: 403, times: 1 })
    expect(requests.map((request) => request.includes('Refund.'))).toEqual([true, true])
  })

  test('a refused prompt that was given twice leaves one notice, and a warning in the provider’s words', async () => {
    const { play, requests, log } = await setUp()
    const refusing = { refuses: /POISON/, error: { code: 400, message: 'flagged' } }
    for (let round = 0; round < 2; round++) await expect(play({ prompt: 'POISON', ...refusing })).rejects.toBeDefined()
    expect(requests).toHaveLength(1)
    await play({ prompt: 'Next.', ...refusing })
    expect([requests.at(-1).match(/It was left out/g).length, log.warnings[0].message]).toEqual([
      1,
      expect.stringContaining('(flagged)'),
    ])
  })

  test('a result that is too large for the window does not fail its own turn', async () => {
    const { play, requests } = await setUp()
    await play({ prompt: 'Read it.', result: HUGE, refuses: /(line\\n){5000}/ })
    expect(requests.at(-1)).toMatch(/start line.*characters were left out.* end/)
  })

  test.each([400, 401, 429, 503])(
    'a failure with status %i that nothing mends changes no earlier message',
    async (status) => {
      const { play, surface, requests } = await setUp()
      await play({ prompt: 'First.', file: true, thinks: true, result: HUGE })
      const before = await surface()
      await expect(play({ prompt: 'Second.', refuses: /./, status })).rejects.toThrow(`HTTP ${status}`)
      expect([requests.length, (await surface()).length - before.length]).toEqual([status === 400 ? 2 : 1, 1])
      expect((await surface()).slice(0, before.length)).toEqual(before)
      await play({})
    },
  )

  test('refused text that an outage or a tool left unanswered blocks no later prompt', async () => {
    const { play, log } = await setUp()
    await play({ prompt: 'First.' })
    await expect(play({ prompt: 'POISON', refuses: /./, status: 503 })).rejects.toThrow('HTTP 503')
    await play({ prompt: 'Next.', refuses: /POISON/ })
    await expect(play({ prompt: 'Use it.', result: 'POISON', refuses: /POISON/ })).rejects.toThrow('HTTP 400')
    await play({ prompt: 'Next.', refuses: /POISON/ })
    expect(log.warnings.map(({ code }) => code)).toEqual(Array(3).fill('TURNLOG_CONTENT_LEFT_OUT'))
  })

  test('a prompt that is given again after an outage is sent once', async () => {
    const { play, requests } = await setUp()
    for (const status of [503, 429])
      await expect(play({ prompt: 'Refund.', refuses: /./, status })).rejects.toThrow('HTTP')
    await play({ prompt: 'Refund.' })
    expect(requests[0].match(/Refund/g)).toHaveLength(1)
  })

  test('compaction between steps keeps the question, and the result that the model has not read', async () => {
    const { play, requests } = await setUp()
    await play({ prompt: 'word '.repeat(400) })
    await play({
      prompt: 'QUESTION',
      result: 'ANSWER '.repeat(2000),
      compaction: { budget: 3000, summarize: () => 'A summary.' },
    })
    expect(requests[1]).toMatch(/A summary.*QUESTION.*(ANSWER ){2000}/)
  })

  test('a blank prompt, or none after an answer, is refused with nothing stored or sent', async () => {
    const { play, requests, events } = await setUp()
    await expect(play({})).rejects.toMatchObject({ name: 'NothingToAnswerError' })
    await play({ prompt: 'First.' })
    await expect(play({})).rejects.toMatchObject({ name: 'NothingToAnswerError' })
    await expect(play({ prompt: ' \n' })).rejects.toThrow('the prompt is blank')
    expect([requests, (await events()).filter(({ type }) => type === 'turn/start').length]).toEqual([[], 1])
  })

  test('compaction that fails is a warning, and the call goes on', async () => {
    const { play, log } = await setUp()
    await play({ prompt: 'word '.repeat(200) })
    await play({
      prompt: 'Next.',
      compaction: { budget: 50, summarize: () => Promise.reject(new Error('no summary')) },
    })
    expect(log.warnings).toMatchObject([{ code: 'TURNLOG_COMPACTION_FAILED' }])
    await expect(play({ prompt: 'Next.', compaction: { budget: 0, summarize: String } })).rejects.toThrow(
      'budget must be',
    )
  })

  test('with compaction, a huge result is cut before it is sent again, and the log keeps it whole', async () => {
    const { play, requests, events } = await setUp()
    const compaction = { budget: 5000, summarize: vi.fn(() => 'A summary.') }
    await play({ prompt: 'Read it.', result: HUGE, compaction })
    expect([requests.at(-1).length < 10_000, compaction.summarize.mock.calls]).toEqual([true, []])
    expect(JSON.stringify(await events())).toContain(JSON.stringify(HUGE).slice(1, -1))
  })
})

test('an application’s filter also applies to the second try', async () => {
  const log = await openStore()
  const chat = aiSdk.crashSafe(log, 's')
  await chat.generateText({
    model: scriptedModel([[{ type: 'reasoning', text: 'SIGNED' }, says('ok')]]),
    prompt: 'My SECRET.',
  })
  const model = scriptedModel((sent) =>
    /SIGNED/.test(JSON.stringify(sent)) ? Promise.reject(failure(400)) : [says('ok')],
  )
  const prepareStep = ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll('SECRET', '***')) })
  await chat.generateText({ model, prepareStep, prompt: 'Again.' })
  expect(model.prompts.map((sent) => /SECRET/.test(JSON.stringify(sent)))).toEqual([false, false])
})

test('a file that a filter kept out of a refused request stays', async () => {
  const log = await openStore()
  const accept = () => {}
  await FRAMEWORKS.generateText(log, { prompt: 'Old.', file: true, accept })
  await FRAMEWORKS.generateText(log, { prompt: 'New.', thinks: true, accept })
  const model = scriptedModel((sent) =>
    /SIGNED/.test(JSON.stringify(sent)) ? Promise.reject(failure(400)) : [says('ok')],
  )
  await aiSdk
    .crashSafe(log, 's')
    .generateText({ model, prompt: 'Again.', prepareStep: ({ messages }) => ({ messages: messages.slice(-3) }) })
  const { events } = await log.query.readSession('s')
  const { data } = events.findLast(({ type }) => type === 'turnlog/request')
  expect([data.unsigned.length, data.withoutFiles]).toEqual([1, undefined])
})

test('a link that has expired since gives way to a notice, and one that never worked fails only its own prompt', async () => {
  const chat = aiSdk.crashSafe(await openStore(), 's')
  const model = scriptedModel(() => [says('ok')])
  const linkTo = (name) => [
    {
      role: 'user',
      content: [text(name), { type: 'file', mediaType: 'image/png', data: new URL(`https://example.com/${name}`) }],
    },
  ]
  const served = new Set(['/first'])
  const experimental_download = async (files) =>
    files.map(({ url }) => {
      if (served.has(url.pathname)) return { data: Buffer.from('pixels'), mediaType: 'image/png' }
      throw failure(404)
    })
  const ask = (prompt) => chat.generateText({ model, experimental_download, prompt })
  await ask(linkTo('first'))
  await expect(ask(linkTo('wrong'))).rejects.toThrow('HTTP 404')
  await ask('Still there?')
  served.clear()
  await ask('And now?')
  const sent = model.prompts.map((prompt) =>
    prompt.flatMap(({ content }) => content).map(({ type, text: words }) => words?.slice(0, 14) ?? type),
  )
  expect(sent.slice(1)).toEqual([
    ['first', '[An attachment', 'ok', 'wrong', '[An attachment', 'Still there?'],
    ['first', '[An attachment', 'ok', 'wrong', '[An attachment', 'Still there?', 'ok', 'And now?'],
  ])
})

test('a long history is summarised in pieces that fit, and files count toward the budget', async () => {
  const log = await openStore()
  const accept = () => {}
  for (let turn = 0; turn < 12; turn++)
    await FRAMEWORKS.recorder(log, { prompt: `turn-${turn} ${'word '.repeat(turn === 3 ? 30_000 : 1200)}`, accept })
  const pieces = []
  const summarize = ({ messages }) => ({
    content: `summary-${pieces.push(JSON.stringify(messages.map(({ content }) => content)))}`,
    usage: { inputTokens: 1, outputTokens: 1 },
  })
  const session = await log.sessions.acquire('s')
  await log.recorder(session).compact({ budget: 4000, summarize })
  expect(
    pieces.every((piece, index) => piece.length < 16_500 && (index === 0 || piece.includes(`summary-${index}"`))),
  ).toBe(true)
  expect(pieces.join().match(/turn-\d+/g)).toEqual(Array.from({ length: 11 }, (_, turn) => `turn-${turn}`))
  expect(session.events.find(({ type }) => type === 'compaction/summary').data.usage.inputTokens).toBe(pieces.length)
  await log.sessions.release(session)

  const compaction = { budget: 4000, summarize: vi.fn(() => 'A summary.') }
  for (let turn = 0; turn < 3; turn++)
    await FRAMEWORKS.generateText(log, { prompt: 'Look.', file: true, accept, compaction })
  expect(compaction.summarize).toHaveBeenCalledOnce()
})

describe('the AI SDK', () => {
  const search = { ...calls('web-1', 'web'), providerExecuted: true }
  const found = { type: 'tool-result', toolCallId: 'web-1', toolName: 'web', result: 'tides' }
  const typesSent = (model) => model.prompts.at(-1).flatMap(({ content }) => content.map(({ type }) => type))

  test('a provider’s own call is not sent without its result, nor parted from it by compaction', async () => {
    const log = await openStore()
    const web = {
      type: 'provider',
      id: 'scripted.web',
      args: {},
      inputSchema: jsonSchema({}),
      isProviderExecuted: true,
      supportsDeferredResults: true,
    }
    const tools = { web, read: { inputSchema: jsonSchema({}), execute: () => 'long '.repeat(1000) } }
    const model = scriptedModel([
      [search, says('Wait.')],
      [says('ok')],
      [search, calls('c', 'read')],
      [found, says('Done.')],
      [says('ok')],
    ])
    for (const prompt of ['Search.', 'Well?'])
      await aiSdk.crashSafe(log, 'unanswered').generateText({ model, tools, prompt })
    expect(typesSent(model)).toEqual(['text', 'text', 'text'])

    await aiSdk.crashSafe(log, 's').generateText({ model, tools, stopWhen: stepCountIs(2), prompt: 'Search.' })
    const summarize = vi.fn(() => 'A summary.')
    await aiSdk.crashSafe(log, 's', { compaction: { budget: 500, summarize } }).generateText({ model, prompt: 'Next.' })
    expect([typesSent(model).includes('tool-result'), JSON.stringify(summarize.mock.calls).includes('tides')]).toEqual([
      false,
      true,
    ])
  })

  test('a stopped answer is sent as its text alone', async () => {
    const chat = aiSdk.crashSafe(await openStore(), 's')
    const stop = new AbortController()
    const providerMetadata = { scripted: { itemId: 'cancelled' } }
    const halt = () => (stop.abort(), new Promise(() => {}))
    const model = scriptedModel([
      [{ type: 'reasoning', text: 'Hm.', providerMetadata }, { ...says('Half'), providerMetadata }, halt],
      [says('ok')],
    ])
    await (await chat.streamText({ model, prompt: 'Tell me.', abortSignal: stop.signal })).consumeStream()
    await chat.generateText({ model, prompt: 'Else.' })
    expect(model.prompts[1][1].content).toEqual([{ type: 'text', text: 'Half' }])
  })

  test('a stream that the provider cuts off is a failure', async () => {
    const log = await openStore()
    const model = scriptedModel([[says('The first half')]])
    const { doStream } = model
    const cutOff = (part, parts) =>
      parts.enqueue(part.type === 'finish' ? { ...part, finishReason: { unified: 'interrupted' } } : part)
    model.doStream = async (options) => ({
      stream: (await doStream(options)).stream.pipeThrough(new TransformStream({ transform: cutOff })),
    })
    const onError = vi.fn()
    const result = await aiSdk.crashSafe(log, 's').streamText({ model, prompt: 'Tell me.', onError })
    await result.consumeStream()
    expect([await result.finishReason, onError.mock.calls.length]).toEqual(['interrupted', 1])
    expect((await log.query.readTranscript('s')).slice(1)).toMatchObject([
      { kind: 'unfinished' },
      { reason: { kind: 'error' } },
    ])
  })
})
