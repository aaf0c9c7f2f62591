// A scripted agent for chat tests. The first word of the last prompt chooses what it does, and no two answers are alike.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { dynamicTool, jsonSchema, stepCountIs, tool } from 'ai'
import { calls, says, scriptedModel } from './scripted-model.js'

export const SECRET = 'hunter2'

const inputSchema = jsonSchema({})
const unique = () => randomUUID().slice(0, 8)
const call = (name) => calls(`call-${unique()}`, name, { n: unique() })
const textIn = ({ content }) => content.map(({ text = '' }) => text).join('')
const fails = () => Promise.reject(new Error(`the provider is down; ${SECRET}`))

const FIRST_STEPS = {
  look: () => [says(`Looking ${unique()}.`), call('look'), call('broken'), call('plugin')],
  pay: () => [call('pay')],
  paytwice: () => [says(`Paying ${unique()}.`), call('pay'), call('pay'), call('look')],
  ask: () => [call('ask'), call('pay')],
  slow: () => [
    says(`Slowly ${unique()}`),
    ...Array.from({ length: 12 }, () => [() => sleep(30), says(` ${unique()}`)]).flat(),
  ],
  wait: () => [call('wait')],
  think: () => [
    { type: 'reasoning', text: `I know ${SECRET}.` },
    { type: 'source', sourceType: 'url', id: unique(), url: 'https://example.com/' },
    { type: 'file', mediaType: 'image/png', data: { type: 'data', data: new Uint8Array([1, 2, 3]) } },
    says(`Thought ${unique()}.`),
  ],
}

/** `onPrompt` gets each request, and `onRun` the id of each call that runs. A prompt that is `flaky` fails once. */
export function chatAgent({ onPrompt = () => {}, onRun = () => {}, hasFailedBefore = () => true } = {}) {
  const model = scriptedModel(async (prompt) => {
    await onPrompt(prompt)
    const asked = textIn(prompt.findLast(({ role }) => role === 'user'))
    const [word] = asked.split(' ')
    if (word === 'down' && !hasFailedBefore(asked)) return fails()
    if (word === 'breaks' && !hasFailedBefore(asked)) return [says(`Half of ${unique()}`), () => sleep(5), fails]
    const isFirstStep = prompt.at(-1).role === 'user'
    return (isFirstStep && FIRST_STEPS[word]?.()) || [says(`Answer ${unique()} here.`)]
  })
  const running = (work) => (input, options) => (onRun(options.toolCallId), work(input))
  return ({ writer }) => ({
    model,
    stopWhen: stepCountIs(5),
    sendReasoning: false,
    sendSources: true,
    onError: () => undefined,
    messageMetadata: ({ part }) =>
      part.type === 'start' ? { at: unique() } : part.type === 'finish' ? { done: true } : undefined,
    tools: {
      look: tool({
        inputSchema,
        execute: running(({ n }) => {
          writer.write({ type: 'data-progress', id: n, data: 'begun' })
          writer.write({ type: 'data-toast', data: 'hello', transient: true })
          writer.write({ type: 'data-progress', id: n, data: 'done' })
          return { rows: [n], at: new Date(0) }
        }),
        toModelOutput: () => ({ type: 'text', value: 'one row' }),
      }),
      broken: tool({ inputSchema, execute: running(() => Promise.reject(new Error(`password ${SECRET}`))) }),
      plugin: dynamicTool({ inputSchema, execute: running(() => 'plugged') }),
      pay: tool({ inputSchema, needsApproval: true, execute: running(() => 'paid') }),
      wait: tool({ inputSchema, execute: running(() => sleep(400, 'waited')) }),
      ask: tool({ inputSchema }),
    },
  })
}
