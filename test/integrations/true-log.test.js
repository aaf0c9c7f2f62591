// What an application or a framework changes or adds is in the log.
import { createOpenAI } from '@ai-sdk/openai'
import { Agent, handoff, Usage } from '@openai/agents-core'
import { OpenAIResponsesModel } from '@openai/agents-openai'
import { APICallError, jsonSchema, Output, stepCountIs } from 'ai'
import { describe, expect, test } from 'vitest'
import { firstPromptTitles, providerMessages, requestFrom, Session, textOf } from '../../src/index.ts'
import { asSummarizer, asTitleModel, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import * as openaiAgents from '../../src/integrations/openai-agents/index.ts'
import { APPEND, assistantMessage, openStep, text, userMessage } from '../support/events.js'
import * as items from '../support/scripted-agents.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

const inputSchema = jsonSchema({})
const eventsOf = async (log, type) =>
  (await log.query.readSession('s')).events.filter((event) => !type || event.type === type)
const dataOf = async (log, type) => (await eventsOf(log, type)).map(({ data }) => data)

async function lastRequest(log) {
  const events = await eventsOf(log)
  return requestFrom(
    events.slice(
      0,
      events.findLastIndex(({ type }) => type === 'assistant/message'),
    ),
  )
}

test('blank text stays between two blocks of reasoning, and only there', () => {
  const session = Session.create('s')
  const at = openStep(session)
  const thought = { type: 'reasoning', text: 'Hm.' }
  session.append('user/message', userMessage('Go.'), APPEND)
  session.append(
    'assistant/message',
    { ...at, message: assistantMessage([text(' '), thought, text('\n'), thought, text('Done.')]) },
    APPEND,
  )
  const textsFor = (provider) => providerMessages(session, { provider })[1].content.map((block) => block.text)
  expect([textsFor('p'), textsFor('another')]).toEqual([['Hm.', '\n', 'Hm.', 'Done.'], ['Done.']])
})

describe('the AI SDK', () => {
  test('what prepareStep changed is logged by difference, with the settings, and holds for that step alone', async () => {
    const log = await openStore()
    const chat = crashSafe(log, 's')
    const model = scriptedModel(() => [says('{}')])
    for (const prompt of ['One.', 'Two.']) await chat.generateText({ model, prompt })
    expect(await eventsOf(log, 'turnlog/request')).toEqual([])
    const prepareStep = ({ messages }) => ({
      messages: [...JSON.parse(JSON.stringify(messages.slice(2))), { role: 'user', content: 'Added.' }],
    })
    await chat.generateText({
      model,
      prompt: 'Three.',
      prepareStep,
      topP: 0.5,
      output: Output.object({ schema: jsonSchema({ type: 'object' }) }),
    })
    const { messages, settings } = await lastRequest(log)
    expect([messages.map(textOf), settings]).toMatchObject([
      ['Two.', '{}', 'Three.', 'Added.'],
      { topP: 0.5, responseFormat: { schema: { type: 'object' } } },
    ])
    expect((await dataOf(log, 'turnlog/request'))[0].messages).toMatchObject([[2, 5], { role: 'user' }])
    expect(requestFrom(await eventsOf(log)).messages.map(textOf)).toEqual(['One.', '{}', 'Two.', '{}', 'Three.', '{}'])
  })

  test.each(['generateText', 'streamText'])('%s: a repaired call is logged as it ran', async (method) => {
    const log = await openStore()
    const model = scriptedModel([[calls('c', 'Look', { wrong: 1 })], [says('ok')]])
    const repairToolCall = async ({ toolCall }) => ({ ...toolCall, toolName: 'look', input: '{"at":2}' })
    const tools = { look: { inputSchema, execute: () => 'seen' } }
    await (
      await crashSafe(log, 's')[method]({ model, tools, repairToolCall, stopWhen: stepCountIs(2), prompt: 'Go.' })
    ).text
    expect(await dataOf(log, 'tool/call')).toMatchObject([{ name: 'look', arguments: '{"at":2}' }])
    expect(model.prompts[1][1].content).toMatchObject([{ toolName: 'look', input: { at: 2 } }])
  })

  test('retries, their status, and an approval’s verdict are logged', async () => {
    const log = await openStore()
    const chat = crashSafe(log, 's')
    const busy = new APICallError({
      message: 'busy',
      url: '',
      statusCode: 529,
      responseHeaders: { 'retry-after-ms': '1' },
    })
    const model = scriptedModel(() =>
      model.prompts.length < 3 ? Promise.reject(busy) : model.prompts.length === 3 ? [calls('c', 'pay')] : [says('ok')],
    )
    const tools = { pay: { inputSchema, needsApproval: true, execute: () => 'paid' } }
    const { approvalId } = (await chat.generateText({ model, tools, prompt: 'Pay.' })).content.find(
      (part) => part.approvalId,
    )
    await chat.generateText({
      model,
      tools,
      messages: [
        {
          role: 'tool',
          content: [{ type: 'tool-approval-response', approvalId, approved: false, reason: 'Too much.' }],
        },
      ],
    })
    expect(await dataOf(log, 'llm/retry')).toMatchObject(
      [1, 2].map((retry) => ({ retry, step: retry, failure: { status: 529 } })),
    )
    expect(await dataOf(log, 'turnlog/approval')).toEqual([
      { turn: 2, callId: 'c', approved: false, reason: 'Too much.' },
    ])
  })

  test('usage counts a failed answer, a title and a summary', async () => {
    const log = await openStore()
    const model = scriptedModel(() => [says('A few words')])
    log.titles.register(firstPromptTitles(asTitleModel(model)))
    const session = await log.sessions.acquire('s')
    const config = { provider: 'p', model: 'm' }
    const failing = function* () {
      yield { type: 'usage', usage: { inputTokens: 100, outputTokens: 0 } }
      throw new Error('lost')
    }
    await log.recorder(session).run({ prompt: 'word '.repeat(200), config, model: () => 'ok' })
    await log.titles.settled(session)
    await expect(log.recorder(session).run({ prompt: 'More.', config, model: failing })).rejects.toThrow('lost')
    await log.recorder(session).compact({ budget: 100, summarize: asSummarizer(model) })
    expect(log.projections.snapshot(session).values.tokenUsage).toMatchObject([
      { requests: 4, inputTokens: 104, cacheReadTokens: 20, outputTokens: 6 },
    ])
  })

  test('only the two newest cache marks are sent', async () => {
    const chat = crashSafe(await openStore(), 's')
    const model = scriptedModel(() => [says('ok')])
    const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral' } } }
    for (let turn = 0; turn < 5; turn++)
      await chat.generateText({
        model,
        messages: [
          turn % 2
            ? { role: 'user', content: 'Hi.', providerOptions }
            : { role: 'user', content: [{ ...text('Hi.'), providerOptions }] },
        ],
      })
    expect(
      model.prompts[4].flatMap((message, at) => (JSON.stringify(message).includes('cacheControl') ? [at] : [])),
    ).toEqual([6, 8])
  })

  test('a custom tool’s free text goes back as it came', async () => {
    const model = scriptedModel([[calls('c', 'sql', 'SELECT 1')], [says('ok')]])
    const tools = { sql: createOpenAI({ apiKey: 'none' }).tools.customTool({ execute: () => 'one row' }) }
    await crashSafe(await openStore(), 's').generateText({ model, tools, stopWhen: stepCountIs(2), prompt: 'Go.' })
    expect(model.prompts[1][1].content[0].input).toBe('SELECT 1')
  })

  test('what cannot be logged truly is refused, and a history that does not fit names the remedy', async () => {
    const log = await openStore()
    const tooLong = Object.assign(new Error('prompt is too long: 250000 tokens'), { statusCode: 400 })
    const ask = (more) =>
      crashSafe(log, 's').generateText({ model: scriptedModel(() => Promise.reject(tooLong)), prompt: 'Go.', ...more })
    await expect(ask({ providerOptions: { openai: { previousResponseId: 'r' } } })).rejects.toThrow(
      'no previousResponseId',
    )
    await expect(
      ask({ tools: { slow: { inputSchema, providerOptions: { anthropic: { async: true } } } } }),
    ).rejects.toThrow('is async')
    expect(await log.persistence.list()).toEqual([])
    await expect(ask()).rejects.toMatchObject({
      name: 'ContextOverflowError',
      cause: tooLong,
      message: expect.stringContaining('compaction'),
    })
  })
})

describe('OpenAI Agents', () => {
  const thought = { type: 'reasoning', id: 'rs_1', content: [] }

  test('who spoke, and what a handoff’s filter took out, are logged', async () => {
    const log = await openStore()
    const expert = new Agent({
      name: 'Expert',
      model: new items.ScriptedModel([[items.says('Here.')]]),
      modelSettings: { topP: 0.5 },
    })
    const inputFilter = (data) => ({ ...data, preHandoffItems: [], newItems: [] })
    const model = new items.ScriptedModel([[items.calls('c', 'transfer_to_Expert')]])
    await openaiAgents
      .crashSafe(log, 's')
      .run(new Agent({ name: 'Desk', model, handoffs: [handoff(expert, { inputFilter })] }), 'Help.')
    expect((await dataOf(log, 'assistant/message')).map(({ message }) => message.source.agent)).toEqual([
      'Desk',
      'Expert',
    ])
    const { messages, settings } = await lastRequest(log)
    expect([messages.map(textOf), settings, expert.model.inputs[0].length]).toEqual([['Help.'], { topP: 0.5 }, 1])
  })

  test('a tool that threw or was refused has an error result, and a handler’s answer is stored', async () => {
    const log = await openStore()
    const chat = openaiAgents.crashSafe(log, 's')
    const tools = [
      items.toolOf('fail', () => Promise.reject(new Error('no'))),
      items.toolOf('look', () => 'seen'),
      items.toolOf('pay', () => 'paid', { needsApproval: true }),
    ]
    const model = new items.ScriptedModel([
      ['fail', 'look', 'pay'].map((name) => items.calls(name, name)),
      [items.calls('again', 'look')],
    ])
    const agent = new Agent({ name: 'a', model, tools })
    await chat.run(agent, 'Go.', { maxTurns: 2 })
    const state = await chat.paused(agent)
    state.reject(state.getInterruptions()[0], { message: 'Too much.' })
    await chat.run(agent, state, { maxTurns: 2, errorHandlers: { maxTurns: () => ({ finalOutput: 'I gave up.' }) } })
    const failed = (await dataOf(log, 'tool/result')).flatMap(
      ({
        message: {
          content: [block],
        },
      }) => (block.isError ? [block.toolCallId] : []),
    )
    expect(failed).toEqual(['fail', 'pay'])
    expect(await dataOf(log, 'turnlog/approval')).toMatchObject([
      { callId: 'pay', approved: false, reason: 'Too much.' },
    ])
    expect(textOf((await dataOf(log, 'assistant/message')).at(-1).message)).toBe('I gave up.')
  })

  test('reasoning ids are left out of the history on request, and cache writes are counted', async () => {
    const log = await openStore()
    const model = new items.ScriptedModel(() => [thought, items.says('ok')])
    const answer = model.getResponse.bind(model)
    const usage = new Usage({
      inputTokens: 10,
      outputTokens: 1,
      inputTokensDetails: [{ cached_tokens: 2, cache_write_tokens: 3 }],
    })
    model.getResponse = async (request) => ({ ...(await answer(request)), usage })
    for (const reasoningItemIdPolicy of [undefined, undefined, 'omit'])
      await openaiAgents.crashSafe(log, 's').run(new Agent({ name: 'a', model }), 'Go.', { reasoningItemIdPolicy })
    expect(model.inputs.slice(1).map((input) => input[1].id)).toEqual(['rs_1', undefined])
    expect((await dataOf(log, 'assistant/message'))[0].usage).toMatchObject({
      inputTokens: 5,
      cacheReadTokens: 2,
      cacheWriteTokens: 3,
    })
  })

  test('reasoning outlasts a minifier’s renaming of the model’s class, and a name that a log already has', async () => {
    const log = await openStore()
    const inputs = []
    function modelNamed(name) {
      const scripted = new items.ScriptedModel((input) => (inputs.push(input), [thought, items.says('ok')]))
      const Renamed = Object.defineProperty(class extends OpenAIResponsesModel {}, 'name', { value: name })
      return Object.assign(new Renamed({}, 'gpt-5'), { getResponse: (request) => scripted.getResponse(request) })
    }
    const run = (id, name, options) =>
      openaiAgents.crashSafe(log, id, options).run(new Agent({ name: 'a', model: modelNamed(name) }), 'Go.')
    for (const name of ['OpenAIResponsesModel', 't']) await run('s', name)
    for (const provider of ['MyModel', undefined]) await run('old', 'MyModel', { provider })
    expect(inputs.map((input) => input.some(({ type }) => type === 'reasoning'))).toEqual([false, true, false, true])
  })
})
