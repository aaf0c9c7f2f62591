// Times one AI SDK agent with and without turnlog, in turn, in one process.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { jsonSchema, stepCountIs, streamText } from 'ai'
import { crashSafe } from '../../dist/ai-sdk.js'
import { open } from '../../dist/index.js'
import { calls, says, scriptedModel } from '../../test/support/scripted-model.js'

const root = mkdtempSync(`${tmpdir()}/turnlog-bench-`)
const log = await open(root)
const tools = { look: { inputSchema: jsonSchema({}), execute: () => 'found' } }
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]
let count = 0

/** Two steps of `chunks` deltas each, with a tool call between them. */
async function turn(stream, chunks, paceMs) {
  const text = says(Array.from({ length: chunks }, (_, index) => `word${index}`).join(' '))
  const model = scriptedModel(
    (prompt) => (prompt.at(-1).role === 'tool' ? [text] : [text, calls(`c${count++}`, 'look')]),
    { paceMs },
  )
  const [began, cpu] = [performance.now(), process.cpuUsage()]
  const result = await stream({ model, tools, prompt: 'Look it up.', stopWhen: stepCountIs(2) })
  if ((await result.text) !== text.text) throw new Error('the answer differs')
  const { user, system } = process.cpuUsage(cpu)
  return { time: performance.now() - began, cpu: (user + system) / (2 * chunks) }
}

async function compare(label, key, ...shape) {
  const [alone, recorded] = [[], []]
  for (let run = 0; run < 5; run++) {
    alone.push((await turn(streamText, ...shape))[key])
    recorded.push((await turn(crashSafe(log, `s${count++}`).streamText, ...shape))[key])
  }
  console.log(`| ${label} | ${median(recorded).toFixed(1)} | ${median(alone).toFixed(1)} |`)
}

console.log('| AI SDK | With turnlog | Alone |\n|---|--:|--:|')
await compare('A turn of 100 chunks, one every 10 ms', 'time', 50, 10)
await compare('Processor time for each of 10,000 unpaced chunks, µs', 'cpu', 5000)

const chat = crashSafe(log, 'long', { compaction: { budget: 4000, summarize: () => 'So far, so good.' } })
const times = []
for (let done = 1; done <= 1000; done++) {
  times.push((await turn(chat.streamText, 20)).time)
  if (done === 100 || done === 1000)
    console.log(`| An unpaced turn after ${done} turns, with compaction | ${median(times.slice(-50)).toFixed(1)} | |`)
}
await log.close()
rmSync(root, { recursive: true })
