import { setTimeout as sleep } from 'node:timers/promises'
import { Agent } from '@openai/agents-core'
import { jsonSchema, stepCountIs, tool } from 'ai'
import { describe, expect, test, vi } from 'vitest'
import { crashSafe, safeToRepeat } from '../../src/integrations/ai-sdk/index.ts'
import { crashSafe as crashSafeAgents } from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { storeWith } from '../support/crashes.js'
import { gist, Page, plain } from '../support/page.js'
import * as agents from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore, scratch } from '../support/stores.js'

const inputSchema = jsonSchema({})
const prompt = { id: 'u', role: 'user', parts: [says('Go.')], metadata: { mood: 'glad' } }

/** The events that are stored when `crash` is called, which never returns. */
async function storedAtCrash(work) {
  const log = await openStore()
  await new Promise((resolve) => work(log, () => (resolve(), new Promise(() => {}))).catch(() => {}))
  await sleep(5)
  await log.sessions.flush(log.sessions.get('s'))
  return (await log.persistence.readFrom('s', 0)).events
}

const inMidText = () =>
  storedAtCrash((log, crash) =>
    crashSafe(log, 's').respond({ message: prompt }, { model: scriptedModel([[says('Half of'), crash]]) }),
  )

onBackends((newStore) =>
  test('of many callers in two processes, one does the work', async () => {
    const logs = [await storeWith(await inMidText(), newStore())]
    logs.push(await openStore(logs[0].root))
    const model = scriptedModel(() => sleep(50, [says('Whole.')]))
    const results = await Promise.all([...logs, ...logs, ...logs].map((log) => crashSafe(log, 's').recover({ model })))
    expect([results.filter(Boolean), model.prompts.length]).toEqual([
      [{ text: 'Whole.', reason: { kind: 'completed' } }],
      1,
    ])
  }),
)

describe('an interrupted answer', () => {
  test.each([
    [
      'was resumed and released',
      (log) => log.sessions.resume('s').then((session) => log.sessions.release(session)),
      true,
    ],
    ['was renamed and rated', (log, chat) => log.titles.rename('s', 'Mine').then(() => chat.rate('u', 'up')), true],
    ['was stopped', (_, chat) => chat.stop(), false],
    ['was taken back', (_, chat) => chat.rewind('u'), false],
    [
      'has a newer prompt',
      (_, chat) => chat.generateText({ model: scriptedModel([[says('ok')]]), prompt: 'More.' }),
      false,
    ],
  ])('that %s', async (_, meanwhile, isContinued) => {
    const log = await storeWith(await inMidText())
    const chat = crashSafe(log, 's')
    expect((await chat.load()).status).toBe('interrupted')
    await meanwhile(log, chat)
    const options = vi.fn(() => ({ model: scriptedModel([[says('Whole.')]]) }))
    expect([(await chat.recover(options))?.text, (await chat.load()).status]).toEqual([
      isContinued ? 'Whole.' : undefined,
      'idle',
    ])
    expect(options.mock.calls.map(([{ metadata }]) => metadata)).toEqual(isContinued ? [prompt.metadata] : [])
  })

  test('is finished by the same message again, under its own id', async () => {
    const chat = crashSafe(await storeWith(await inMidText()), 's')
    const before = plain((await chat.load()).messages)
    const page = new Page(
      's',
      { fetch: (_, { body }) => chat.respond(JSON.parse(body), { model: scriptedModel([[says('Whole.')]]) }) },
      before,
    )
    await page.sendMessage()
    expect([page.lastMessage.id, gist(page.shown)[1], plain((await chat.load()).messages)]).toEqual([
      before[1].id,
      ['says', 'Whole.'],
      page.shown,
    ])
  })

  test('keeps its text for the model if a new prompt follows', async () => {
    const chat = crashSafe(await storeWith(await inMidText()), 's')
    const model = scriptedModel([[says('ok')]])
    await (await chat.respond({ message: { ...prompt, id: 'v' } }, { model })).text()
    expect(gist(model.prompts[0])).toEqual(gist((await chat.load()).messages.slice(0, 3)))
  })

  test('whose recovery fails is not continued again', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {})
    const chat = crashSafe(await storeWith(await inMidText()), 's')
    const model = scriptedModel(() => Promise.reject(new Error('down')))
    await expect(chat.recover({ model })).rejects.toThrow('down')
    expect([await chat.recover({ model }), (await chat.load()).status]).toEqual([undefined, 'failed'])
  })
})

test('a chat that is absent or at rest is left untouched', async () => {
  const log = await openStore(scratch())
  const [chat, model] = [crashSafe(log, 's'), scriptedModel([[says('ok')]])]
  expect([await chat.recover({ model }), await log.persistence.list()]).toEqual([undefined, []])
  await chat.generateText({ model, prompt: 'Go.' })
  const before = await log.persistence.listSnapshots()
  expect([await chat.recover({ model }), await log.persistence.listSnapshots()]).toEqual([undefined, before])
})

test('a call that never began is not run without the approval that it needs', async () => {
  const execute = vi.fn()
  const tools = { pay: safeToRepeat(tool({ inputSchema, needsApproval: true, execute })) }
  const log = await openStore()
  await crashSafe(log, 's').generateText({ model: scriptedModel([[calls('c', 'pay')]]), tools, prompt: 'Go.' })
  const { events } = await log.persistence.readFrom('s', 0)
  const chat = crashSafe(
    await storeWith(events.slice(0, events.findIndex(({ type }) => type === 'assistant/message') + 1)),
    's',
  )
  const { reason } = await chat.recover({ model: scriptedModel([]), tools, stopWhen: stepCountIs(5) })
  expect([reason.kind, (await chat.load()).status, execute.mock.calls]).toEqual(['blocked', 'waiting', []])
})

test('the calls of a stopped answer are not run for the next prompt', async () => {
  const execute = vi.fn(() => new Promise(() => {}))
  const tools = { read: safeToRepeat(tool({ inputSchema, execute })) }
  const events = await storedAtCrash(async (log, crash) => {
    const chat = crashSafe(log, 's')
    const first = chat
      .generateText({ model: scriptedModel([[calls('c', 'read')]]), tools, prompt: 'Go.' })
      .catch(() => {})
    await vi.waitFor(() => expect(execute).toHaveBeenCalled())
    await Promise.all([chat.stop(), first])
    await chat.generateText({ model: scriptedModel(crash), tools, prompt: 'Something else.' })
  })
  const { text } = await crashSafe(await storeWith(events), 's').recover({
    model: scriptedModel([[says('ok')]]),
    tools,
  })
  expect([text, execute.mock.calls.length]).toEqual(['ok', 1])
})

describe('OpenAI Agents', () => {
  const guardrail = (execute) => [{ name: 'g', execute }]
  const agentWith = (script, more) => new Agent({ name: 'a', model: new agents.ScriptedModel(script), ...more })
  const itemsOf = (log) => crashSafeAgents(log, 's').session.getItems()

  test.each([
    ['inputGuardrails', []],
    ['outputGuardrails', ['user']],
  ])('%s whose verdict was cut off are run again', async (kind, left) => {
    const events = await storedAtCrash((log, crash) =>
      crashSafeAgents(log, 's').run(agentWith([[agents.says('Secret.')]], { [kind]: guardrail(crash) }), 'Tell me.'),
    )
    for (const tripwireTriggered of [true, false]) {
      const [log, execute] = [await storeWith(events), vi.fn(async () => ({ tripwireTriggered }))]
      const outcome = await crashSafeAgents(log, 's')
        .recover({ agent: agentWith([[agents.says('Secret.')]], { [kind]: guardrail(execute) }) })
        .then(
          ({ finalOutput }) => finalOutput,
          ({ constructor }) => constructor.name,
        )
      const { input, agentOutput } = execute.mock.calls[0][0]
      expect(agentOutput ?? input.at(-1).content).toBe(kind === 'inputGuardrails' ? 'Tell me.' : 'Secret.')
      expect([outcome, (await itemsOf(log)).map(({ role }) => role)]).toEqual(
        tripwireTriggered ? [expect.stringContaining('Tripwire'), left] : ['Secret.', ['user', 'assistant']],
      )
    }
  })

  test('a run goes on with the agent that it was handed off to, whose input guardrails it never had', async () => {
    const execute = vi.fn(async () => ({ tripwireTriggered: true }))
    const team = (script) => {
      const expert = agentWith(script, { name: 'expert', inputGuardrails: guardrail(execute) })
      return agentWith([[agents.calls('h', 'transfer_to_expert')]], { handoffs: [expert] })
    }
    const events = await storedAtCrash((log, crash) => crashSafeAgents(log, 's').run(team(crash), 'Help.'))
    const result = await crashSafeAgents(await storeWith(events), 's').recover({
      agent: team([[agents.says('Helped.')]]),
    })
    expect([result.finalOutput, result.lastAgent.name, execute.mock.calls]).toEqual(['Helped.', 'expert', []])
  })
})
