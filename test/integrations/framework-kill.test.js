import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { times } from '../support/effort.js'
import { start } from '../support/processes.js'
import { scratch, storedEvents } from '../support/stores.js'

const CASES = ['ai-sdk-agent', 'openai-agent'].flatMap((program) => ['stream', 'whole'].map((mode) => [program, mode]))
const isCutOffTool = ({ data }) => data.error?.code === 'TOOL_OUTCOME_UNKNOWN'

// Both SDKs are made for Node 22 and later, so the slow test is spent there.
test.skipIf(Number.parseInt(process.versions.node) < 22).each(CASES)(
  'SIGKILLs of %s, %s: every request is accepted, and every tool ran once, after its call was stored',
  async (program, mode) => {
    const root = scratch()
    const printed = []
    const killAfter = async (delay) => {
      const agent = start(program, root, 's', mode)
      await agent.ready()
      await sleep(delay)
      printed.push(...(await agent.kill()))
    }
    for (const delay of fc.sample(fc.noBias(fc.nat(70)), times({ quick: 6, thorough: 50 }))) await killAfter(delay)
    // On a busy machine, all those kills may have come between two tools.
    for (let more = 0; more < 20 && !(await storedEvents(root, 's')).some(isCutOffTool); more++) await killAfter(0)
    const events = await storedEvents(root, 's')
    const stored = new Set(events.flatMap(({ type, data }) => (type === 'tool/call' ? data.callId : [])))
    expect(printed.filter((line) => !stored.has(line))).toEqual([])
    expect(new Set(printed).size).toBe(printed.length)
    expect(events.some(isCutOffTool)).toBe(true)
  },
)
