import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Session } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import { start } from '../support/processes.js'
import { inStore } from '../support/stores.js'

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

async function killRepeatedly(location, kills, options) {
  const seen = { facts: 0, crashedTurns: 0 }
  for (const [round, delay] of fc.sample(fc.noBias(fc.nat(70)), kills).entries()) {
    const id = `s${Math.floor(round / KILLS_A_SESSION)}`
    const agent = start(
      'endless-agent',
      location,
      id,
      JSON.stringify({ leaseMs: 150, lockWaitMs: 30_000, ...options(id) }),
    )
    await agent.ready()
    // Most rounds wait until the agent is at work, however busy the machine is. The others can hit its repair.
    if (round % 4 !== 1)
      await expect.poll(() => agent.output(), { interval: 2, timeout: 60_000 }).toContain('"durable"')
    await sleep(delay)
    const facts = (await agent.kill()).map((line) => JSON.parse(line))
    seen.facts += facts.length - 1
    const check = async ({ sessions, persistence }) => {
      // Every other round only reads, which leaves the repair to the next agent, where it can be killed too.
      if (round % 2 === 0 && !location.startsWith('postgres:')) {
        const events = await persistence.inspect(id).then(
          (read) => read.events,
          (error) => (expect(error.name).toBe('SessionNotFoundError'), []),
        )
        return checkHistory(Session.create(id, events), facts)
      }
      const session = await sessions.acquire(id)
      checkHistory(session, facts)
      if (session.recovery) seen.crashedTurns++
    }
    // A kernel lock is free at once, and a lease when it runs out.
    await inStore(location, check, { lockWaitMs: location.startsWith('postgres:') ? 30_000 : 0, ...options(id) })
  }
  expect(seen.facts).toBeGreaterThan(kills / 2)
  expect(seen.crashedTurns).toBeGreaterThan(kills / 20)
}

onBackends((newStore, backend) => {
  const kills = times({ quick: 10, thorough: backend === 'files' ? 200 : 50 })
  test(`${kills} SIGKILLs at random points lose nothing that was flushed`, { timeout: 600_000 }, () =>
    killRepeatedly(newStore(), kills, (id) => ({ compression: id.at(-1) % 2 ? 'none' : 'zstd' })),
  )
})
