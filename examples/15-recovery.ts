// One store stands for a process that is shut down inside a tool call, and another for the one that finishes its turn.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { stepCountIs, tool } from 'ai'
import { MockLanguageModelV4 } from 'ai/test'
import { open } from 'turnlog'
import { crashSafe, safeToRepeat } from 'turnlog/ai-sdk'
import * as z from 'zod'

const model = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => {
    const asks = prompt.at(-1)?.role === 'user'
    return {
      content: [
        asks
          ? { type: 'tool-call', toolCallId: randomUUID(), toolName: 'charge', input: '{}' }
          : { type: 'text', text: 'Paid.' },
      ],
      finishReason: { unified: asks ? 'tool-calls' : 'stop', raw: undefined },
      usage: {
        inputTokens: { total: 9, noCache: 9, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 3, text: 3, reasoning: 0 },
      },
      warnings: [],
    }
  },
})
const inputSchema = z.object({})
let onCharge = (): void => {}
const pay = (options: { idempotencyKey: string }): Promise<string> => (onCharge(), sleep(200, options.idempotencyKey))

const charge = tool({ inputSchema, execute: (_, { toolCallId }) => pay({ idempotencyKey: toolCallId }) })
const options = { model, tools: { charge: safeToRepeat(charge) }, stopWhen: stepCountIs(9) }

const old = await open()
const charging = new Promise<void>((resolve) => (onCharge = resolve))
crashSafe(old, 'order')
  .generateText({ ...options, prompt: 'Pay the bill.' })
  .catch((error: Error) => console.log(error.message))
await charging
await old.drain({ graceMs: 0 })
await old.close()

const log = await open()
const chargingAgain = new Promise<void>((resolve) => (onCharge = resolve))
const watcher = log.watchInterrupted(({ id }) => crashSafe(log, id).recover(options))
process.once('SIGTERM', async () => {
  await log.drain({ graceMs: 10_000 })
  await log.close()
  process.exit()
})

await chargingAgain
await watcher.stop()
console.log(JSON.stringify((await crashSafe(log, 'order').load()).messages.at(-1)))
await log.close()
