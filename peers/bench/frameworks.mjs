// Times the same agent with and without turnlog, in turn, in one process.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { Agent, run } from '@openai/agents-core'
import { jsonSchema, stepCountIs, streamText } from 'ai'
import * as aiSdk from '../../dist/ai-sdk.js'
import { open } from '../../dist/index.js'
import * as openaiAgents from '../../dist/openai-agents.js'
import * as items from '../../test/support/scripted-agents.js'
import { calls, says, scriptedModel } from '../../test/support/scripted-model.js'

const root = mkdtempSync(`${tmpdir()}/turnlog-bench-`)
const log = await open(root)
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1].toFixed(1)
let count = 0

/** Each streams the text twice, with a tool call between, and resolves to the answer. With no id, nothing is stored. */
const FRAMEWORKS = {
  async 'AI SDK'(text, paceMs, id, options) {
    const script = (prompt) => [says(text), ...(prompt.at(-1).role === 'tool' ? [] : [calls(`c${count++}`, 'look')])]
    const tools = { look: { inputSchema: jsonSchema({}), execute: () => 'found' } }
    const stream = id ? aiSdk.crashSafe(log, id, options).streamText : streamText
    return (
      await stream({ model: scriptedModel(script, { paceMs }), tools, prompt: 'Look.', stopWhen: stepCountIs(2) })
    ).text
  },
  async 'OpenAI Agents'(text, paceMs, id, options) {
    const script = (input) => [items.says(text), ...(input.at(-1).role ? [items.calls(`c${count++}`, 'look')] : [])]
    const agent = new Agent({
      name: 'a',
      model: new items.ScriptedModel(script, paceMs),
      tools: [items.toolOf('look', () => 'found')],
    })
    const result = await (id ? openaiAgents.crashSafe(log, id, options).run : run)(agent, 'Look.', { stream: true })
    await result.toStream().pipeTo(new WritableStream())
    await result.completed
    return result.finalOutput
  },
}

async function turn(framework, chunks, ...rest) {
  const text = Array.from({ length: chunks / 2 }, (_, index) => `word${index}`).join(' ')
  const [began, cpu] = [performance.now(), process.cpuUsage()]
  if ((await framework(text, ...rest)) !== text) throw new Error('the answer differs')
  const { user, system } = process.cpuUsage(cpu)
  return { time: performance.now() - began, cpu: (user + system) / chunks }
}

async function compare(label, key, framework, chunks, paceMs) {
  const [alone, recorded] = [[], []]
  for (let round = 0; round < 5; round++) {
    alone.push((await turn(framework, chunks, paceMs))[key])
    recorded.push((await turn(framework, chunks, paceMs, `s${count++}`))[key])
  }
  console.log(`| ${label} | ${median(recorded)} | ${median(alone)} |`)
}

console.log('| Work | With turnlog | Alone |\n|---|--:|--:|')
for (const [name, framework] of Object.entries(FRAMEWORKS)) {
  await compare(`${name}: a turn of 100 chunks, one every 10 ms`, 'time', framework, 100, 10)
  await compare('… processor time for each of 10,000 unpaced chunks, µs', 'cpu', framework, 10_000)
  const compaction = { budget: 4000, summarize: () => 'So far, so good.' }
  const times = []
  for (let done = 1; done <= 1000; done++) {
    times.push((await turn(framework, 40, undefined, name, { compaction })).time)
    if (done === 100 || done === 1000)
      console.log(`| … an unpaced turn after ${done} turns, with compaction | ${median(times.slice(-50))} | |`)
  }
}
await log.close()
rmSync(root, { recursive: true })
