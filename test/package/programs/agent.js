// Uses the library and both adapters. `begin` stops inside a tool until it is killed, and `finish` takes over.
// It has no top-level await, so that it can be bundled as CommonJS.
import { jsonSchema, stepCountIs, tool } from 'ai'
import { MockLanguageModelV4 } from 'ai/test'
import { open } from 'turnlog'
import { crashSafe, safeToRepeat } from 'turnlog/ai-sdk'

const [phase, location] = process.argv.slice(2)

const usage = { inputTokens: {}, outputTokens: {} }
const CALL = [{ type: 'tool-call', toolCallId: 'c1', toolName: 'dig', input: '{}' }]
const ANSWER = [
  { type: 'text-start', id: 't' },
  { type: 'text-delta', id: 't', delta: 'I found a trilobite.' },
  { type: 'text-end', id: 't' },
]
const model = new MockLanguageModelV4({
  async doStream({ prompt }) {
    const [parts, unified] = prompt.at(-1).role === 'tool' ? [ANSWER, 'stop'] : [CALL, 'tool-calls']
    return {
      stream: new ReadableStream({
        start(stream) {
          for (const part of [...parts, { type: 'finish', usage, finishReason: { unified } }]) stream.enqueue(part)
          stream.close()
        },
      }),
    }
  },
})
const untilKilled = () => new Promise(() => (console.log('digging'), setInterval(() => {}, 1000)))
const dig = tool({ inputSchema: jsonSchema({}), execute: phase === 'begin' ? untilKilled : () => 'a fossil' })
const options = { model, tools: { dig: safeToRepeat(dig) }, stopWhen: stepCountIs(3) }

async function main() {
  const log = await open(location, { leaseMs: 1000, lockWaitMs: 5000 })
  const chat = crashSafe(log, 'dig')
  if (phase === 'begin') return (await chat.streamText({ ...options, prompt: 'Dig here.' })).consumeStream()
  await log.sessions.release(await log.sessions.resume('dig'))
  const { text } = await chat.recover(options)
  const finalOutput = process.env.WITHOUT_AGENTS_SDK ? undefined : await (await import('./guide.js')).askGuide(log)
  const found = []
  for (const query of ['trilobite', 'ammonite'])
    found.push(...(await log.query.searchSessions({ query })).items.map(({ header }) => header.id))
  await log.close()
  console.log(JSON.stringify({ text, finalOutput, found }))
}
main().catch((error) => (console.error(error), process.exit(1)))
