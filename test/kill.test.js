import { cpSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { start } from './support/processes.js'
import { inStore, scratch } from './support/stores.js'

const KILLS_A_SESSION = 10

function checkHistory(session, facts) {
  const messages = session.deriveMessages()
  const blocks = messages.flatMap(({ content }) => content)
  const calls = blocks.filter(({ type }) => type === 'tool-call').map(({ id }) => id)
  const results = new Map(blocks.filter(({ type }) => type === 'tool-result').map((block) => [block.toolCallId, block]))
  expect(blocks.flatMap((block) => block.toolCallId ?? []).sort()).toEqual(calls.sort())
  for (const { durable, ran } of facts) {
    if (durable) expect(session.readEvents(durable.seq, durable.seq + 1)).toEqual([durable])
    if (ran) expect(results.get(ran).content[0].text).not.toContain('had no effect')
  }
}

test.for(['zstd', 'none'])(
  '100 SIGKILLs at random points lose nothing that was flushed: %s',
  { timeout: 600_000 },
  async (compression) => {
    const root = scratch()
    const seen = { facts: 0, crashedTurns: 0 }
    for (const [round, delay] of fc.sample(fc.noBias(fc.nat(70)), 100).entries()) {
      const id = `s${Math.floor(round / KILLS_A_SESSION)}`
      const agent = start('endless-agent', root, id, JSON.stringify({ compression }))
      await agent.ready()
      await sleep(delay)
      const facts = (await agent.kill()).map((line) => JSON.parse(line))
      const check = async ({ sessions }) => {
        const session = await sessions.acquire(id)
        checkHistory(session, facts)
        seen.facts += facts.length - 1
        if (session.recovery) seen.crashedTurns++
      }
      // Every other round checks a copy, which leaves the repair to the next agent, where it can be killed too.
      const checked = round % 2 ? root : scratch()
      if (checked !== root)
        cpSync(root, checked, { recursive: true, filter: (path) => !/\/s\d+$/.test(path) || path.endsWith(id) })
      await inStore(checked, check, { lockWaitMs: 0 })
    }
    expect(seen.facts).toBeGreaterThan(100)
    expect(seen.crashedTurns).toBeGreaterThan(10)
  },
)
