import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { times } from '../support/effort.js'
import { start } from '../support/processes.js'
import { scratch, storedEvents } from '../support/stores.js'

const CASES = ['ai-sdk-agent', 'openai-agent'].flatMap((program) => ['stream', 'whole'].map((mode) => [program, mode]))

// Both SDKs are made for Node 22 and later, so the slow test is spent there.
test.skipIf(Number.parseInt(process.versions.node) < 22).each(CASES)(
  'SIGKILLs of %s, %s: every request is accepted, and every tool ran once, after its call was stored',
  async (program, mode) => {
    const root = scratch()
    const printed = []
    for (const delay of fc.sample(fc.noBias(fc.nat(70)), times({ quick: 6, thorough: 50 }))) {
      const agent = start(program, root, 's', mode)
      await agent.ready()
      await sleep(delay)
      printed.push(...(await agent.kill()))
    }
    const events = await storedEvents(root, 's')
    const stored = new Set(events.flatMap(({ type, data }) => (type === 'tool/call' ? data.callId : [])))
    expect(printed.filter((line) => !stored.has(line))).toEqual([])
    expect(new Set(printed).size).toBe(printed.length)
    expect(events.filter(({ data }) => data.error?.code === 'TOOL_OUTCOME_UNKNOWN')).not.toEqual([])
  },
)
