// Sessions that the recorder and both adapters made, against what the model received and when things happened.
import { setTimeout as sleep } from 'node:timers/promises'
import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { Agent, handoff } from '@openai/agents-core'
import { OpenAIProvider } from '@openai/agents-openai'
import { jsonSchema, simulateStreamingMiddleware, stepCountIs, tool, wrapLanguageModel } from 'ai'
import { expect, test } from 'vitest'
import { eraseText } from '../../src/index.ts'
import { asModel, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import * as agents from '../../src/integrations/openai-agents/index.ts'
import { chatAgent } from '../support/chat-agent.js'
import {
  addTurn,
  addUnfinishedTurn,
  APPEND,
  assistantMessage,
  closeStep,
  CONFIG,
  openStep,
  text,
} from '../support/events.js'
import { Page } from '../support/page.js'
import { turnlog } from '../support/processes.js'
import { startApis } from '../support/providers/server.js'
import { chart } from '../support/sample-store.js'
import * as items from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore, storedEvents } from '../support/stores.js'
import { inBrowser, link, soon, texts, visit } from '../support/viewer.js'

const inputSchema = jsonSchema({ type: 'object', properties: {} })
const call = (id, name, input = {}) => ({
  type: 'tool-call',
  id,
  name,
  arguments: typeof input === 'string' ? input : JSON.stringify(input),
})
const answering =
  (...answers) =>
  () => ({ content: answers.shift() ?? 'Done.' })
const show = (log) => turnlog('show', 's', '--store', log.root).stdout

async function record(log, options) {
  const session = await log.sessions.acquire('s')
  await log
    .recorder(session)
    .run({ prompt: 'Go.', config: CONFIG, ...options })
    .catch(() => {})
  await log.sessions.release(session)
}

/** The texts, calls and results of a request to any of the providers, in order. */
function receivedIn(body) {
  const found = []
  JSON.stringify(JSON.parse(body).messages ?? JSON.parse(body).input, (key, value) => {
    if (value?.type === 'thinking' || value?.type === 'reasoning') return undefined
    if (typeof value === 'string' && ['text', 'content', 'output', 'name'].includes(key)) found.push(value)
    return value
  })
  return found
}

async function expectEachRequestShown(log, { bodies }) {
  const { page } = await visit(log.root, { session: 's', view: 'model', step: 1 })
  for (const [index, body] of bodies.entries()) {
    await texts(page, '.toolbar .about').toEqual([
      expect.stringMatching(new RegExp(`^${index + 1} of ${bodies.length}`)),
    ])
    const unfoldResults = () =>
      page
        .locator('.tool > .fold:not([open]) > summary, .context > .fold:not([open]) > summary')
        .evaluateAll((all) => all.forEach((each) => each.click()))
    await soon(() =>
      unfoldResults().then(() => page.locator('.feed :is(.verbatim, .call b)').allTextContents()),
    ).toEqual(receivedIn(body))
    await page.keyboard.press(']')
  }
  await texts(page, '.toolbar h2').toEqual(['The next request'])
  return page
}

/** Each bar is where the events' times put it, to within a pixel or two. */
async function expectTrueTimes(log, page) {
  const events = await storedEvents(log.root, 's')
  await link(page, 'Timeline').click()
  await link(page, 'Duration').click()
  await page.locator('.bars').first().waitFor()
  const steps = events
    .filter(({ type }) => type === 'step/start')
    .map(({ time: start, data: { turn, step } }) => {
      const own = events.filter(
        ({ data, surfaceOp = 'append' }) => data.turn === turn && data.step === step && surfaceOp === 'append',
      )
      const timeOf = (test) => own.find(test).time - start
      const tools = own
        .filter(({ type }) => type === 'tool/call')
        .map(({ time, data }) => [time - start, timeOf((each) => each.data.message?.source.callId === data.callId)])
      return {
        name: `${turn}.${step}`,
        length: timeOf(({ type }) => type === 'step/end'),
        spans: [[0, timeOf(({ type }) => type === 'assistant/message')], ...tools],
      }
    })
    .sort((a, b) => b.length - a.length)
  await texts(page, '.rows .number').toEqual(steps.map(({ name }) => name))
  const drawn = await page
    .locator('.bars')
    .evaluateAll((all) =>
      all.map((bars) =>
        [...bars.querySelectorAll('.model, .tool')].map(({ style }) => [style.left, style.width].map(parseFloat)),
      ),
    )
  const percent = (milliseconds) => expect.closeTo((milliseconds / steps[0].length) * 100, 1)
  expect(drawn).toEqual(steps.map(({ spans }) => spans.map(([from, to]) => [percent(from), percent(to - from)])))
}

inBrowser('what is shown is true', () => {
  const [slow, quick] = [() => sleep(150, 'Oslo is cold'), () => 'Cairo is hot']

  test('the recorder: results in the order of their calls, and what an edit changed', async () => {
    const [apis, log] = [await startApis(), await openStore()]
    const model = asModel(
      wrapLanguageModel({
        model: createOpenAI(apis.at('openai')).chat('gpt-5'),
        middleware: simulateStreamingMiddleware(),
      }),
    )
    const tools = { slow: { execute: slow }, quick: { execute: quick } }
    await record(log, { model, tools, prompt: 'call:slow call:quick' })
    await record(log, { model, tools, prompt: 'Only this.', edit: (messages) => messages.slice(-1) })
    const page = await expectEachRequestShown(log, apis)
    await texts(page, '.entry .tag:not(.new)').toEqual(['moved up'])
    await page.keyboard.press('[')
    await texts(page, '.pane h3, .changed .label').toEqual(['5 messages of the log not sent', '1 message'])
    await expectTrueTimes(log, page)
  })

  test('the AI SDK: prepareStep, and a change of provider', async () => {
    const [apis, log] = [await startApis(), await openStore()]
    const options = {
      tools: { slow: tool({ inputSchema, execute: slow }), quick: tool({ inputSchema, execute: quick }) },
      stopWhen: stepCountIs(3),
    }
    const chat = crashSafe(log, 's')
    await chat.generateText({
      ...options,
      model: createAnthropic(apis.at('anthropic'))('claude-sonnet-4-5'),
      prompt: 'call:slow call:quick',
    })
    const prepareStep = ({ messages }) => ({ messages: [...messages.slice(1), { role: 'user', content: 'Be brief.' }] })
    await chat.generateText({
      ...options,
      model: createOpenAI(apis.at('openai')).chat('gpt-5'),
      prompt: 'Again.',
      prepareStep,
      topP: 0.5,
    })
    const page = await expectEachRequestShown(log, apis)
    await page.keyboard.press('[')
    await texts(page, '.toolbar h2').toEqual(['Turn 2, step 1'])
    await texts(page, '.entry .tag:not(.new)').toEqual(['mended', 'moved up', 'mended', 'written by the application'])
    expect(await page.getByLabel('Changes').textContent()).toContain('topP: not set → 0.5')
    await expectTrueTimes(log, page)
  })

  test('OpenAI Agents: who spoke, the handoff, and what its filter left', async () => {
    const [apis, log] = [await startApis(), await openStore()]
    const model = await new OpenAIProvider(apis.at('openai')).getModel('gpt-5')
    const inputFilter = (data) => ({
      ...data,
      inputHistory: data.inputHistory.slice(-1),
      preHandoffItems: [],
      newItems: [],
    })
    const billing = new Agent({ name: 'billing', model })
    const triage = new Agent({
      name: 'triage',
      model,
      tools: [items.toolOf('slow', slow), items.toolOf('quick', quick)],
    })
    const chat = agents.crashSafe(log, 's')
    await chat.run(triage, 'call:slow call:quick')
    const filtered = (data) => ({ ...inputFilter(data), inputHistory: [{ role: 'user', content: 'A refund.' }] })
    await chat.run(
      triage.clone({ handoffs: [handoff(billing, { inputFilter: filtered })] }),
      'call:transfer_to_billing',
    )
    expect(receivedIn(apis.bodies.at(-1))).toEqual(['A refund.'])
    const page = await expectEachRequestShown(log, apis)
    await expectTrueTimes(log, page)
    await link(page, 'Transcript').click()
    await texts(page, '.assistant > header .label, .turn-note.plain').toEqual([
      'triage',
      'triage',
      'triage',
      'triage handed off to billing',
      'billing',
    ])
    expect(show(log)).toMatch(/assistant triage\n[^]*triage handed off to billing\n\nassistant billing/)
  })

  test('each result stands with its call, however many there are, and an ordinary error has no tag', async () => {
    const log = await openStore()
    const execute = async ({ path }) =>
      path === 0 ? sleep(50).then(() => Promise.reject(new Error('in use'))) : `deleted ${path}`
    const many = Array.from({ length: 60 }, (_, path) => call(`c${path}`, 'delete_file', { path }))
    await record(log, { model: answering(many), tools: { delete_file: { execute } } })
    const { page, web } = await visit(log.root, { session: 's' })
    await texts(page, '.assistant summary').toEqual(
      many.flatMap((_, path) => [
        `Call delete_file{"path":${path}}`,
        path === 0 ? 'Error delete_filein use' : `Result delete_filedeleted ${path}`,
      ]),
    )
    expect(show(log)).toContain(
      '→ delete_file {"path":0}\n    ← error\n      in use\n  → delete_file {"path":1}\n    ← result\n      deleted 1',
    )
    await page.goto(web.at({ session: 's', view: 'model' }))
    await soon(() => page.locator('.tool .label b').last().textContent()).toBe('delete_file {"path":59}')
    const [{ seq }] = (await storedEvents(log.root, 's')).filter(({ type }) => type === 'tool/result')
    await page.goto(web.at({ session: 's', at: seq }))
    await texts(page, '.target pre').toEqual(['deleted 1'])
  })

  test('the timeline: parallel tools, a request that failed and was retried, a running tool, and a crash before any step', async () => {
    const log = await openStore()
    const tools = { wait: { execute: ({ ms }) => sleep(ms, 'ok') } }
    await record(log, {
      tools,
      model: answering(
        ['a', 'b', 'c'].map((id) => call(id, 'wait', { ms: 300 })),
        [call('d', 'wait', { ms: 650 })],
      ),
    })
    const session = await log.sessions.acquire('s')
    const turn = log.recorder(session).begin()
    const failing = () =>
      turn.model({ config: CONFIG }, () => sleep(200).then(() => Promise.reject(new Error('overloaded'))))
    turn.user('Again.')
    await failing().catch(() => sleep(250))
    await failing().catch((error) => turn.fail(error))
    const { promise, resolve } = withResolvers()
    const running = log.recorder(session).run({
      prompt: 'Wait.',
      config: CONFIG,
      model: answering([call('e', 'hold')]),
      tools: { hold: { execute: () => promise } },
    })

    const { page } = await visit(log.root, { session: 's', view: 'timeline' })
    await texts(page, '.remarks .tag').toEqual(['failed, and retried', 'failed', 'running'])
    const figures = async (row) =>
      (await page.locator(`[data-row="${row}"] .figure:not(.optional)`).allTextContents()).map(
        (figure) => parseFloat(figure) * (figure.endsWith(' s') ? 1000 : 1),
      )
    const events = await storedEvents(log.root, 's')
    const [[, , parallel], [, , single], [whole, retried], [, failed]] = await Promise.all([0, 1, 3, 4].map(figures))
    const times = (type) => events.filter((event) => event.type === type).map(({ time }) => time)
    expect(parallel).toBeCloseTo(times('tool/result')[2] - times('tool/call')[0], -2)
    expect([single > parallel, retried >= 199, whole - retried >= 200, failed >= 199]).toEqual([true, true, true, true])
    const [, , soFar] = await figures(5)
    await soon(async () => (await figures(5))[2]).toBeGreaterThan(soFar)

    resolve('ok')
    await running
    session.append('turn/start', { turn: 4 })
    await log.sessions.release(session)
    await texts(page, '[data-row="6"] .tag, [data-row="7"] :is(.number, .tag)').toEqual(['4', 'crash'])
  })

  test('approvals: asked, approved, refused with its reason, and waiting', async () => {
    const log = await openStore()
    const model = scriptedModel([['a', 'b', 'c'].map((path) => calls(path, 'remove', { path }))])
    const tools = { remove: tool({ inputSchema, needsApproval: true, execute: () => 'gone' }) }
    const client = new Page('s', {
      fetch: (_, { body }) => crashSafe(log, 's').respond(JSON.parse(body), { model, tools }),
    })
    await client.sendMessage({ text: 'Clean up.' })
    const [first, second] = client.partsIn('approval-requested').map(({ approval }) => approval.id)
    await client.addToolApprovalResponse({ id: first, approved: true })
    await client.addToolApprovalResponse({ id: second, approved: false, reason: 'I need it' })
    await client.sendMessage()

    const { page } = await visit(log.root)
    await texts(page, '.session-row .badge').toEqual(['waiting'])
    await link(page, /Clean up/).click()
    await texts(page, '.heading .badge, .call .tag').toEqual(['waiting', ...Array(3).fill('asked for approval')])
    const notes = [
      'Approved remove {"path":"a"}',
      'Refused remove {"path":"b"}: I need it',
      'Turn 2 ended, waiting for approval of remove {"path":"c"}',
    ]
    await texts(page, '.turn-note').toEqual([
      expect.stringMatching(/^Turn 1 ended, waiting for approval of .*"a".*"b".*"c"/),
      ...notes,
    ])
    expect((await page.locator('.tool .label').allTextContents()).sort()).toEqual([
      'Refused remove {"path":"b"}',
      'Result remove {"path":"a"}',
    ])
    for (const note of notes) expect(show(log)).toContain(note.slice(1))
    await link(page, 'Timeline').click()
    await texts(page, '.remarks .tag').toEqual(['waiting', 'waiting', '1 refused'])
    await page.locator('[data-row="1"] a').click()
    await texts(page, '.state h2, .entry').toEqual(['No request was sent'])
  })

  test('prompts and arguments are as stored; a provider’s tools, sources and refusals are named; an image grows', async () => {
    const log = await openStore()
    const prompt = 'Fix __init__.py, 2*3*4'
    const kept = [
      { type: 'ai-sdk/tool-call', part: { toolName: 'web_search', input: '{"query":"tides"}' } },
      { type: 'ai-sdk/tool-result', part: { toolName: 'web_search', result: ['high'] } },
      { type: 'ai-sdk/source', part: { title: 'Tide tables', url: 'https://example.com/' } },
      { type: 'openai-agents/hosted_tool_call', item: { name: 'file_search', arguments: '{}' } },
      { type: 'openai-agents/refusal', part: { refusal: 'I cannot.' } },
    ]
    const picture = { type: 'file', mediaType: 'image/png', filename: 'p.png', data: await log.blobs.put('s', chart()) }
    const model = answering([call('c', 'pay', '{"n": 1234567890123456789, "n": [1.0, "}"], "s": "a\\nb"}')], kept)
    await record(log, { prompt: [text(prompt), picture], model, tools: { pay: { execute: () => 'ok' } } })
    const { page } = await visit(log.root, { session: 's' })
    await texts(page, '.user pre').toEqual([prompt])
    await page.locator('.call summary').first().click()
    await texts(page, '.arguments :is(dt, pre)').toEqual(['n', '1234567890123456789', 'n', '[1.0, "}"]', 's', 'a\nb'])
    await texts(
      page,
      '.assistant:last-of-type, .assistant + .assistant > :is(p, details) :is(.label, a, .tag)',
    ).toEqual([
      'The provider ran web_search',
      'Its result web_search',
      'Tide tables',
      'The provider ran file_search',
      'refusal',
    ])
    expect(show(log)).toMatch(
      /→ web_search, run by the provider[^]*\[source: Tide tables, https[^]*\(refuses\) I cannot/,
    )
    await page.getByLabel('Enlarge p.png').click()
    await soon(async () => (await page.locator('dialog.large img').boundingBox()).width).toBeGreaterThan(600)
    await page.keyboard.press('Escape')
    await texts(page, 'dialog.large').toEqual([])
  })

  test('rewinds, failed prompts, recoveries, ratings and erasures are shown, and erased text leaves an open page', async () => {
    const log = await openStore()
    const chat = crashSafe(log, 's')
    const client = new Page('s', { fetch: (_, { body }) => chat.respond(JSON.parse(body), chatAgent()) })
    await client.sendMessage({ text: 'My key is hunter2' })
    await client.regenerate()
    await chat.rate(client.lastMessage.id, { value: 'down', comment: 'Vague' })
    await record(log, { model: () => Promise.reject(Object.assign(new Error('wrong key'), { status: 401 })) })
    await log.sessions.release(addUnfinishedTurn(await log.sessions.acquire('s')))
    await chat.recover({ model: scriptedModel(() => [says('Over.')]) })

    const { page, web } = await visit(log.root, { session: 's' })
    const others = await Promise.all(
      [{}, { q: 'key' }].map((query) =>
        page
          .context()
          .newPage()
          .then((tab) => tab.goto(web.at(query)).then(() => tab)),
      ),
    )
    for (const tab of [page, ...others]) await soon(() => tab.locator('main').textContent()).toContain('hunter2')
    await eraseText(log, 's', 'hunter2')
    const notes =
      /were taken back.*Rated down, message .*: Vague.*failed: wrong key.*by a crash.*this turn continues turn 4.*A text was erased from/is
    await soon(async () => (await page.locator('.turn-note').allTextContents()).join()).toMatch(notes)
    expect(show(log)).toMatch(notes)
    expect(await page.locator('.entry', { hasText: 'taken back' }).count()).toBe(1)
    const ratedLink = await page.locator('.turn-note', { hasText: 'Rated' }).locator('a.about').textContent()
    const answers = (await storedEvents(log.root, 's')).filter(
      ({ type, surfaceOp }) => type === 'assistant/message' && surfaceOp === 'append',
    )
    expect(ratedLink).toBe(`#${answers[1].seq}`)
    expect(show(log)).toMatch(/Vague \(see ".+"\)/)
    for (const tab of [page, ...others])
      await soon(async () => (await tab.locator('main').textContent()) + (await tab.title())).not.toContain('hunter2')
  })

  test('a request that the provider refused has the prompt that was then taken back', async () => {
    const log = await openStore()
    await record(log, {
      prompt: 'Refuse me.',
      model: () => Promise.reject(Object.assign(new Error('no'), { status: 400 })),
    })
    await record(log, { prompt: 'Answer me.', model: answering() })
    const { page, web } = await visit(log.root, { session: 's', view: 'model', step: 1 })
    await soon(() => page.locator('.scroller').textContent()).toContain('Refuse me.')
    await page.goto(web.at({ session: 's', view: 'model', step: 2 }))
    await soon(() => page.locator('.scroller').textContent()).toContain('Answer me.')
  })

  test('a summary leads to the first request that had it, and a hit marks whole words inside Markdown', async () => {
    const log = await openStore()
    const session = addTurn(addTurn(log.sessions.create('s'), 'long '.repeat(200)))
    await log.recorder(session).compact({ budget: 100, keep: 10, config: CONFIG, summarize: () => 'Short.' })
    const [summary, at] = [session.surface.nodes[0], openStep(session)]
    const answer = 'The **black** cat can concatenate a [Cat](https://example.com/) and a catName.'
    session.append('assistant/message', { ...at, message: assistantMessage([text(answer)]) }, APPEND)
    closeStep(session, at)
    await log.sessions.release(session)
    const { page, web } = await visit(log.root, { session: 's', view: 'events', at: summary })
    await link(page, 'The model’s view at this step').click()
    await texts(page, '.toolbar h2').toEqual(['Turn 3, step 1'])
    await page.goto(web.at({ q: '"black cat"' }))
    await page.locator('.hit').click()
    await texts(page, '.target mark').toEqual(['black', 'cat', 'Cat', 'cat'])
  })
})

function withResolvers() {
  let resolve
  return { promise: new Promise((done) => (resolve = done)), resolve }
}

inBrowser('a prompt that the model has refused for good', () => {
  test('is not in the next request, in the viewer or the terminal', async () => {
    const log = await openStore()
    const refusal = Object.assign(new Error('flagged'), { status: 400 })
    const model = ({ messages }) => (JSON.stringify(messages).includes('POISON') ? Promise.reject(refusal) : 'Fine.')
    for (const prompt of ['POISON', 'One.', 'Two.']) await record(log, { prompt, model })
    const { page } = await visit(log.root, { session: 's', view: 'model', step: 3 })
    await texts(page, '.toolbar .about').toEqual([expect.stringMatching(/^3 of 3/)])
    await page.keyboard.press(']')
    await texts(page, '.toolbar h2').toEqual(['The next request'])
    const asSent = /^(?!.*POISON).*It was left out.*One.*Two.*Fine/s
    await soon(() => page.locator('.feed').textContent()).toMatch(asSent)
    expect(turnlog('show', 's', '--model', '--store', log.root).stdout).toMatch(asSent)
  })
})
