import { setTimeout as sleep } from 'node:timers/promises'
import {
  Agent,
  applyPatchTool,
  computerTool,
  handoff,
  protocol,
  MemorySession,
  run,
  shellTool,
} from '@openai/agents-core'
import { removeAllTools } from '@openai/agents-core/extensions'
import { OpenAIProvider } from '@openai/agents-openai'
import { describe, expect, test, vi } from 'vitest'
import { firstPromptTitles, sessionTools, transcript } from '../../src/index.ts'
import { asSummarizer, asTitleModel, asTools, crashSafe } from '../../src/integrations/openai-agents/index.ts'
import { failingDisk } from '../support/failing-disk.js'
import { startProviders } from '../support/provider-server.js'
import { calls, says, ScriptedModel, toolOf } from '../support/scripted-agents.js'
import { inStore, openStore, scratch, storedEvents } from '../support/stores.js'

const dataOf = async (root, type) =>
  (await storedEvents(root, 's')).filter((event) => event.type === type).map(({ data }) => data)
const endings = async (root) => (await dataOf(root, 'turn/end')).map(({ reason }) => reason.kind)
const agentOf = (model, more) => new Agent({ name: 'main', model, ...more })
const outputsIn = (input) => input.flatMap(({ output }) => output?.text ?? [])
const textsIn = (input) => input.map(({ content }) => content?.[0]?.text ?? content)
const COMPUTER_ACTIONS = ['click', 'doubleClick', 'drag', 'keypress', 'move', 'scroll', 'type', 'wait']
const picture = `data:image/png;base64,${Buffer.from('a picture').toString('base64')}`

describe.each([false, true])('stream: %s', (stream) => {
  async function finished(started) {
    const result = await started
    await result.completed
    return result
  }
  /** Each call opens the store anew, as after a restart. */
  const ask = (root, agent, input, opening) =>
    inStore(root, (log) => finished(crashSafe(log, 's').run(agent, input, { stream })), opening)

  test('across a restart, every kind of item comes back as the SDK alone would send it', async () => {
    const script = [
      [
        {
          type: 'reasoning',
          id: 'rs',
          content: [{ type: 'input_text', text: 'Hm' }],
          providerData: { data: Buffer.alloc(900, 7).toString('base64') },
        },
        { ...says('On it'), id: 'msg', phase: 'commentary' },
        {
          type: 'hosted_tool_call',
          id: 'ws',
          name: 'web_search_call',
          status: 'completed',
          providerData: { type: 'web_search_call' },
        },
        ...['slow', 'throws', 'shoots', 'nested'].map((name) => ({ ...calls(name, name), id: `fc_${name}` })),
        { type: 'computer_call', callId: 'co', status: 'completed', action: { type: 'screenshot' } },
        { type: 'shell_call', callId: 'sh', status: 'completed', action: { commands: ['ls'] } },
        { type: 'apply_patch_call', callId: 'ap', status: 'completed', operation: { type: 'delete_file', path: 'a' } },
      ],
      [calls('h', 'transfer_to_other')],
      [says('Done')],
      [says('Again')],
    ]
    const tools = [
      toolOf('slow', () => sleep(20, { at: new Date(0) })),
      toolOf('throws', () => Promise.reject(new Error('no'))),
      toolOf('shoots', () => [
        { type: 'text', text: 'here' },
        { type: 'image', image: picture },
      ]),
      toolOf('nested', async () => (await run(agentOf(new ScriptedModel([[says('inner')]])), 'hi')).finalOutput),
      applyPatchTool({ editor: { deleteFile: async () => ({ status: 'completed', output: 'gone' }) } }),
      computerTool({
        computer: {
          ...Object.fromEntries(COMPUTER_ACTIONS.map((action) => [action, vi.fn()])),
          environment: 'browser',
          dimensions: [1, 1],
          screenshot: async () => picture.split(',')[1],
        },
      }),
      shellTool({
        shell: { run: async () => ({ output: [{ stdout: 'a', stderr: '', outcome: { type: 'exit', exitCode: 0 } }] }) },
      }),
    ]
    const [alone, recorded] = [new ScriptedModel(script), new ScriptedModel(script)]
    const team = (model) => agentOf(model, { tools, handoffs: [agentOf(model, { name: 'other' })] })
    const [root, session] = [scratch(), new MemorySession()]
    for (const input of [
      [
        {
          role: 'user',
          content: [
            { type: 'input_text', text: 'See' },
            { type: 'input_image', image: picture },
          ],
        },
      ],
      'more',
    ]) {
      const { finalOutput } = await finished(run(team(alone), input, { stream, session }))
      expect((await ask(root, team(recorded), input)).finalOutput).toBe(finalOutput)
    }
    const withoutIds = (inputs) =>
      JSON.parse(JSON.stringify(inputs, (key, value) => (key === 'id' ? undefined : value)))
    expect(recorded.inputs.slice(0, 3)).toEqual(alone.inputs.slice(0, 3))
    expect(withoutIds(recorded.inputs[3])).toEqual(withoutIds(alone.inputs[3]))
    expect(JSON.stringify(await storedEvents(root, 's'))).not.toContain(picture)
    expect(await endings(root)).toEqual(['completed', 'completed'])
  })

  test('a tool finds its call stored, a quick result is stored before a slow one ends, and ids may repeat', async () => {
    const root = scratch()
    const model = new ScriptedModel([[calls('0', 'slow'), calls('0', 'fast')], [calls('0', 'fast')], [says('ok')]])
    const slow = () =>
      vi.waitFor(async () => (expect(await dataOf(root, 'tool/result')).toHaveLength(1), 'slow'), 20_000)
    const fast = async () => (await dataOf(root, 'tool/call')).at(-1).name
    await ask(root, agentOf(model, { tools: [toolOf('slow', slow), toolOf('fast', fast)] }), 'go')
    expect(outputsIn(model.inputs[2])).toEqual(['slow', 'fast', 'fast'])
  })

  test('an approval waits across a restart, and serves once', async () => {
    const [root, execute] = [scratch(), vi.fn(() => 'deleted')]
    const model = new ScriptedModel([
      [calls('a', 'rm'), calls('b', 'rm'), calls('c', 'ls')],
      [says('ok')],
      [says('more')],
    ])
    const agent = agentOf(model, {
      tools: [toolOf('rm', execute, { needsApproval: true }), toolOf('ls', () => 'listed')],
    })
    expect((await ask(root, agent, 'go')).interruptions).toHaveLength(2)
    const states = await inStore(root, async (log) => [
      await crashSafe(log, 's').paused(agent),
      await crashSafe(log, 's').paused(agent),
    ])
    for (const state of states) {
      const [first, second] = state.getInterruptions()
      state.approve(first)
      state.reject(second, { message: 'not that' })
    }
    await ask(root, agent, states[0])
    await expect(ask(root, agent, states[1])).rejects.toThrow('not waiting')
    await ask(root, agent, 'next')
    expect(outputsIn(model.inputs[2])).toEqual(['deleted', 'not that', 'listed'])
    expect(model.inputs[2].slice(0, -2)).toEqual(model.inputs[1])
    expect([execute.mock.calls.length, await endings(root)]).toEqual([1, ['blocked', 'completed', 'completed']])
  })

  test('a handoff’s filter applies, and an agent inside a tool is not recorded', async () => {
    const model = new ScriptedModel([
      [{ ...calls('n', 'inner'), arguments: '{"input":"hi"}' }],
      [says('inside')],
      [calls('h', 'transfer_to_other')],
      [says('ok')],
    ])
    const tools = [new Agent({ name: 'inner', model: 'small' }).asTool({ toolName: 'inner', toolDescription: '' })]
    const agent = agentOf('big', {
      tools,
      handoffs: [handoff(agentOf('big', { name: 'other' }), { inputFilter: removeAllTools })],
    })
    const log = await openStore()
    await finished(
      crashSafe(log, 's', { config: { modelProvider: { getModel: () => model } } }).run(agent, 'go', { stream }),
    )
    expect(textsIn(model.inputs[3])).toEqual(['go'])
    expect((await dataOf(log.root, 'assistant/message')).map(({ message }) => message.source.model)).toEqual([
      'big',
      'big',
      'big',
    ])
    expect((await dataOf(log.root, 'tool/result')).map(({ error }) => error)).toEqual([undefined, undefined])
  })

  test('what a guardrail blocks does not reach the model later', async () => {
    const root = scratch()
    const model = new ScriptedModel((input) => [says(`re ${input.at(-1).content}`)])
    const guard = (word, pick) => [
      { name: word, execute: async (given) => ({ tripwireTriggered: JSON.stringify(pick(given)).includes(word) }) },
    ]
    const agent = agentOf(model, {
      inputGuardrails: guard('attack', ({ input }) => input),
      outputGuardrails: guard('secret', ({ agentOutput }) => agentOutput),
    })
    for (const prompt of ['attack', 'secret']) await expect(ask(root, agent, prompt)).rejects.toThrow(/guardrail/i)
    await ask(root, agent, 'fine')
    expect(textsIn(model.inputs.at(-1))).toEqual(['secret', 'fine'])
  })

  test.each(['model', 'tool'])('if storage fails before the %s, it does not run', async (stage) => {
    let isFailing = stage === 'model'
    const execute = vi.fn()
    const model = new ScriptedModel(() => ((isFailing = true), [calls('c', 'tool')]))
    const log = await openStore(scratch(), {
      fileSystem: failingDisk((call) => isFailing && call === 'write' && 'ENOSPC'),
    })
    await expect(
      finished(crashSafe(log, 's').run(agentOf(model, { tools: [toolOf('tool', execute)] }), 'go', { stream })),
    ).rejects.toThrow(/space|ENOSPC/)
    isFailing = false
    expect([model.inputs.length, execute.mock.calls.length]).toEqual([stage === 'model' ? 0 : 1, 0])
  })

  test('two requests at once take turns', async () => {
    const log = await openStore()
    const agent = agentOf(new ScriptedModel((input) => sleep(20, [says(`seen ${input.length}`)])))
    const results = await Promise.all(
      ['one', 'two'].map((input) => finished(crashSafe(log, 's').run(agent, input, { stream }))),
    )
    expect(results.map(({ finalOutput }) => finalOutput)).toEqual(['seen 1', 'seen 3'])
  })
})

test('with OpenAI’s provider, every request across a restart is byte for byte what the SDK alone sends', async () => {
  const [alone, recorded, root] = [await startProviders(), await startProviders(), scratch()]
  const tools = [
    toolOf('weather', () => ({ at: new Date(0) })),
    toolOf('broken', () => Promise.reject(new Error('no'))),
  ]
  const agentAt = async ({ settings }) => agentOf(await new OpenAIProvider(settings).getModel('gpt-5'), { tools })
  let history = []
  for (const content of ['Weather?', 'And now?']) {
    history = (await run(await agentAt(alone), [...history, { type: 'message', role: 'user', content }])).history
    await inStore(root, async (log) => crashSafe(log, 's').run(await agentAt(recorded), content))
  }
  expect(recorded.bodies).toEqual(alone.bodies)
  expect(recorded.bodies[3]).toContain('sealed')
  const other = new ScriptedModel([[says('ok')]])
  await inStore(root, (log) => crashSafe(log, 's').run(agentOf(other), 'Who are you?'))
  expect(JSON.stringify(other.inputs)).not.toMatch(/sealed|fc_|msg_/)
})

test('calls of every kind that were left with no result get one that the SDK’s protocol takes', async () => {
  const chat = crashSafe(await openStore(), 's')
  await chat.session.addItems([
    calls('f', 'tool'),
    { type: 'shell_call', callId: 's', action: { commands: ['ls'] } },
    { type: 'apply_patch_call', callId: 'a', status: 'completed', operation: { type: 'delete_file', path: 'a' } },
    { type: 'computer_call', callId: 'c', status: 'completed', action: { type: 'screenshot' } },
  ])
  const model = new ScriptedModel([[says('ok')]])
  await chat.run(agentOf(model), [])
  expect(model.inputs[0].map((item) => protocol.ModelItem.parse(item).callId).join('')).toBe('fsacfsac')
})

test('a stream that its reader cancels ends as aborted', async () => {
  const log = await openStore()
  const result = await crashSafe(log, 's').run(agentOf(new ScriptedModel([[says('a b c d')]], 50)), 'go', {
    stream: true,
  })
  const reader = result.toStream().getReader()
  await reader.read()
  await reader.cancel()
  await result.completed
  expect(await endings(log.root)).toEqual(['aborted'])
})

test('an abort keeps the text that was streamed', async () => {
  const [log, stop] = [await openStore(), new AbortController()]
  const model = new ScriptedModel([[says('So far')], [says('ok')]], () => (stop.abort(), sleep(50)))
  const chat = crashSafe(log, 's')
  await (await chat.run(agentOf(model), 'go', { stream: true, signal: stop.signal })).completed.catch(() => {})
  await chat.run(agentOf(model), 'more')
  expect([textsIn(model.inputs[1]), await endings(log.root)]).toEqual([
    ['go', 'So', 'more'],
    ['aborted', 'completed'],
  ])
})

test('its Session serves a plain run, and pop and clear erase nothing', async () => {
  const log = await openStore()
  const [{ session }, memory] = [crashSafe(log, 's'), new MemorySession()]
  for (const each of [session, memory]) {
    const model = new ScriptedModel([[says('Wait'), calls('c', 'tool')], [says('Done')]])
    await run(agentOf(model, { tools: [toolOf('tool', () => 'out')] }), 'go', { session: each })
  }
  expect([await session.getItems(), await session.getItems(2)]).toEqual([
    await memory.getItems(),
    await memory.getItems(2),
  ])
  for (let pop = 0; pop < 3; pop++) expect(await session.popItem()).toEqual(await memory.popItem())
  expect(await session.getItems()).toEqual(await memory.getItems())
  await session.clearSession()
  expect([await session.getItems(), await session.popItem()]).toEqual([[], undefined])
  expect(JSON.stringify(transcript(await storedEvents(log.root, 's')))).toContain('Done')
})

test('whatever is popped can be added again', async () => {
  const [{ session }, memory] = [crashSafe(await openStore(), 's'), new MemorySession()]
  for (const each of [session, memory]) {
    const model = new ScriptedModel([[says('Wait'), calls('a', 'tool'), calls('b', 'tool')], [says('Done')]])
    await run(agentOf(model, { tools: [toolOf('tool', () => 'out')] }), 'go', { session: each })
  }
  const items = await memory.getItems()
  for (let count = 1; count <= items.length; count++) {
    const popped = []
    while (popped.length < count) popped.unshift(await session.popItem())
    await session.addItems(popped)
    expect([count, await session.getItems()]).toEqual([count, items])
  }
  await session.clearSession()
  for (const item of items) await session.addItems([item])
  expect(await session.getItems()).toEqual(items)
})

test('search tools, titles and compaction plug in', async () => {
  const [log, meta] = [await openStore(), { cwd: '/work' }]
  log.titles.register(firstPromptTitles(asTitleModel(new ScriptedModel(() => [says('Zebras')]))))
  const compaction = { budget: 100, keep: 0, summarize: asSummarizer(new ScriptedModel(() => [says('gist')])) }
  const talker = new ScriptedModel(() => sleep(200, [says('zebra '.repeat(100))]))
  for (const input of ['one', 'two']) await crashSafe(log, 's', { meta, compaction }).run(agentOf(talker), input)
  expect(JSON.stringify(talker.inputs[1])).toMatch(/gist.*two/)
  const model = new ScriptedModel([[{ ...calls('c', 'session_search'), arguments: '{"query":"zebra"}' }], [says('ok')]])
  await crashSafe(log, 'other', { meta }).run(agentOf(model, { tools: asTools(sessionTools(log.query, meta)) }), 'find')
  expect(outputsIn(model.inputs[1])).toEqual([expect.stringContaining('Zebras')])
})

test('a tool can read the history of its own run, and reading stores nothing', async () => {
  const log = await openStore()
  const chat = crashSafe(log, 's')
  expect([await chat.session.getItems(), await log.persistence.list()]).toEqual([[], []])
  let seen
  const model = new ScriptedModel([[calls('c', 'look')], [says('done')]])
  const look = async () => ((seen = [await chat.session.getItems(), await chat.paused(agent)]), 'ok')
  const agent = new Agent({ name: 'a', model, tools: [toolOf('look', look)] })
  await chat.run(agent, 'go')
  expect(seen).toMatchObject([[{ role: 'user' }, { type: 'function_call' }], undefined])
  const before = await log.persistence.listSnapshots()
  expect([(await chat.session.getItems()).length, await chat.paused(agent)]).toEqual([4, undefined])
  expect(await log.persistence.listSnapshots()).toEqual(before)
})
