import { setTimeout as sleep } from 'node:timers/promises'
import {
  APICallError,
  generateText,
  jsonSchema,
  readUIMessageStream,
  stepCountIs,
  ToolLoopAgent,
  validateUIMessages,
} from 'ai'
import { describe, expect, test, vi } from 'vitest'
import { firstPromptTitles, sessionTools, textOf } from '../../src/index.ts'
import { asSummarizer, asTitleModel, asTools, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { failingDisk } from '../support/failing-disk.js'
import { start } from '../support/processes.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { inStore, openStore, scratch, storedEvents } from '../support/stores.js'

const inputSchema = jsonSchema({ type: 'object' })
const stopWhen = stepCountIs(9)
const toolOf = (execute, more) => ({ inputSchema, execute, ...more })
const plain = (value) => JSON.parse(JSON.stringify(value))
const dataOf = async (root, type) =>
  (await storedEvents(root, 's')).filter((event) => event.type === type).map(({ data }) => data)
const endings = async (root) => (await dataOf(root, 'turn/end')).map(({ reason }) => reason.kind)
const outputsIn = (prompt) =>
  plain(prompt.flatMap(({ role, content }) => (role === 'tool' ? content.map((part) => part.output ?? part) : [])))

/** Reads a stream to its end, and rejects with an error in it. */
async function drained(result) {
  for await (const part of result.stream) if (part.type === 'error') throw part.error
  return {
    text: await result.text.then(String, () => ''),
    content: await result.content.then(
      (content) => content,
      () => [],
    ),
  }
}
const WAYS = {
  generateText: (chat, options) => chat.generateText(options),
  streamText: async (chat, options) => drained(await chat.streamText({ ...options, onError() {} })),
  'agent.generate': (chat, { prompt, messages, abortSignal, ...settings }) =>
    chat.agent(new ToolLoopAgent(settings)).generate({ prompt, messages, abortSignal }),
  'agent.stream': async (chat, { prompt, messages, abortSignal, ...settings }) =>
    drained(
      await chat.agent(new ToolLoopAgent({ ...settings, onError() {} })).stream({ prompt, messages, abortSignal }),
    ),
}

describe.each(Object.entries(WAYS))('%s', (_, way) => {
  /** Each call opens the store anew, as after a restart. */
  const ask = (root, options, opening) =>
    inStore(root, (log) => way(crashSafe(log, 's'), { stopWhen, ...options }), opening)

  test('every kind of part comes back as the SDK alone would send it', async () => {
    const providerMetadata = { scripted: { signature: 'sig' } }
    const script = [
      [
        { type: 'reasoning', text: 'Let me see', providerMetadata },
        { ...calls('p', 'search', { q: 1 }), providerExecuted: true, dynamic: true },
        { type: 'tool-result', toolCallId: 'p', toolName: 'search', result: { hits: 2 }, dynamic: true },
        { type: 'source', sourceType: 'url', id: 'src', url: 'https://example.com/' },
        { type: 'custom', kind: 'scripted.note', providerMetadata },
        { ...calls('a', 'slow'), providerMetadata },
        ...['previews', 'throws', 'absent', 'shaped', 'nothing'].map((name) => calls(name, name)),
      ],
      [says('All done')],
    ]
    const tools = {
      slow: toolOf(() => sleep(20, { at: new Date(0) })),
      previews: toolOf(async function* () {
        yield* ['half', 'whole']
      }),
      throws: toolOf(() => Promise.reject(new TypeError('no'))),
      shaped: toolOf(() => 1, { toModelOutput: () => ({ type: 'content', value: [says('one')] }) }),
      nothing: toolOf(() => {}),
    }
    const [alone, model, root] = [scriptedModel(script), scriptedModel(script), scratch()]
    await generateText({ model: alone, tools, stopWhen, prompt: 'go' })
    expect((await ask(root, { model, tools, prompt: 'go' })).text).toBe('All done')
    expect(plain(model.prompts)).toEqual(plain(alone.prompts))
    expect(await endings(root)).toEqual(['completed'])
    expect((await dataOf(root, 'assistant/message'))[0].usage).toEqual({
      inputTokens: 2,
      outputTokens: 3,
      cacheReadTokens: 10,
    })
    const { messages } = await inStore(root, (log) => crashSafe(log, 's').load())
    expect((await validateUIMessages({ messages }))[1].parts.map(({ type, state }) => state ?? type).join(' ')).toBe(
      'step-start done output-available source-url output-available output-available output-error output-error output-available output-available step-start done',
    )
  })

  test('a tool finds its call stored, and calls with one id get their own results', async () => {
    const root = scratch()
    const model = scriptedModel([[calls('0', 'slow'), calls('0', 'fast')], [calls('0', 'fast')], [says('ok')]])
    const isStored = async (name) => (await dataOf(root, 'tool/call')).some((call) => call.name === name) && name
    await ask(root, {
      model,
      prompt: 'go',
      tools: { slow: toolOf(async () => sleep(30, await isStored('slow'))), fast: toolOf(() => isStored('fast')) },
    })
    expect(outputsIn(model.prompts[2]).map(({ value }) => value)).toEqual(['slow', 'fast', 'fast'])
  })

  test('approvals and a client’s tool wait across a restart, and an approval serves once', async () => {
    const [root, execute] = [scratch(), vi.fn(() => 'deleted')]
    const model = scriptedModel([[calls('a', 'rm'), calls('b', 'rm'), calls('c', 'pick')], [says('ok')]])
    const settings = {
      model,
      tools: { rm: toolOf(execute), pick: { inputSchema } },
      toolApproval: { rm: 'user-approval' },
      experimental_toolApprovalSecret: 'secret',
    }
    const { content } = await ask(root, { ...settings, prompt: 'go' })
    const ids = content.flatMap(({ approvalId }) => approvalId ?? [])
    const { messages: shown } = await inStore(root, (log) => crashSafe(log, 's').load())
    expect(shown[1].parts.flatMap(({ approval }) => approval?.id ?? [])).toEqual(ids)
    const replies = ids.map((approvalId, index) => ({
      type: 'tool-approval-response',
      approvalId,
      approved: index === 0,
      reason: 'why',
    }))
    const picked = { type: 'tool-result', toolCallId: 'c', toolName: 'pick', output: { type: 'text', value: 'red' } }
    const messages = [{ role: 'tool', content: [picked, ...replies] }]
    await ask(root, { ...settings, messages })
    await expect(ask(root, { ...settings, messages })).rejects.toThrow('no call is waiting')
    expect(outputsIn(model.prompts[1])).toEqual([
      { type: 'text', value: 'deleted' },
      { type: 'execution-denied', reason: 'why' },
      picked.output,
    ])
    expect([execute.mock.calls.length, await endings(root)]).toEqual([1, ['blocked', 'completed']])
  })

  test('an approval for a tool that the provider runs is passed on', async () => {
    const root = scratch()
    const asked = [
      { ...calls('p', 'mcp'), providerExecuted: true, dynamic: true },
      { type: 'tool-approval-request', approvalId: 'ap', toolCallId: 'p' },
    ]
    const model = scriptedModel([asked, [says('ok')]])
    await ask(root, { model, prompt: 'go' })
    const reply = { type: 'tool-approval-response', approvalId: 'ap', approved: true }
    await ask(root, { model, messages: [{ role: 'tool', content: [{ ...reply, providerExecuted: true }] }] })
    expect([outputsIn(model.prompts[1]), await endings(root)]).toEqual([[reply], ['blocked', 'completed']])
  })

  test('a failed call is tried again by the SDK, and a failed turn is closed and released', async () => {
    const root = scratch()
    const busy = new APICallError({
      message: 'busy',
      url: '',
      requestBodyValues: {},
      isRetryable: true,
      responseHeaders: { 'retry-after-ms': '1' },
    })
    const outcomes = [busy, [says('ok')], new Error('down')]
    const model = scriptedModel(() =>
      outcomes[0] instanceof Error ? Promise.reject(outcomes.shift()) : outcomes.shift(),
    )
    expect((await ask(root, { model, prompt: 'one' })).text).toBe('ok')
    await expect(ask(root, { model, prompt: 'two' })).rejects.toThrow('down')
    expect(await endings(root)).toEqual(['completed', 'error'])
  })

  test.each(['model', 'tool'])('if storage fails before the %s, it does not run', async (stage) => {
    let isFailing = stage === 'model'
    const execute = vi.fn()
    const model = scriptedModel(() => ((isFailing = true), [calls('c', 'tool')]))
    const log = await openStore(scratch(), {
      fileSystem: failingDisk((call) => isFailing && call === 'write' && 'ENOSPC'),
    })
    await expect(
      way(crashSafe(log, 's'), { model, stopWhen, prompt: 'go', tools: { tool: toolOf(execute) } }),
    ).rejects.toThrow(/space|ENOSPC/)
    isFailing = false
    expect([model.prompts.length, execute.mock.calls.length]).toEqual([stage === 'model' ? 0 : 1, 0])
  })

  test('two requests at once take turns', async () => {
    const log = await openStore()
    const model = scriptedModel((prompt) => sleep(20, [says(`seen ${prompt.length}`)]))
    const results = await Promise.all(['one', 'two'].map((prompt) => way(crashSafe(log, 's'), { model, prompt })))
    expect(results.map(({ text }) => text)).toEqual(['seen 1', 'seen 3'])
  })
})

test('a tool that ignores the SDK’s timeout does not keep the session', async () => {
  const log = await openStore()
  const model = scriptedModel([[calls('c', 'deaf')], [says('ok')]])
  const tools = { deaf: toolOf(() => new Promise(() => {})) }
  await crashSafe(log, 's').generateText({ model, tools, stopWhen, prompt: 'go', timeout: { toolMs: 10 } })
  expect([outputsIn(model.prompts[1])[0].type, log.sessions.get('s')]).toEqual(['error-text', undefined])
})

test('an abort keeps the text that was streamed', async () => {
  const [log, stop] = [await openStore(), new AbortController()]
  const model = scriptedModel([
    [says('So far'), () => sleep(10).then(() => stop.abort()), () => new Promise(() => {})],
    [says('ok')],
  ])
  await drained(await crashSafe(log, 's').streamText({ model, prompt: 'go', abortSignal: stop.signal }))
  await crashSafe(log, 's').generateText({ model, prompt: 'more' })
  expect([textOf(model.prompts[1][1]), await endings(log.root)]).toEqual(['So far', ['aborted', 'completed']])
})

test('a stream that nobody reads is still recorded, and a reloaded page gets all of its answer', async () => {
  const log = await openStore()
  let release
  const paused = new Promise((resolve) => (release = resolve))
  const model = scriptedModel([[calls('c', 'tool')], [says('First half,'), () => paused, says('second half.')]])
  await crashSafe(log, 's').streamText({ model, stopWhen, prompt: 'go', tools: { tool: toolOf(() => ({ ok: true })) } })
  await vi.waitFor(() => expect(model.prompts).toHaveLength(2))
  const page = crashSafe(await openStore(log.root), 's')
  const { messages, resumeFrom } = await page.load()
  let answer
  for await (answer of readUIMessageStream({ stream: page.reconnect(resumeFrom), terminateOnError: true }))
    if (answer.parts.at(-1)?.text === 'First half,') release()
  expect(answer.parts.flatMap(({ text, output }) => text ?? output ?? [])).toEqual([
    { ok: true },
    'First half,',
    'second half.',
  ])
  expect(plain(await page.load())).toEqual(plain({ messages: [...messages, answer], status: 'idle' }))
})

test('a page that follows a writer which dies is told so', async () => {
  const root = scratch()
  const writer = start('ai-sdk-agent', root, 's', 'hang')
  await writer.ready()
  const page = crashSafe(await openStore(root), 's')
  const stream = page.reconnect((await page.load()).resumeFrom)
  await writer.kill()
  const types = []
  for await (const { type } of stream) types.push(type)
  expect([types.includes('tool-input-available'), types.at(-1)]).toEqual([true, 'error'])
})

test('prepareStep sees the history, and may change the messages and the model', async () => {
  const log = await openStore()
  const [first, second] = [scriptedModel([[says('one')]]), scriptedModel([[says('two')]], { provider: 'other' })]
  await crashSafe(log, 's').generateText({ model: first, prompt: 'a' })
  await crashSafe(log, 's').generateText({
    model: first,
    prompt: 'b',
    prepareStep: ({ messages }) => ({ model: second, messages: messages.slice(1) }),
  })
  expect(second.prompts[0].map(textOf)).toEqual(['one', 'b'])
  expect((await dataOf(log.root, 'assistant/message'))[1].message.source.provider).toBe('other')
})

test('a whole history is refused, and nothing is stored', async () => {
  const log = await openStore()
  const messages = [
    { role: 'user', content: 'a' },
    { role: 'assistant', content: 'b' },
  ]
  await expect(crashSafe(log, 's').generateText({ model: scriptedModel([]), messages })).rejects.toThrow('only the new')
  expect([await log.persistence.list(), await crashSafe(log, 's').load()]).toEqual([
    [],
    { messages: [], status: 'idle' },
  ])
})

test('search tools, titles and compaction plug in', async () => {
  const log = await openStore()
  const meta = { cwd: '/work' }
  log.titles.register(firstPromptTitles(asTitleModel(scriptedModel(() => sleep(1, [says('Zebras')])))))
  const compaction = { budget: 100, keep: 0, summarize: asSummarizer(scriptedModel(() => [says('gist')])) }
  const talker = scriptedModel(() => sleep(200, [says('zebra '.repeat(100))]))
  for (const prompt of ['one', 'two'])
    await crashSafe(log, 's', { meta, compaction }).generateText({ model: talker, prompt })
  expect(talker.prompts[1].map(textOf)).toEqual([expect.stringContaining('gist'), 'two'])
  expect((await crashSafe(log, 's').load()).messages).toHaveLength(4)
  expect((await dataOf(log.root, 'session/title')).at(-1).title).toBe('Zebras')
  const model = scriptedModel([[calls('c', 'session_search', { query: 'zebra' })], [says('ok')]])
  await crashSafe(log, 'other', { meta }).generateText({
    model,
    stopWhen,
    prompt: 'find',
    tools: asTools(sessionTools(log.query, meta)),
  })
  expect(outputsIn(model.prompts[1])).toEqual([{ type: 'text', value: expect.stringContaining('Zebras') }])
})
