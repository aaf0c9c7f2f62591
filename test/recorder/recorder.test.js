import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test, vi } from 'vitest'
import { ModelError, ToolOutput, transcript, unfinishedOutput } from '../../src/index.ts'
import { callBlock, CONFIG, openStep, stream, text, typesOf } from '../support/events.js'
import { failingDisk } from '../support/failing-disk.js'
import { openStore, scratch, storedEvents } from '../support/stores.js'

const never = () => new Promise(() => {})
const fail = (message) => () => Promise.reject(new Error(message))
/** Asks for these tools, and then says "done". */
const calling =
  (...names) =>
  ({ messages }) =>
    messages.at(-1).source.kind === 'tool' ? 'done' : { content: names.map((name) => callBlock(name, name)) }

async function recording(options) {
  const log = await openStore(scratch(), options)
  const session = log.sessions.create('s')
  const recorder = log.recorder(session)
  const of = (wanted) => session.events.filter(({ type }) => type === wanted).map(({ data }) => data)
  return {
    log,
    session,
    recorder,
    of,
    run: (more) => recorder.run({ prompt: 'go', config: CONFIG, ...more }),
    stored: () => storedEvents(log.root, 's'),
    results: () =>
      of('tool/result').map(({ message, error }) => [
        message.source.callId,
        error?.code ?? message.content[0].content[0].text,
      ]),
    ending: () => session.events.at(-1).data.reason,
  }
}

test('a turn is numbered, cited and closed', async () => {
  const { session, run, stored } = await recording()
  const usage = { inputTokens: 5, outputTokens: 2 }
  async function* model({ messages, system, tools }) {
    expect([system, tools]).toEqual(['Be brief.', [{ name: 'add', description: '', parameters: { type: 'object' } }]])
    if (messages.length > 1)
      return yield* ['It is ', messages.at(-1).content[0].content[0].text, { type: 'usage', usage }]
    yield { type: 'reasoning-delta', index: 0, text: 'Add.' }
    yield { type: 'tool-call-delta', index: 1, id: 'c', name: 'add', argumentsDelta: '{"a":1,' }
    yield { type: 'tool-call-delta', index: 1, id: 'c', argumentsDelta: '"b":2}' }
  }
  const result = await run({ model, system: 'Be brief.', tools: { add: { execute: ({ a, b }) => a + b } } })
  expect(result).toMatchObject({ text: 'It is 3', usage, reason: { kind: 'completed' } })
  const chunks = Array(3).fill('assistant/chunk')
  expect(typesOf(session.events)).toEqual([
    ...'turn/start step/start user/message request/header session/title'.split(' '),
    ...chunks,
    ...'assistant/message tool/call tool/result step/end step/start'.split(' '),
    ...chunks,
    ...'assistant/message step/end turn/end'.split(' '),
  ])
  expect(session.events.flatMap((event) => (event.sourceEventSeqs ? [event.sourceEventSeqs] : []))).toEqual([
    [5, 6, 7],
    [9],
    [13, 14, 15],
  ])
  expect(await stored()).toEqual(session.events)
})

test('the request is durable before the model runs, and the call before its tool', async () => {
  const { run, stored } = await recording({ writeBatchMaxDelayMs: 60_000 })
  const seen = []
  const look = async () =>
    void seen.push(
      typesOf(await stored())
        .slice(-3)
        .join(' '),
    )
  await run({ model: (request) => look().then(() => calling('a')(request)), tools: { a: { execute: look } } })
  expect(seen).toEqual([
    'user/message request/header session/title',
    'session/title assistant/message tool/call',
    'tool/result step/end step/start',
  ])
})

test('the header is logged when it is new, changed, or first sent after a resume', async () => {
  const { log, session, run, stored } = await recording()
  for (const system of ['a', 'a', 'b']) await run({ model: () => 'ok', system, contextWindow: 1000 })
  await log.sessions.release(session)
  await log
    .recorder(await log.sessions.resume('s'))
    .run({ prompt: 'more', config: CONFIG, model: () => 'ok', system: 'b', contextWindow: 1000 })
  const requests = (await stored()).filter(({ type }) => type.startsWith('request/'))
  expect(requests.map(({ data }) => data.reason ?? data.contextWindow)).toEqual(['initial', 1000, 'change', 'resume'])
})

describe('when a flush fails', () => {
  test.each(['the model', 'a tool'])('%s does not run', async (stage) => {
    let isFull = stage === 'the model'
    const { log, session, run, results, ending, stored } = await recording({
      fileSystem: failingDisk((call) => isFull && call === 'write' && 'ENOSPC'),
    })
    const model = vi.fn((request) => ((isFull = true), calling('a')(request)))
    const execute = vi.fn()
    await expect(run({ model, tools: { a: { execute } } })).rejects.toThrow('ENOSPC')
    expect([model.mock.calls.length, execute.mock.calls.length]).toEqual([stage === 'the model' ? 0 : 1, 0])
    expect(results()).toEqual(stage === 'the model' ? [] : [['a', 'TOOL_NOT_STARTED']])
    expect(ending()).toMatchObject({ kind: 'error', error: { code: 'ENOSPC' } })
    isFull = false
    await log.close()
    expect(await stored()).toEqual(session.events)
  })
})

describe('tools', () => {
  test('run in parallel, and each gets one result whatever it does', async () => {
    const { run, results, ending } = await recording()
    let letSlowFinish
    const gate = new Promise((resolve) => (letSlowFinish = resolve))
    const tools = {
      slow: { execute: () => gate },
      quick: { execute: () => (setImmediate(letSlowFinish, 'late'), { at: new Date(0) }) },
      throws: { execute: fail('broken') },
      declines: { execute: () => new ToolOutput('no', { isError: true }) },
      unstorable: { execute: () => 1n },
    }
    expect((await run({ model: calling(...Object.keys(tools), 'toString'), tools })).text).toBe('done')
    expect(Object.fromEntries(results())).toEqual({
      slow: 'late',
      quick: '{"at":"1970-01-01T00:00:00.000Z"}',
      throws: 'UNKNOWN',
      declines: 'no',
      unstorable: 'TOOL_OUTPUT_REFUSED',
      toString: 'UNKNOWN_TOOL',
    })
    expect([results().length, ending()]).toEqual([6, { kind: 'completed' }])
  })

  test('a throw from the body waits for those still running, and answers those never run', async () => {
    const { recorder, results, ending } = await recording()
    const body = async (turn) => {
      turn.user('go')
      const [a, b] = (await turn.model({ config: CONFIG }, calling('a', 'b', 'c'))).toolCalls
      await Promise.all([turn.tool(a, fail('broken')), turn.tool(b, () => sleep(20, 'late'))])
    }
    await expect(recorder.turn(body)).rejects.toThrow('broken')
    expect(results()).toEqual([
      ['a', 'UNKNOWN'],
      ['b', 'late'],
      ['c', 'TOOL_NOT_STARTED'],
    ])
    expect(ending()).toEqual({ kind: 'error', error: { message: 'broken', code: 'UNKNOWN' } })
  })

  test('a prompt that comes meanwhile never parts a call from its result', async () => {
    const { session, recorder } = await recording()
    await recorder.turn(async (turn) => {
      turn.user('go')
      const [call] = (await turn.model({ config: CONFIG }, calling('a'))).toolCalls
      await turn.tool(call, () => turn.user('also this'))
    })
    expect(session.deriveMessages().map(({ source }) => source.kind)).toEqual(['user', 'model', 'tool', 'user'])
  })

  test('a call that waits for approval is answered in a later turn', async () => {
    const { recorder, results } = await recording()
    const turn = recorder.begin()
    turn.user('go')
    const [call] = (await turn.model({ config: CONFIG }, calling('a'))).toolCalls
    await turn.end({ kind: 'blocked' })
    expect(results()).toEqual([])
    await recorder.turn((later) => later.tool(call, () => 'approved'))
    expect(results()).toEqual([['a', 'approved']])
  })

  test('a call with no id gets one, and a model that never stops is stopped', async () => {
    const { run, results } = await recording()
    const model = () => [{ type: 'tool-call-delta', index: 0, id: '', name: 'a', argumentsDelta: '' }]
    await expect(run({ model, tools: { a: { execute: () => 'ok' } }, maxSteps: 2 })).rejects.toMatchObject({
      code: 'MAX_STEPS',
    })
    expect(results()).toEqual(Array(2).fill([expect.stringMatching(/^call_/), 'ok']))
  })

  test('are not run on arguments that ran out of tokens', async () => {
    const { run, results } = await recording()
    const { reason } = await run({ model: () => ({ content: [callBlock('a', 'a')], finishReason: 'max-tokens' }) })
    expect([reason, results()]).toEqual([{ kind: 'max-tokens' }, [['a', 'TOOL_NOT_STARTED']]])
  })
})

describe('an abort', () => {
  test('keeps the text so far and drops a half-made call, even if the model ignores the signal', async () => {
    const { session, run, of, ending } = await recording()
    const controller = new AbortController()
    async function* model() {
      yield* ['Half', { type: 'tool-call-delta', index: 1, id: 'c', name: 'a', argumentsDelta: '{"' }]
      controller.abort()
      await sleep(20)
      yield 'too late'
    }
    await expect(run({ model, signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' })
    const { seq } = session
    await sleep(40)
    expect(of('assistant/message')).toMatchObject([{ interrupted: true, message: { content: [text('Half')] } }])
    expect([session.seq, ending()]).toEqual([seq, { kind: 'aborted', reason: { kind: 'user' } }])
  })

  test('records a tool that finishes in time, and calls the outcome of one that hangs unknown', async () => {
    const { run, results, ending, stored } = await recording()
    const controller = new AbortController()
    const hangs = () => (controller.abort({ kind: 'parent' }), never())
    const tools = { finishes: { execute: () => sleep(1, 'ok') }, hangs: { execute: () => sleep(0).then(hangs) } }
    await expect(
      run({ model: calling('finishes', 'hangs'), tools, signal: controller.signal, abortGraceMs: 200 }),
    ).rejects.toEqual({ kind: 'parent' })
    expect(results()).toEqual([
      ['finishes', 'ok'],
      ['hangs', 'TOOL_OUTCOME_UNKNOWN'],
    ])
    expect((await stored()).at(-1).data.reason).toEqual({ kind: 'aborted', reason: { kind: 'parent' } })
    expect(ending().kind).toBe('aborted')
  })
})

describe('output that never became a message', () => {
  const failure = { message: 'overloaded', code: 'SERVER', status: 529 }
  test.each([
    [() => Promise.reject(Object.assign(new Error('overloaded'), failure)), Error],
    [() => ({ type: 'finish', reason: { kind: 'error', failure } }), ModelError],
  ])('can be read after the model fails: %#', async (last, errorClass) => {
    const { session, run, ending } = await recording()
    async function* model() {
      yield* ['So ', 'far']
      yield await last()
    }
    await expect(run({ model })).rejects.toThrow(errorClass)
    expect(ending()).toEqual({ kind: 'error', error: failure })
    expect([session.deriveMessages().length, unfinishedOutput(session)]).toEqual([1, [text('So far')]])
    await run({ model: () => 'fine' })
    expect(unfinishedOutput(session)).toEqual([])
  })

  test('can be read after a crash', async () => {
    const { log, session } = await recording()
    stream(session, openStep(session), ['One', ' two', ' three'])
    await log.sessions.release(session)
    const resumed = await log.sessions.resume('s')
    expect(unfinishedOutput(resumed)).toEqual([text('One two three')])
    expect(transcript(resumed)).toMatchObject([
      { kind: 'unfinished', seq: 2 },
      { kind: 'turn-end', reason: { kind: 'interrupted' } },
    ])
    expect(transcript(resumed.events)).toEqual(transcript(resumed))
  })
})

test('a mistake in a call is named, and leaves nothing in the log', async () => {
  const log = await openStore()
  const session = log.sessions.create('s')
  const run = (options) => log.recorder(session).run({ prompt: 'hi', config: CONFIG, model: () => 'ok', ...options })
  expect(() => log.recorder(Promise.resolve(session))).toThrow('await log.sessions.acquire(id)')
  await expect(run({ config: undefined })).rejects.toThrow('config must be { provider, model }')
  await expect(run({ model: 'gpt' })).rejects.toThrow('model must be a function')
  await expect(run({ tools: { now() {} } })).rejects.toThrow(
    'the tool "now" must be an object with an execute function',
  )
  expect(session.seq).toBe(0)

  await expect(run({ model() {} })).rejects.toThrow('an iterable of chunks, not undefined')
  await expect(run({ model: () => ({ choices: [] }) })).rejects.toThrow('not an object with the keys ["choices"]')
  expect(session.deriveMessages().map(({ role }) => role)).toEqual(['user'])
})

test.each([['completed'], [{ kind: 'error' }], [{ kind: 'aborted', reason: new Date() }], [{}], [7]])(
  'the malformed reason %j closes the turn as failed, and the next turn can begin',
  async (reason) => {
    const log = await openStore()
    const session = log.sessions.create('s')
    const turn = log.recorder(session).begin()
    turn.user('hi')
    await expect(turn.end(reason)).rejects.toMatchObject({ name: 'SessionValidationError' })
    expect((await storedEvents(log.root, 's')).at(-1)).toMatchObject({
      type: 'turn/end',
      data: { reason: { kind: 'error' } },
    })
    expect(await log.recorder(session).begin().end()).toEqual({ kind: 'completed' })
  },
)
