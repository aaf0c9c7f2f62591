// The kinds of program that the AI SDK's guides teach, each run with the SDK alone and through turnlog.
import { isDeepStrictEqual } from 'node:util'
import {
  generateText,
  hasToolCall,
  Output,
  pruneMessages,
  stepCountIs,
  streamText,
  tool,
  ToolLoopAgent,
  createSummaryMessage,
  extractSummary,
  mapToolResults,
  splitMessages,
} from 'ai'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

const place = z.object({ city: z.string() })
const weather = (more) =>
  tool({ description: 'The weather', inputSchema: place, execute: ({ city }) => ({ city, sky: 'clear' }), ...more })
const asks = (id, city = 'Porto') => calls(id, 'weather', { city })
const STEPS = [[asks('c1')], [says('And south?'), asks('c2', 'Faro')], [asks('c3', 'Braga')], [says('All clear.')]]

/** Each gives the options of a call, and the model's `script`. It gets `note`, for what its callbacks see, and `modelOf`. */
const SAMPLES = {
  'a limit on steps': () => ({ stopWhen: stepCountIs(2) }),
  'a stop at a tool': () => ({ stopWhen: [stepCountIs(9), hasToolCall('weather')] }),
  'a stop condition of one’s own': () => ({
    stopWhen: ({ steps }) => steps.some(({ text }) => text.includes('south')),
  }),
  'another model for later steps': ({ modelOf }) => {
    const larger = modelOf([[says('From the larger model.')]])
    return { prepareStep: ({ stepNumber }) => (stepNumber === 2 ? { model: larger } : undefined) }
  },
  'settings, tools and instructions for one step': () => ({
    prepareStep: ({ stepNumber }) =>
      stepNumber === 1
        ? { temperature: 0, activeTools: ['weather'], toolChoice: 'required', instructions: 'Hurry.' }
        : {},
  }),
  'a message that is added once': () => ({
    prepareStep: ({ messages, stepNumber }) =>
      stepNumber === 1 && { messages: [...messages, { role: 'user', content: 'In °C.' }] },
  }),
  'a sliding window': () => ({
    prepareStep: ({ messages }) => (messages.length > 4 ? { messages: [messages[0], ...messages.slice(-2)] } : {}),
  }),
  'pruned calls': () => ({
    prepareStep: ({ messages }) => ({ messages: pruneMessages({ messages, toolCalls: 'before-last-2-messages' }) }),
  }),
  'a summary of one’s own': () => ({
    prepareStep: ({ messages, stepNumber }) =>
      stepNumber === 2 && { messages: [{ role: 'user', content: 'So far: sun.' }, ...messages.slice(-2)] },
  }),
  'a marked summary that is folded into the next': () => ({
    prepareStep({ messages }) {
      const { summary, messages: rest } = extractSummary(messages)
      const { older, recent } = splitMessages({ messages: rest, keepRecentExchanges: 1, keepCurrentTurn: false })
      return (
        older.length > 0 && {
          messages: [createSummaryMessage(`${summary?.content ?? ''} +${older.length}`), ...recent],
        }
      )
    },
  }),
  'older results that are shortened': () => ({
    prepareStep: ({ messages }) => ({
      messages: mapToolResults(messages, ({ exchangesFromEnd }) =>
        exchangesFromEnd > 0 ? { type: 'text', value: 'old' } : undefined,
      ),
    }),
  }),
  'a change that is undone from the first messages': () => ({
    prepareStep: ({ initialMessages, responseMessages, stepNumber }) => ({
      messages: [...initialMessages, ...responseMessages, { role: 'user', content: `Step ${stepNumber}.` }],
    }),
  }),
  'results that are cut in place': () => ({
    prepareStep({ messages }) {
      const cut = (part) => ({ ...part, output: { type: 'text', value: 'cut' } })
      return {
        messages: messages.map((each) => (each.role === 'tool' ? { ...each, content: each.content.map(cut) } : each)),
      }
    },
  }),
  'a tool that throws': () => ({
    tools: { weather: weather({ execute: () => Promise.reject(new Error('offline')) }) },
  }),
  'a tool that reads its options': ({ note }) => ({
    tools: {
      weather: weather({
        execute: (_, { toolCallId, messages }) => (
          note(
            toolCallId,
            messages.map(({ role }) => role),
          ),
          'ok'
        ),
      }),
    },
  }),
  'a result in another form for the model': () => ({
    tools: { weather: weather({ toModelOutput: ({ output }) => ({ type: 'text', value: output.sky }) }) },
  }),
  'preliminary results': () => ({
    tools: {
      weather: weather({
        async *execute() {
          yield 'looking'
          yield 'clear'
        },
      }),
    },
  }),
  'parallel calls, and one of no tool': () => ({
    script: [[asks('c1'), asks('c2', 'Faro'), calls('c3', 'tide')], [says('Done.')]],
  }),
  'a repaired call': () => ({
    script: [[calls('c1', 'weather', { town: 'Porto' })], [says('Done.')]],
    repairToolCall: ({ toolCall }) => ({ ...toolCall, input: '{"city":"Porto"}' }),
  }),
  'a tool with no execute, which ends the loop': () => ({
    tools: { weather: weather({ execute: undefined }) },
    reply: 'result',
  }),
  'structured output': () => ({
    script: [[asks('c1')], [says('{"city":"Porto"}')]],
    output: Output.object({ schema: place }),
  }),
  'an approval': () => ({
    script: [[asks('c1')], [says('Done.')]],
    toolApproval: { weather: 'user-approval' },
    reply: true,
  }),
  'a denial': () => ({
    script: [[asks('c1')], [says('Fine.')]],
    toolApproval: { weather: 'user-approval' },
    reply: false,
  }),
  'a policy that decides by itself': () => ({
    toolApproval: { weather: ({ city }) => (city === 'Faro' ? { type: 'denied', reason: 'Too far.' } : 'approved') },
  }),
  'a subagent': ({ modelOf }) => {
    const researcher = new ToolLoopAgent({ model: modelOf(() => [says('Sunny.')]), instructions: 'Research.' })
    const execute = async ({ city }, { abortSignal }) => (await researcher.generate({ prompt: city, abortSignal })).text
    return { tools: { weather: weather({ execute }) } }
  },
}

/** One documented difference: the log keeps a verdict as an event, so a step's messages have the result without it. */
const rolesOf = (messages) =>
  messages.map(({ role }) => role).filter((role, index, all) => role !== 'tool' || all[index - 1] !== role)

/** An approval's id is random. */
const plain = (value) =>
  JSON.parse(
    JSON.stringify(value ?? null, (key, field) =>
      key === 'approvalId' ? 'id' : field instanceof Error ? field.message : field,
    ),
  )

function replyTo(content, reply) {
  const { approvalId } = content.find(({ type }) => type === 'tool-approval-request') ?? {}
  if (approvalId) return { type: 'tool-approval-response', approvalId, approved: reply }
  return { type: 'tool-result', toolCallId: 'c1', toolName: 'weather', output: { type: 'text', value: 'rain' } }
}

/** `call` takes the SDK's options, with only the new messages. */
async function observe(sample, call) {
  const seen = { requests: [], callbacks: [], results: [] }
  const note = (...values) => void seen.callbacks.push(plain(values))
  function modelOf(script) {
    const model = scriptedModel(script)
    const watched = (send) => (options) => (
      seen.requests.push(plain({ ...options, headers: 0, abortSignal: 0 })),
      send(options)
    )
    return { ...model, doGenerate: watched(model.doGenerate), doStream: watched(model.doStream) }
  }
  const { script = STEPS, reply, ...given } = sample({ note, modelOf })
  const options = {
    model: modelOf(script),
    instructions: 'Be brief.',
    tools: { weather: weather() },
    stopWhen: stepCountIs(9),
    onStepStart: ({ stepNumber, messages }) => note('step', stepNumber, rolesOf(messages)),
    onToolExecutionStart: ({ toolCall }) => note('tool', toolCall),
    onStepEnd: ({ content, finishReason }) => note('step end', content, finishReason),
    onEnd: ({ text, steps }) => note('end', text, steps.length),
    ...given,
  }
  async function ask(message) {
    const result = await call({ ...options, messages: [message] })
    const keys = ['text', 'content', 'finishReason', 'usage', 'responseMessages', ...(given.output ? ['output'] : [])]
    seen.results.push(plain(await Promise.all(keys.map((key) => result[key]))))
    return result.content
  }
  const content = await ask({ role: 'user', content: [{ type: 'text', text: 'How is the weather?' }] })
  if (reply !== undefined) await ask({ role: 'tool', content: [replyTo(content, reply)] })
  return seen
}

/** The SDK alone, for an application that keeps the history itself. */
function alone(call) {
  const history = []
  return async ({ messages, ...options }) => {
    history.push(...messages)
    const result = await call({ ...options, messages: [...history] })
    history.push(...(await result.responseMessages))
    return result
  }
}

const byAgent =
  (wrap) =>
  ({ messages, ...settings }) =>
    wrap(new ToolLoopAgent(settings)).generate({ messages })
const WAYS = {
  generateText: [generateText, (chat) => chat.generateText],
  streamText: [streamText, (chat) => chat.streamText],
  'an agent': [byAgent((agent) => agent), (chat) => byAgent(chat.agent)],
}

describe.each(Object.entries(WAYS))('%s', (_, [sdk, recorded]) => {
  test.each(Object.keys(SAMPLES))('%s', async (name) => {
    const expected = await observe(SAMPLES[name], alone(sdk))
    expect(await observe(SAMPLES[name], recorded(crashSafe(await openStore(), 's')))).toEqual(expected)
    // A sample that changed nothing would compare nothing of its own.
    expect(isDeepStrictEqual(expected, await observe(() => ({}), alone(sdk)))).toBe(false)
  })
})
