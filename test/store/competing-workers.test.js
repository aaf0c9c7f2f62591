import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { inNewSchema, onBackends } from '../support/backends.js'
import { isThorough } from '../support/effort.js'
import { startPostgres } from '../support/postgres.js'
import { start } from '../support/processes.js'
import { openStore } from '../support/stores.js'

const LEASE_MS = 400

onBackends(
  (_, route) => {
    test.runIf(isThorough)(
      'eight workers share 100 sessions through kills, pauses and a crash of the server',
      async () => {
        const server = await startPostgres()
        onTestFinished(() => server.stop())
        const location = inNewSchema(server.urls[route])
        const { sessions, persistence } = await openStore(location, { lockWaitMs: 30_000 })
        const hire = () => start('competing-worker', location, '100', String(LEASE_MS))
        const workers = Array.from({ length: 8 }, hire)
        const lines = []
        await Promise.all(workers.map((worker) => worker.ready()))
        for (let round = 0; round < 6; round++) {
          const paused = [1, 2, 3].map((offset) => workers[(round + offset) % 8].child)
          for (const child of paused) child.kill('SIGSTOP')
          lines.push(...(await workers[round].kill()))
          workers[round] = hire()
          await sleep(LEASE_MS * 2)
          // The others may not happen on the paused workers' sessions, so every session that is free is taken once.
          for (const { id } of await persistence.list()) {
            await sessions.resume(id, { lockWaitMs: 0, history: false }).then(
              (session) => sessions.release(session),
              () => {},
            )
          }
          for (const child of paused) child.kill('SIGCONT')
          if (round === 2) await server.restart()
          await sleep(200)
        }
        for (const worker of workers) lines.push(...(await worker.kill()))

        const facts = lines.map((line) => JSON.parse(line))
        const logs = new Map()
        for (const { id } of await persistence.list()) logs.set(id, (await sessions.resume(id)).events)
        const idsOf = (events, wanted, pick) =>
          events.filter(({ type }) => type === wanted).map(({ data }) => pick(data))
        for (const events of logs.values()) {
          const prompts = idsOf(events, 'user/message', (data) => data.id)
          expect(new Set(prompts).size).toBe(prompts.length)
          expect(idsOf(events, 'turn/end', (data) => data.turn)).toEqual(
            idsOf(events, 'turn/start', (data) => data.turn),
          )
        }
        for (const { id, durable, ran } of facts) {
          if (durable) expect(logs.get(id)[durable.seq]).toEqual(durable)
          // A worker that had lost its lease could not have stored this call.
          if (ran) expect(idsOf(logs.get(id), 'tool/call', (data) => data.callId)).toContain(ran)
        }
        expect(facts.filter(({ durable }) => durable).length).toBeGreaterThan(50)
        const failures = new Set(facts.flatMap(({ failed }) => failed ?? []))
        expect(failures).toContain('SessionOwnershipLostError')
        expect([...failures].filter((name) => !/^Session(Locked|OwnershipLost|Storage)Error$/.test(name))).toEqual([])
      },
    )
  },
  ['postgres', 'pgbouncer'],
)
