import fc from 'fast-check'
import { expect, test } from 'vitest'
import { SessionValidationError } from '../../src/index.ts'
import { attempt, attempts } from '../support/arbitraries.js'
import { inStore, scratch, storedEvents } from '../support/stores.js'

test('whatever append accepts is stored and loads again, and a refusal changes nothing', async () => {
  const counts = { accepted: 0, refused: 0 }
  const options = fc.record({ compression: fc.constantFrom('zstd', 'none'), packChunks: fc.boolean() })
  const property = fc.asyncProperty(attempts, options, async (steps, settings) => {
    const root = scratch()
    const accepted = []
    const record = async ({ sessions }) => {
      const session = sessions.create('s')
      accepted.push(session.append('plan/mode', {}))
      for (const step of steps) {
        const state = () => [session.seq, session.nextTurn, session.surface, session.requestHeader()]
        const before = state()
        try {
          accepted.push(attempt(session, step))
          counts.accepted++
        } catch (error) {
          expect(error).toBeInstanceOf(SessionValidationError)
          expect(state()).toEqual(before)
          counts.refused++
        }
        if (step.flush) await sessions.flush(session)
      }
      return session.deriveMessages()
    }
    const messages = await inStore(root, record, settings)
    expect(JSON.stringify(await storedEvents(root, 's'))).toBe(JSON.stringify(accepted))
    const resumed = await inStore(root, async ({ sessions }) => (await sessions.resume('s')).deriveMessages())
    expect(JSON.stringify(resumed.slice(0, messages.length))).toBe(JSON.stringify(messages))
  })
  await fc.assert(property, { numRuns: 150 })
  expect(Math.min(counts.accepted, counts.refused)).toBeGreaterThan(1000)
})
