// A chat that outgrows its model's window goes on, through the recorder and both adapters.
import { Agent, handoff } from '@openai/agents-core'
import { jsonSchema, stepCountIs } from 'ai'
import { describe, expect, test, vi } from 'vitest'
import { eraseMessage, textOf } from '../../src/index.ts'
import * as aiSdk from '../../src/integrations/ai-sdk/index.ts'
import * as openaiAgents from '../../src/integrations/openai-agents/index.ts'
import { callBlock, CONFIG, text } from '../support/events.js'
import { FRAMEWORKS } from '../support/one-turn.js'
import * as items from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore, scratch } from '../support/stores.js'

const TASK = 'Rename foo to bar everywhere, and never touch migrations/.'
const isSummaryRequest = (request) => /"(user|assistant): /.test(request)
const tooLong = (message = 'prompt is too long', status = 400) => Object.assign(new Error(message), { status })

/** A provider that counts a token for every two characters, which is twice our estimate. */
function providerWith(window, errorFor = () => tooLong()) {
  const provider = { accepted: [], refused: [], summaries: [] }
  provider.accept = (request) => {
    const tokens = Math.ceil(request.length / 2)
    if (tokens > window) throw (provider.refused.push(request), errorFor(tokens))
    provider[isSummaryRequest(request) ? 'summaries' : 'accepted'].push(request)
    return tokens
  }
  return provider
}

describe.each(Object.entries(FRAMEWORKS))('%s', (_, play) => {
  const fill = async (log, turns, options) => {
    for (let turn = 0; turn < turns; turn++)
      await play(log, { prompt: `turn-${turn} ${'7f3a '.repeat(300)}`, ...options })
  }

  test.each([
    ['its wording', () => tooLong()],
    ['its numbers', (tokens) => tooLong(`prompt is too long: ${tokens} tokens > 6000 maximum`)],
    ['its code', () => Object.assign(tooLong('no'), { code: 'context_length_exceeded' })],
    ['a gateway’s 413', () => tooLong('no', 413)],
  ])('an overflow that is told by %s mends itself, and its limit outlasts a restart', async (_how, errorFor) => {
    const [root, { accept, refused, summaries }] = [scratch(), providerWith(6000, errorFor)]
    const first = await openStore(root)
    await fill(first, 12, { accept })
    await first.close()
    const refusals = refused.length
    await fill(await openStore(root), 12, { accept })
    expect([refusals > 0, refused.length - refusals, summaries.length > 1]).toEqual([true, 0, true])
  })

  test('a history of many times the window is summarised in pieces, all of it', async () => {
    const [log, { accept, summaries }] = [await openStore(), providerWith(3000)]
    await fill(log, 30, { accept() {}, modelId: 'large' })
    await play(log, { prompt: 'Next.', accept })
    expect(new Set(summaries.join().match(/turn-\d+/g)).size).toBeGreaterThanOrEqual(29)
  })

  test('with compaction off, the overflow is an error and nothing is summarised', async () => {
    const [log, { accept, summaries }] = [await openStore(), providerWith(3000)]
    await expect(fill(log, 6, { accept, compaction: false })).rejects.toMatchObject({ name: 'ContextOverflowError' })
    expect(summaries).toEqual([])
  })

  test('a budget needs no summarizer', async () => {
    const [log, { accept, summaries, refused }] = [await openStore(), providerWith(Infinity)]
    await fill(log, 6, { accept, compaction: { budget: 1000 } })
    expect([summaries.length > 0, refused]).toEqual([true, []])
  })

  test('a prompt that is too long by itself costs no history, and blocks no later one', async () => {
    const [log, { accept, summaries, accepted, refused }] = [await openStore(), providerWith(6000)]
    await fill(log, 2, { accept })
    await expect(play(log, { prompt: 'x '.repeat(50_000), accept })).rejects.toMatchObject({
      name: 'ContextOverflowError',
    })
    for (const prompt of ['One.', 'Two.']) await play(log, { prompt, accept })
    const refusals = refused.length
    await play(log, { prompt: 'Three.', accept })
    expect([summaries, refused.length, accepted.at(-1)]).toEqual([[], refusals, expect.stringMatching(/turn-0.*Three/)])
  })

  test.each([
    ['too long', 'x '.repeat(50_000)],
    ['refused', 'POISON'],
  ])('a prompt that is %s blocks no later one in a chat that is over the window too', async (_why, prompt) => {
    const [log, provider] = [await openStore(), providerWith(3000)]
    const accept = (request) => {
      if (request.includes('POISON')) throw tooLong('flagged')
      provider.accept(request)
    }
    await fill(log, 6, { accept() {} })
    await expect(play(log, { prompt, accept })).rejects.toThrow(/flagged|does not fit/)
    for (const next of ['One.', 'Two.', 'Three.', 'Four.']) await play(log, { prompt: next, accept })
    expect(provider.accepted.at(-1)).toMatch(/summary.*One.*Four/)
  })

  test('an outage during the summary is thrown as it is, and costs no file', async () => {
    const [log, provider] = [await openStore(), providerWith(3000)]
    await fill(log, 4, { accept() {}, file: true })
    const accept = (request) => {
      if (isSummaryRequest(request)) throw tooLong('overloaded', 529)
      provider.accept(request)
    }
    await expect(play(log, { prompt: 'One.', accept })).rejects.toThrow('overloaded')
    expect(provider.refused).toHaveLength(1)
  })

  test('a 413 that files caused leaves the text alone, and sets no limit', async () => {
    const [log, provider] = [await openStore(), providerWith(Infinity)]
    const accept = (request) => {
      if (request.match(/PICTURE/g)?.length > 1) throw tooLong('no', 413)
      provider.accept(request)
    }
    await fill(log, 3, { accept, file: true })
    await fill(log, 8, { accept })
    expect([provider.summaries, provider.accepted.at(-1).match(/turn-/g).length]).toEqual([[], 11])
  })

  test('a summary that fails is a warning, and the next prompt tries again', async () => {
    const [log, { accept }] = [await openStore(), providerWith(3000)]
    await fill(log, 6, { accept() {} })
    const summarize = vi.fn(() => 'Gist.').mockRejectedValueOnce(new Error('down'))
    await expect(play(log, { prompt: 'One.', accept, compaction: { summarize } })).rejects.toThrow('does not fit')
    await play(log, { prompt: 'Two.', accept, compaction: { summarize } })
    expect(log.warnings).toMatchObject([{ code: 'TURNLOG_COMPACTION_FAILED' }])
  })
})

/** Each runs one turn. `next` gets each request as JSON, and gives its input tokens and how many tools to call. */
const LOOPS = {
  async recorder(log, next, read) {
    const model = ({ messages }) => {
      const { inputTokens, count } = next(JSON.stringify(messages.map(({ content }) => content)))
      const content = count ? Array.from({ length: count }, () => callBlock('')) : [text('Done.')]
      return { content, usage: { inputTokens, outputTokens: 1 } }
    }
    const session = await log.sessions.acquire('s')
    const options = { prompt: TASK, config: CONFIG, model, tools: { tool: { execute: read } }, maxSteps: 400 }
    return (await log.recorder(session).run(options)).text
  },
  async 'AI SDK'(log, next, read) {
    const model = scriptedModel((sent) => {
      const { count } = next(JSON.stringify(sent))
      return count ? Array.from({ length: count }, () => calls('', 'tool')) : [says('Done.')]
    })
    const tools = { tool: { inputSchema: jsonSchema({}), execute: read } }
    // An application that returns its messages at every step must not keep summaries from taking effect.
    const prepareStep = ({ messages }) => ({ messages })
    const options = { model, tools, prompt: TASK, stopWhen: stepCountIs(400), prepareStep }
    return (await aiSdk.crashSafe(log, 's').streamText(options)).text
  },
  async 'Agents, after a handoff with a filter'(log, next, read) {
    const model = new items.ScriptedModel((input) => {
      const { count } = next(JSON.stringify(input))
      return count ? Array.from({ length: count }, () => items.calls('', 'tool')) : [items.says('Done.')]
    })
    const coder = new Agent({ name: 'Coder', model, tools: [items.toolOf('tool', read)] })
    const inputFilter = (data) => ({ ...data, newItems: [] })
    const first = new items.ScriptedModel([[items.calls('h', 'transfer_to_Coder')]])
    const triage = new Agent({ name: 'Triage', model: first, handoffs: [handoff(coder, { inputFilter })] })
    return (await openaiAgents.crashSafe(log, 's').run(triage, TASK, { maxTurns: 400 })).finalOutput
  },
}

describe.each(Object.entries(LOOPS))('%s', (_, loop) => {
  const nextFor = (provider, countAt) => (request) => ({
    inputTokens: provider.accept(request),
    count: isSummaryRequest(request) ? 0 : countAt(provider.accepted.length),
  })

  test(
    '300 steps finish in a window of 16,000 tokens, with the task in every request',
    { timeout: 120_000 },
    async () => {
      const provider = providerWith(16_000)
      const next = nextFor(provider, (step) => Number(step < 300))
      expect(await loop(await openStore(), next, () => 'line of code;\n'.repeat(100))).toBe('Done.')
      const { accepted, refused, summaries } = provider
      expect([accepted.length, accepted.filter((request) => !request.includes(TASK))]).toEqual([300, []])
      expect([summaries.length > 10, refused.length < 4]).toEqual([true, true])
    },
  )

  test('ten results that together pass the window are shortened, and the log keeps them whole', async () => {
    const [log, provider, whole] = [await openStore(), providerWith(32_000), 'line of code; '.repeat(1070)]
    await loop(
      log,
      nextFor(provider, (step) => (step === 1 ? 10 : 0)),
      () => whole,
    )
    expect(provider.accepted[1].match(/characters were left out/g)).toHaveLength(10)
    const { events } = await log.query.readSession('s')
    expect(
      events.filter(({ type, data }) => type === 'tool/result' && JSON.stringify(data).includes(whole)),
    ).toHaveLength(10)
  })
})

test.each([
  ['more', 4, true],
  ['fewer', 0.5, false],
])('a budget goes by the provider’s count, where that is %s than the estimate', async (_, scale, isSummarised) => {
  const log = await openStore()
  const recorder = log.recorder(await log.sessions.acquire('s'))
  const summarize = vi.fn(() => 'Gist.')
  const model = ({ messages }) => ({
    content: 'ok',
    usage: { inputTokens: (scale * messages.map(textOf).join('').length) / 4, outputTokens: 1 },
  })
  const [turns, compaction] = [isSummarised ? 3 : 7, { budget: 2000, summarize }]
  for (let turn = 0; turn < turns; turn++)
    await recorder.run({ prompt: `${turn} ${'word '.repeat(400)}`, config: CONFIG, model, compaction })
  expect(summarize.mock.calls.length > 0).toBe(isSummarised)
})

test('what prepareStep keeps from the model is kept from its summary too, and what it adds outlasts a summary', async () => {
  const provider = providerWith(6000)
  const model = scriptedModel((sent) => {
    const request = JSON.stringify(sent)
    provider.accept(request)
    return isSummaryRequest(request) || provider.accepted.length > 12 ? [says('Done.')] : [calls('', 'tool')]
  })
  const prepareStep = ({ messages, stepNumber }) => {
    if (stepNumber === 0) return { messages: JSON.parse(JSON.stringify(messages).replaceAll('SECRET', '***')) }
    return stepNumber === 1 ? { messages: [...messages, { role: 'user', content: 'STEER' }] } : undefined
  }
  const tools = { tool: { inputSchema: jsonSchema({}), execute: () => 'line '.repeat(400) } }
  const options = { model, tools, prepareStep, prompt: 'Use my SECRET.', stopWhen: stepCountIs(20) }
  await aiSdk.crashSafe(await openStore(), 's').generateText(options)
  const { accepted, summaries } = provider
  expect([summaries.length > 0, [...accepted, ...summaries].join().includes('SECRET')]).toEqual([true, false])
  expect(accepted.map((request) => request.match(/STEER/g)?.length ?? 0)).toEqual([0, ...Array(12).fill(1)])
})

test('erasing a task reaches the summary of the work on it', async () => {
  const log = await openStore()
  const session = await log.sessions.acquire('s')
  let steps = 0
  await log.recorder(session).run({
    prompt: 'My key is hunter2.',
    config: CONFIG,
    model: () => ({ content: [++steps < 6 ? callBlock('') : text('Done.')] }),
    tools: { tool: { execute: () => 'line '.repeat(400) } },
    compaction: { budget: 1200, summarize: ({ messages }) => `They said: ${textOf(messages[0])}` },
  })
  const [{ id }, summary] = session.deriveMessages()
  expect(textOf(summary)).toContain('hunter2')
  await log.sessions.release(session)
  await eraseMessage(log, 's', id)
  expect(JSON.stringify(await log.query.readSession('s'))).not.toContain('hunter2')
})

describe('an application that redacts a long secret', () => {
  const SECRET = `BEGIN ${'k3y '.repeat(7000)} END`
  const redacted = (value) => JSON.parse(JSON.stringify(value).replace(/BEGIN .*? END/g, 'redacted'))
  const result = `${SECRET} ${'line '.repeat(6000)}`
  const RUNS = {
    async 'AI SDK'(log, { accept, compaction, prompt }) {
      const model = scriptedModel(
        (sent) => (
          accept(JSON.stringify(sent)),
          JSON.stringify(sent.at(-1)).includes('"Read."') ? [calls('', 'tool')] : [says('ok')]
        ),
      )
      const tools = { tool: { inputSchema: jsonSchema({}), execute: () => result } }
      const prepareStep = ({ messages }) => ({ messages: redacted(messages) })
      await aiSdk
        .crashSafe(log, 's', { compaction })
        .generateText({ model, tools, prompt, prepareStep, stopWhen: stepCountIs(3) })
    },
    async Agents(log, { accept, compaction, prompt }) {
      const model = new items.ScriptedModel(
        (input) => (
          accept(JSON.stringify(input)),
          input.at(-1).content === 'Read.' ? [items.calls('', 'tool')] : [items.says('ok')]
        ),
      )
      const agent = new Agent({ name: 'a', model, tools: [items.toolOf('tool', () => result)] })
      const callModelInputFilter = ({ modelData }) => redacted(modelData)
      await openaiAgents.crashSafe(log, 's', { compaction }).run(agent, prompt, { callModelInputFilter })
    },
  }
  const quoting = ({ messages }) => JSON.stringify(messages).match(/k3y/)?.[0] ?? 'Gist.'
  const CASES = {
    'a refusal': { window: 5000, errorFor: () => tooLong('no') },
    'an overflow': { window: 5000 },
    'an overflow with a summarizer': { window: 5000, compaction: { summarize: quoting } },
    'a budget': { compaction: { budget: 3000 } },
    'a budget with a summarizer': { compaction: { budget: 3000, summarize: quoting } },
  }
  test.each(Object.keys(RUNS).flatMap((run) => Object.keys(CASES).map((name) => [run, name])))(
    '%s sends none of it after %s',
    async (run, name) => {
      const { window = Infinity, errorFor, compaction } = CASES[name]
      const [log, { accept, accepted, refused, summaries }] = [await openStore(), providerWith(window, errorFor)]
      for (const prompt of ['Read.', 'One.', 'Two.', 'Three.']) await RUNS[run](log, { accept, compaction, prompt })
      expect([...accepted, ...refused, ...summaries].filter((request) => request.includes('k3y'))).toHaveLength(0)
      expect(accepted.at(-1).length).toBeLessThan(10_000)
    },
  )
})

test('prepareStep is called once for a step that is tried again, and its own copies get the plain form', async () => {
  const log = await openStore()
  await FRAMEWORKS.generateText(log, { prompt: 'A SECRET.', file: true, accept() {} })
  const model = scriptedModel((sent) => {
    if (model.prompts.length > 1 && JSON.stringify(sent).includes('PICTURE')) throw tooLong('bad file')
    return model.prompts.length < 4 ? [calls('', 'tool')] : [says('ok')]
  })
  const queue = [[], [{ role: 'user', content: 'STEER' }]]
  const hide = (part) => (part.type === 'text' ? { ...part, text: part.text.replace('SECRET', '***') } : part)
  const prepareStep = vi.fn(({ messages: [first, ...rest], stepNumber }) => ({
    messages: [
      stepNumber === 0 ? { ...first, content: first.content.map(hide) } : first,
      ...rest,
      ...(queue.shift() ?? []),
    ],
  }))
  const tools = { tool: { inputSchema: jsonSchema({}), execute: () => 'ok' } }
  await aiSdk.crashSafe(log, 's').generateText({ model, tools, prepareStep, prompt: 'Go.', stopWhen: stepCountIs(9) })
  expect([
    prepareStep.mock.calls.length,
    model.prompts.map((sent) =>
      JSON.stringify(sent)
        .match(/SECRET|PICTURE|STEER/g)
        .join(),
    ),
  ]).toEqual([3, ['PICTURE', 'PICTURE,STEER', 'STEER', 'STEER']])
})

test('a call that is over the window by itself does not fail its turn', async () => {
  const provider = providerWith(4000)
  const model = scriptedModel((sent) => {
    provider.accept(JSON.stringify(sent))
    return model.prompts.length === 1 ? [calls('', 'tool', { file: 'line '.repeat(4000) })] : [says('Done.')]
  })
  const tools = { tool: { inputSchema: jsonSchema({}), execute: () => 'written' } }
  await aiSdk.crashSafe(await openStore(), 's').generateText({ model, tools, prompt: TASK, stopWhen: stepCountIs(3) })
  expect(provider.accepted.map((request) => request.includes(TASK))).toEqual([true, true])
})

test('an output limit that is too high by itself costs no history', async () => {
  const [log, requests] = [await openStore(), []]
  for (const prompt of ['One.', 'Two.']) await FRAMEWORKS.recorder(log, { prompt: prompt.repeat(500), accept() {} })
  const accept = (request) => {
    requests.push(request)
    throw tooLong(
      'The maximum context length is 8192 tokens. You requested 10000 tokens (1000 in the messages, 9000 in the completion).',
    )
  }
  await expect(FRAMEWORKS.recorder(log, { prompt: 'Three.', accept })).rejects.toThrow('9000 in the completion')
  expect(requests.filter(isSummaryRequest)).toEqual([])
})

test('an Agents filter is called once for a step that is tried again, and what it added is sent', async () => {
  const log = await openStore()
  await FRAMEWORKS['a run of Agents'](log, { prompt: 'A SECRET.', file: true, accept() {} })
  const model = new items.ScriptedModel((input) => {
    if (JSON.stringify(input).includes('PICTURE')) throw tooLong('bad file')
    return [items.says('ok')]
  })
  const queue = [{ role: 'user', content: 'STEER' }]
  const callModelInputFilter = ({ modelData }) => ({
    input: [...JSON.parse(JSON.stringify(modelData.input).replace('SECRET', '***')), ...queue.splice(0)],
  })
  await openaiAgents.crashSafe(log, 's').run(new Agent({ name: 'a', model }), 'Go.', { callModelInputFilter })
  const sent = model.inputs.map((input) => JSON.stringify(input).match(/SECRET|PICTURE|STEER/g))
  expect(sent).toEqual([['PICTURE', 'STEER'], ['STEER']])
})

test('a budget goes by what is sent, where the application sends only the newest messages', async () => {
  const log = await openStore()
  const recorder = log.recorder(await log.sessions.acquire('s'))
  const compaction = { budget: 2000, summarize: vi.fn(() => 'Gist.') }
  const model = () => ({ content: 'ok', usage: { inputTokens: 500, outputTokens: 1 } })
  const edit = (messages) => messages.slice(-1)
  for (let turn = 0; turn < 12; turn++)
    await recorder.run({ prompt: `${turn} ${'word '.repeat(400)}`, config: CONFIG, model, compaction, edit })
  expect(compaction.summarize).not.toHaveBeenCalled()
})
