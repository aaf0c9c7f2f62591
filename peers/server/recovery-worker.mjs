// One contender's process for the `recovery` group. It continues interrupted turns, and begins one when it is told to.
import { randomUUID } from 'node:crypto'
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { MockLanguageModelV4 } from 'ai/test'
import { z } from 'zod'

const { contender, location, runs, leaseMs } = JSON.parse(process.argv[2])
const TOOL_STEPS = 3
const usage = { inputTokens: { total: 9, noCache: 9 }, outputTokens: { total: 9 } }

/** Each step takes 20 ms, and asks for one tool until there have been three. */
async function doGenerate({ prompt }) {
  const turn = prompt.find(({ role }) => role === 'user').content[0].text
  const step = prompt
    .flatMap(({ content }) => (Array.isArray(content) ? content : []))
    .filter(({ type }) => type === 'tool-result').length
  process.send({ event: 'token', turn })
  await sleep(20)
  const isLast = step >= TOOL_STEPS
  if (isLast) process.send({ event: 'answered', turn })
  const call = {
    type: 'tool-call',
    toolCallId: randomUUID(),
    toolName: 'charge',
    input: JSON.stringify({ key: `${turn} ${step}` }),
  }
  return {
    content: [isLast ? { type: 'text', text: 'Done.' } : call],
    finishReason: { unified: isLast ? 'stop' : 'tool-calls' },
    usage,
    warnings: [],
  }
}

async function doStream(options) {
  const {
    content: [part],
    finishReason,
  } = await doGenerate(options)
  const text = ['start', 'delta', 'end'].map((stage) => ({ type: `text-${stage}`, id: 't', delta: part.text }))
  return { stream: ReadableStream.from([...(part.text ? text : [part]), { type: 'finish', finishReason, usage }]) }
}

const model = new MockLanguageModelV4({ doGenerate, doStream })
const charge = {
  description: 'Charges a card.',
  inputSchema: z.object({ key: z.string() }),
  execute: ({ key }) => (appendFileSync(runs, `${key}\n`), sleep(30, 'charged')),
}

const CONTENDERS = {
  async turnlog() {
    const [{ stepCountIs }, { open }, { crashSafe }] = await Promise.all(
      ['ai', '../../dist/index.js', '../../dist/ai-sdk.js'].map((name) => import(name)),
    )
    const log = await open(location, { leaseMs, telemetry: { mode: 'DISABLED' } })
    const options = { model, tools: { charge }, stopWhen: stepCountIs(9) }
    log.watchInterrupted(({ id }) => crashSafe(log, id).recover(options))
    process.once('SIGTERM', () =>
      log
        .drain()
        .then(() => log.close())
        .finally(() => process.exit()),
    )
    return (turn) => crashSafe(log, turn).streamText({ ...options, prompt: turn })
  },
  async dbos() {
    const [{ generateText, stepCountIs, wrapLanguageModel }, { DBOS }, { durableCalls }] = await Promise.all(
      ['ai', '@dbos-inc/dbos-sdk', '@dbos-inc/vercel-ai'].map((name) => import(name)),
    )
    const durable = wrapLanguageModel({ model, middleware: durableCalls() })
    const tools = {
      charge: { ...charge, execute: (input) => DBOS.runStep(() => charge.execute(input), { name: 'charge' }) },
    }
    const answer = async (prompt) =>
      (await generateText({ model: durable, prompt, tools, stopWhen: stepCountIs(9) })).text
    const workflow = DBOS.registerWorkflow(answer, { name: 'turn' })
    DBOS.setConfig({
      name: 'bench',
      systemDatabaseUrl: location,
      enableOTLP: false,
      runAdminServer: false,
      logLevel: 'error',
    })
    await DBOS.launch()
    return workflow
  },
  async mastra() {
    const [{ Mastra }, { Agent }, { createDurableAgent }, { createTool }, { PostgresStore }] = await Promise.all(
      ['core', 'core/agent', 'core/agent/durable', 'core/tools', 'pg'].map((name) => import(`@mastra/${name}`)),
    )
    const tools = { charge: createTool({ id: 'charge', ...charge }) }
    const agent = createDurableAgent({ agent: new Agent({ id: 'a', name: 'a', instructions: 'Help.', model, tools }) })
    const storage = new PostgresStore({ id: 'bench', connectionString: location })
    const mastra = new Mastra({ agents: { agent }, storage, logger: false, recovery: { durableAgents: 'auto' } })
    await storage.init()
    // Mastra's own server makes this call when it starts.
    void mastra.recoverAllDurableAgents()
    return (turn) => agent.stream(turn, { maxSteps: 9 })
  },
}

const begin = await CONTENDERS[contender]()
process.on('message', (turn) => begin(turn))
process.send({ event: 'ready' })
