// A turn is cut off at each moment in turn, and so is the recovery from that.
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent } from '@openai/agents-core'
import { jsonSchema, smoothStream, stepCountIs, tool } from 'ai'
import { expect, test } from 'vitest'
import { providerMessages, textOf } from '../../src/index.ts'
import { crashSafe, safeToRepeat } from '../../src/integrations/ai-sdk/index.ts'
import { crashSafe as crashSafeAgents } from '../../src/integrations/openai-agents/index.ts'
import { answeredIn, crashPointsOf, startedIn, storeWith } from '../support/crashes.js'
import { CONFIG } from '../support/events.js'
import { gist, Page, plain } from '../support/page.js'
import * as agents from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

/** Each call's id is its tool's name and a number. Only `read` is safe to repeat. */
const STEPS = [['read1', 'write1', 'slow1'], ['write2']]
const nameOf = (id) => id.slice(0, -1)
const FINAL = 'All is done now.'
let runs = []
const run = (id) => (runs.push(id), sleep(nameOf(id) === 'slow' ? 6 : 2, `ran ${id}`))

const sdkOptions = (more) => {
  const toolOf = (extra) =>
    tool({ inputSchema: jsonSchema({}), execute: (_, { toolCallId }) => run(toolCallId), ...extra })
  const answer = (prompt) => {
    const step = STEPS[prompt.filter(({ role }) => role === 'assistant').length]
    return step ? [says(`Step ${step[0]} begins.`), ...step.map((id) => calls(id, nameOf(id)))] : [says(FINAL)]
  }
  const tools = {
    read: more?.approves ? toolOf({ replay: 'safe' }) : safeToRepeat(toolOf()),
    write: toolOf({ needsApproval: more?.approves }),
    slow: toolOf(),
  }
  return { model: scriptedModel(answer, { paceMs: 1 }), tools, stopWhen: stepCountIs(3), ...more?.options }
}

const recorderOptions = () => ({
  config: CONFIG,
  tools: Object.fromEntries(
    ['read', 'write', 'slow'].map((name) => [
      name,
      { safeToRepeat: name === 'read', execute: (_, { call }) => run(call.id) },
    ]),
  ),
  async model({ messages }) {
    const step = STEPS[messages.filter(({ role }) => role === 'assistant').length]
    await sleep(1)
    return step ? { content: step.map((id) => ({ type: 'tool-call', id, name: nameOf(id), arguments: '{}' })) } : FINAL
  },
})

async function withRecorder(log, use) {
  const session = await log.sessions.acquire('s')
  return use(log.recorder(session)).finally(() => log.sessions.release(session))
}

function agent() {
  const toolOf = (name) => agents.toolOf(name, (_, __, { toolCall }) => run(toolCall.callId))
  const answer = (input) =>
    sleep(
      1,
      STEPS.find(([first]) => !input.some(({ callId }) => callId === first))?.map((id) =>
        agents.calls(id, nameOf(id)),
      ) ?? [agents.says(FINAL)],
    )
  return new Agent({
    name: 'a',
    model: new agents.ScriptedModel(answer),
    tools: [safeToRepeat(toolOf('read')), toolOf('write'), toolOf('slow')],
  })
}

/** A page that approves whatever it is asked. */
function pageWay(more) {
  const open = async (log) =>
    new Page(
      's',
      { fetch: (_, { body }) => crashSafe(log, 's').respond(JSON.parse(body), sdkOptions(more)) },
      plain((await crashSafe(log, 's').load()).messages),
    )
  async function approveAll(page) {
    for (let asked; ([asked] = page.partsIn('approval-requested'))[0];) {
      await page.addToolApprovalResponse({ id: asked.approval.id, approved: true })
      await page.sendMessage()
    }
    expect(page.error).toBeUndefined()
    return { text: page.lastMessage.parts.at(-1).text }
  }
  return {
    start: (log) => open(log).then(async (page) => (await page.sendMessage({ text: 'Go.' }), approveAll(page))),
    async recover(log) {
      const recovered = await crashSafe(log, 's').recover(sdkOptions(more))
      return recovered && approveAll(await open(log))
    },
  }
}

const WAYS = {
  'the recorder': {
    start: (log) => withRecorder(log, (recorder) => recorder.run({ ...recorderOptions(), prompt: 'Go.' })),
    recover: (log) => withRecorder(log, (recorder) => recorder.recover(recorderOptions())),
  },
  generateText: {
    start: (log) => crashSafe(log, 's').generateText({ ...sdkOptions(), prompt: 'Go.' }),
    recover: (log) => crashSafe(log, 's').recover(sdkOptions()),
  },
  streamText: {
    start: async (log) => (await crashSafe(log, 's').streamText({ ...sdkOptions(), prompt: 'Go.' })).text,
    recover: (log) => crashSafe(log, 's').recover(sdkOptions()),
  },
  'OpenAI Agents': {
    start: (log) => crashSafeAgents(log, 's').run(agent(), 'Go.'),
    recover: (log) =>
      crashSafeAgents(log, 's')
        .recover({ agent: agent() })
        .then((result) => result && { text: result.finalOutput }),
  },
  'a page': pageWay(),
  'a page that approves': pageWay({ approves: true }),
  'a page with a paced stream': pageWay({ options: { experimental_transform: smoothStream({ delayInMs: 4 }) } }),
}

async function checkRecovery(way, stored) {
  const log = await storeWith(stored)
  runs = []
  let result
  const points = await crashPointsOf(log, async () => (result = await way.recover(log)))
  const ran = runs
  expect(result?.text).toBe(FINAL)
  const mayHaveRun = new Set(startedIn(stored))
  const due = STEPS.flat().filter(
    (id) => !answeredIn(stored).includes(id) && (nameOf(id) === 'read' || !mayHaveRun.has(id)),
  )
  expect(ran.toSorted()).toEqual(due.toSorted())

  const session = await log.sessions.resume('s')
  const [sent, derived] = [providerMessages(session), session.deriveMessages()]
  await log.sessions.release(session)
  const results = derived.flatMap(({ content }) => content.filter(({ type }) => type === 'tool-result'))
  const outcomeOf = (id) =>
    due.includes(id) || answeredIn(stored).includes(id) ? `ran ${id}` : expect.stringContaining('may or may not')
  expect(results.map((block) => [block.toolCallId, textOf(block)]).toSorted()).toEqual(
    STEPS.flat()
      .toSorted()
      .map((id) => [id, outcomeOf(id)]),
  )
  expect(sent.map(textOf).filter((text) => text === FINAL)).toHaveLength(1)
  expect(await way.recover(log)).toBeUndefined()

  const { messages, status } = await crashSafe(log, 's').load()
  const parts = messages[1].parts.filter(({ state }) => state)
  expect([messages.length, status, parts.filter(({ state }) => !/^(done|output-)/.test(state))]).toEqual([
    2,
    'idle',
    [],
  ])
  const lines = gist(messages)
  expect(
    lines
      .filter(([kind]) => kind === 'calls')
      .map(([, id]) => id)
      .toSorted(),
  ).toEqual(STEPS.flat().toSorted())
  const said = parts.flatMap(({ text }) => text || [])
  expect([said.at(-1), new Set(said.map((text) => text.slice(0, 10))).size]).toEqual([FINAL, said.length])
  await log.close()
  return points
}

test.each(Object.keys(WAYS))(
  '%s: what never began is run, and only a marked tool runs twice',
  { timeout: 200_000 },
  async (name) => {
    const way = WAYS[name]
    const log = await openStore('sqlite::memory:', { writeBatchMaxDelayMs: 1 })
    const { events, lengths } = await crashPointsOf(log, () => way.start(log))
    expect(lengths.length).toBeGreaterThan(4)
    const explain = (stored) => (error) =>
      Promise.reject(
        Object.assign(error, { message: `${error.message}\nafter ${stored.map(({ type }) => type).slice(-9)}` }),
      )
    for (const [index, length] of lengths.entries()) {
      const stored = events.slice(0, length)
      const again = await checkRecovery(way, stored).catch(explain(stored))
      const early = again.lengths.filter((each) => each > length).slice(0, 4)
      if (early.length === 0) continue
      const twice = again.events.slice(0, early[index % early.length])
      await checkRecovery(way, twice).catch(explain(twice))
    }
  },
)
