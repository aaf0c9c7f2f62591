// Random calls from several processes at once, with kills and restores, checked against a model. To run it for longer:
// MODEL_SEED=2,3,4 MODEL_ROUNDS=100 npx vitest run test/maintenance/model.test.js
import { test } from 'vitest'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import { Run } from '../support/model/run.js'

const seeds = (process.env.MODEL_SEED ?? '1').split(',')
const rounds = Number(process.env.MODEL_ROUNDS ?? times({ quick: 4, thorough: 10 }))

/** One line for each call. The processes interleave differently each time, so a failure has to tell its own story. */
const lineOf = (call) =>
  JSON.stringify(call, (key, value) => (key === 'digests' || key === 'stack' ? undefined : value))

onBackends(
  (newStore, backend) => {
    test.for(seeds)(
      'concurrent calls, kills and restores lose nothing, and deletions leave nothing (seed %s)',
      { timeout: 120_000 + rounds * 10_000 },
      async (seed) => {
        const run = new Run(backend, newStore, seed)
        try {
          await run.play(rounds)
        } catch (error) {
          console.error(`The calls of the round that failed:\n${run.calls.map(lineOf).join('\n')}`)
          throw error
        } finally {
          if (process.env.MODEL_ROUNDS) console.log(`${backend}, seed ${seed}: ${JSON.stringify(run.counts)}`)
        }
      },
    )
  },
  times({ quick: ['files'], thorough: ['files', 'sqlite', 'postgres'] }),
)
