// The same page, served by the OpenAI Agents SDK.
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent } from '@openai/agents-core'
import { lastAssistantMessageIsCompleteWithApprovalResponses as sendAutomaticallyWhen } from 'ai'
import { describe, expect, test, vi } from 'vitest'
import { eraseMessage, exportChat, importChat } from '../../src/index.ts'
import { chatRoutes, safeToRepeat } from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { PICTURE } from '../support/foreign-chats.js'
import { gist } from '../support/page.js'
import { clientOf, user } from '../support/routes.js'
import { calls, says, ScriptedModel, toolOf } from '../support/scripted-agents.js'
import { openStore } from '../support/stores.js'

const never = () => new Promise(() => {})
const agentOf = (script, more = {}, pace = undefined) =>
  new Agent({ name: 'Clerk', model: new ScriptedModel(script, pace), ...more })

async function server(agent, store = undefined, options = {}) {
  const log = await openStore(store)
  const client = clientOf(chatRoutes({ log, tenant: () => 'ann', agent, ...options }))
  const page = await client.tab('c', { sendAutomaticallyWhen })
  return { log, page, ...client, isAsReloaded: async () => expect((await client.load()).messages).toEqual(page.shown) }
}

onBackends((newStore) => {
  test('a handoff, and approvals one at a time from another server', async () => {
    const runs = []
    const pay = toolOf(
      'pay',
      (_, { context }, { toolCall }) => (runs.push([toolCall.callId, context.user()]), 'paid'),
      { needsApproval: true },
    )
    const billing = agentOf([[calls('c2', 'pay'), calls('c3', 'pay')], [says('One is paid.')]], {
      name: 'Billing',
      tools: [pay],
    })
    const triage = agentOf([[calls('c1', 'transfer_to_Billing')]], { handoffs: [billing] })
    const agent = (_, { tenant }) => ({ agent: triage, context: { user: () => tenant } })
    const first = await server(agent, newStore())
    await first.page.sendMessage({ text: 'Pay both.' })
    await first.isAsReloaded()

    const { page, load, isAsReloaded } = await server(agent, first.log.root)
    for (const [approved, status] of [
      [true, 'waiting'],
      [false, 'idle'],
    ]) {
      await page.addToolApprovalResponse({
        id: page.partsIn('approval-requested')[0].approval.id,
        approved,
        reason: 'Why not.',
      })
      if (approved) await page.sendMessage()
      await vi.waitFor(async () => expect([page.status, (await load()).status]).toEqual(['ready', status]), 10_000)
      await isAsReloaded()
    }
    const states = page.lastMessage.parts.flatMap(({ state }) => state ?? [])
    expect([runs, states]).toEqual([[['c2', 'ann']], ['output-available', 'output-available', 'output-denied', 'done']])
    expect((await load()).authors).toEqual({ [page.lastMessage.id]: 'Billing' })
  })

  test('an answer that a drain cut off is finished by another server, under the same id', async () => {
    const look = safeToRepeat(toolOf('look', vi.fn().mockImplementationOnce(never).mockReturnValue('seen')))
    const agent = agentOf([[says('Looking.'), calls('c1', 'look')], [says('Seen.')]], { tools: [look] })
    const first = await server(agent, newStore())
    const sent = first.page.sendMessage({ text: 'Look.' })
    await vi.waitFor(() => expect(first.page.partsIn('input-available')).toHaveLength(1), 10_000)
    const second = await server(agent, first.log.root)
    await Promise.all([first.log.drain({ graceMs: 20 }), sent])
    expect(first.page.error.message).toContain('Reconnect')
    await second.page.resumeStream()
    await vi.waitFor(async () => expect((await second.load()).status).toBe('idle'), 10_000)
    const { messages } = await second.load()
    expect([messages[1].id, gist(messages).flat().join(), messages[1].parts[2].output]).toEqual([
      first.page.lastMessage.id,
      'asks,Look.,says,Looking.,calls,c1,says,Seen.',
      'seen',
    ])
  })
})

test('text streams, a stop keeps it, and a picture, an edit and the writer’s parts work', async () => {
  const pace = vi.fn().mockImplementationOnce(never)
  const clerk = agentOf([[says('So far')], [says('A cat.')]], {}, pace)
  const { page, call, load, isAsReloaded } = await server(
    (_, { writer, metadata }) => (writer.write({ type: 'data-seen', data: metadata }), clerk),
  )
  const sent = page.sendMessage({ text: 'Hello.', metadata: 1 })
  await vi.waitFor(() => expect(gist(page.shown).at(-1)).toEqual(['says', 'So']))
  await Promise.all([call('POST', '/c/stop'), sent])
  await isAsReloaded()
  const files = [{ type: 'file', mediaType: 'image/png', filename: 'cat.png', url: `data:image/png;base64,${PICTURE}` }]
  await page.sendMessage({ text: 'What is it?', files, metadata: 2, messageId: page.messages[0].id })
  await isAsReloaded()
  expect([clerk.model.inputs[1][0].content[0].image, page.lastMessage.parts[0].data]).toEqual([files[0].url, 2])
  expect(Object.values((await load()).versions)).toEqual([[expect.any(String), page.messages[0].id]])
  expect((await call('GET', '?q=cat.png')).json.items).toHaveLength(1)
})

describe('with an output guardrail', () => {
  const guardrail = (verdict) => ({
    name: 'g',
    execute: async () => ({ tripwireTriggered: await verdict(), outputInfo: {} }),
  })

  test.each([
    ['its text', [[says('It is hunter2 indeed')]], {}],
    [
      'a tool’s output',
      [[calls('c1', 'look')]],
      { tools: [toolOf('look', () => 'hunter2')], toolUseBehavior: 'stop_on_first_tool' },
    ],
  ])('%s reaches no tab, load, search or export if it is blocked', async (_, script, more) => {
    let follower
    const verdict = async () => ((follower = call('GET', '/c/stream')), sleep(300, true))
    const { log, call, load } = await server(agentOf(script, { ...more, outputGuardrails: [guardrail(verdict)] }))
    const live = await call('POST', '/c', { messages: [user('u', 'Tell me.')] })
    const readers = [
      live,
      await follower,
      await load(),
      await call('GET', '?q=hunter2'),
      await call('GET', '/c/stream?after=u'),
    ]
    for (const format of ['ui', 'openai', 'anthropic']) readers.push(await exportChat(log, 'c', { format }))
    expect(JSON.stringify(readers)).not.toContain('hunter2')
    expect([live.text, readers[1].text]).toEqual([
      expect.stringContaining('was blocked'),
      expect.stringContaining('was blocked'),
    ])
    expect(readers[2]).toMatchObject({ status: 'failed', blocked: ['u'] })
  })

  test('text is held until it has passed', async () => {
    let shownMeanwhile
    const verdict = () => sleep(30).then(() => ((shownMeanwhile = gist(page.shown)), false))
    const { page, isAsReloaded } = await server(
      agentOf([[says('All is well')]], { outputGuardrails: [guardrail(verdict)] }),
    )
    await page.sendMessage({ text: 'Tell me.' })
    await isAsReloaded()
    expect([shownMeanwhile.length, gist(page.shown)[1]]).toEqual([1, ['says', 'All is well']])
  })

  test('an answer that got no verdict is kept from the user, and from the model with the next prompt', async () => {
    const verdict = vi.fn().mockRejectedValueOnce(new Error('the checker is down')).mockResolvedValue(false)
    const agent = agentOf([[says('hunter2')], [says('Fine.')]], { outputGuardrails: [guardrail(verdict)] })
    const { page, isAsReloaded } = await server(agent)
    for (const text of ['q1', 'q2']) await page.sendMessage({ text })
    await isAsReloaded()
    expect(JSON.stringify([page.shown, agent.model.inputs])).not.toContain('hunter2')
  })
})

describe('a call that waits with no saved run', () => {
  const ways = {
    async imported(mine) {
      await importChat(mine, { ...(await exportChat(mine, 'c', { format: 'ui' })), id: 'copy' })
      return 'copy'
    },
    erased: (mine, page) => eraseMessage(mine, 'c', page.messages[0].id).then(() => 'c'),
  }
  test.each(Object.keys(ways).flatMap((way) => [true, false].map((approved) => [way, approved])))(
    'in an %s chat takes the verdict %s',
    async (way, approved) => {
      const run = vi.fn(() => 'paid')
      const tools = [toolOf('pay', run, { needsApproval: true })]
      const { log, page, tab, load } = await server(
        agentOf([[says('Hi.')], [calls('c1', 'pay')], [says('Done.')]], { tools }),
      )
      for (const text of ['Hello.', 'Pay.']) await page.sendMessage({ text })
      const id = await ways[way](log.tenant('ann'), page)
      const other = await tab(id, { sendAutomaticallyWhen })
      await other.addToolApprovalResponse({ id: other.partsIn('approval-requested')[0].approval.id, approved })
      await vi.waitFor(async () => expect([other.status, (await load(id)).status]).toEqual(['ready', 'idle']), 10_000)
      const states = other.lastMessage.parts.flatMap(({ state }) => state ?? [])
      expect([run.mock.calls.length, states]).toEqual([
        Number(approved),
        [approved ? 'output-available' : 'output-denied', 'done'],
      ])
      expect((await load(id)).messages).toEqual(other.shown)
    },
  )
})

test('an answer that a guardrail blocked after a handoff goes on with the same agent and guardrail', async () => {
  const execute = async ({ agentOutput }) => ({ tripwireTriggered: agentOutput.includes('SECRET') })
  const outputGuardrails = [{ name: 'no secrets', execute }]
  const billing = agentOf(() => [says('SECRET')], { name: 'Billing', outputGuardrails })
  const triage = agentOf((input) => [input.length > 1 ? says('SECRET') : calls('c1', 'transfer_to_Billing')], {
    handoffs: [billing],
  })
  const { page, load } = await server(triage)
  await page.sendMessage({ text: 'Tell me.' })
  await page.sendMessage()
  expect([billing.model.inputs.length, JSON.stringify([page.shown, await load()]).includes('SECRET')]).toEqual([
    2,
    false,
  ])
})
