// One server of a fleet. It notes each run of a tool in a file outside the store, and drains on SIGTERM.
import { randomUUID } from 'node:crypto'
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { serve } from '@hono/node-server'
import { jsonSchema, stepCountIs, tool } from 'ai'
import { chatRoutes, safeToRepeat } from '../../dist/ai-sdk.js'
import { open } from '../../dist/index.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'

const [store, runs, leaseMs] = process.argv.slice(2)
console.error = () => {}

const toolOf = (name) =>
  tool({
    inputSchema: jsonSchema({}),
    execute: (_, { toolCallId }) => (appendFileSync(runs, `${name} ${toolCallId}\n`), sleep(150, 'ok')),
  })

function answer(prompt) {
  const asked = prompt.findLastIndex(({ role }) => role === 'user')
  const step = prompt.slice(asked).filter(({ role }) => role === 'assistant').length
  const text = says(`Step ${step} of ${prompt[asked].content[0].text}.`)
  return step < 2 ? [text, calls(randomUUID(), 'charge'), calls(randomUUID(), 'read')] : [text]
}

const log = await open(store, { leaseMs: Number(leaseMs), onWarning() {} })
const handle = chatRoutes({
  log,
  tenant: () => 'ann',
  agent: {
    model: scriptedModel(answer, { paceMs: 20 }),
    tools: { charge: toolOf('charge'), read: safeToRepeat(toolOf('read')) },
    stopWhen: stepCountIs(3),
  },
  // These faults come far more often than any in real life, so one turn may meet many of them.
  watch: { maxAttempts: 100, retryAfterMs: 1000 },
})
serve({ fetch: handle, hostname: '127.0.0.1', port: 0 }, ({ port }) => console.log(port))
process.once('SIGTERM', () =>
  log
    .drain()
    .then(() => log.close())
    .finally(() => process.exit()),
)
