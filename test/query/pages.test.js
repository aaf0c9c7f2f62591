import fc from 'fast-check'
import { expect, test } from 'vitest'
import { removeSessions, Session, transcript, vacuum } from '../../src/index.ts'
import { attempt, attempts } from '../support/arbitraries.js'
import { onBackends } from '../support/backends.js'
import { addTurn, turns } from '../support/events.js'
import { openStore } from '../support/stores.js'

const idsOf = (items) => items.map(({ header }) => header.id)

async function everyPage(query, request, between = () => {}) {
  const items = []
  for (let cursor; ; await between()) {
    const page = await query.pageSessions({ ...request, cursor })
    expect(page.items.length).toBeLessThanOrEqual(request.limit)
    items.push(...page.items)
    if (!(cursor = page.nextCursor)) return items
  }
}

async function storeAt(log, id, time, { meta, isCrashed } = {}) {
  const session = log.sessions.create(id, {
    meta: { createdAt: 1, ...meta },
    seed: turns(1)[0]
      .slice(0, isCrashed ? 4 : 9)
      .map((event) => ({ ...event, time })),
  })
  await log.sessions.release(session)
}

function attemptOrSkip(session, move) {
  try {
    attempt(session, move)
  } catch (error) {
    if (error.name !== 'SessionValidationError') throw error
  }
}

async function everyEntry(read, limit) {
  let page = await read({ limit })
  const entries = [...page]
  while (page.before !== undefined) {
    expect(page).toHaveLength(limit)
    entries.unshift(...(page = await read({ limit, before: page.before })))
  }
  return entries
}

test.each([
  [{ limit: 0 }, 'INVALID_LIMIT'],
  [{ limit: '5' }, 'INVALID_LIMIT'],
  [{ limit: 1001 }, 'INVALID_LIMIT'],
  [{ cursor: 'nonsense' }, 'INVALID_CURSOR'],
  [{ cursor: 5 }, 'INVALID_CURSOR'],
  [{ state: 'done' }, 'INVALID_FILTER'],
  [{ labels: { pinned: true } }, 'INVALID_FILTER'],
  [{ tenant: 'a' }, 'INVALID_FILTER'],
])('pageSessions(%j) is refused', async (request, code) => {
  await expect((await openStore()).query.pageSessions(request)).rejects.toMatchObject({ code: `SESSION_QUERY_${code}` })
})

onBackends(
  (newStore) => {
    test('pages are the summaries in order, under any filter', async () => {
      const log = await openStore(newStore())
      const ids = ['a', 'B', 'é', '\u{1f600}', '\uffee', 'p"q', '10', '9', 'z', 'y', 'x', 'w']
      for (const [index, id] of ids.entries()) {
        const meta = {
          tenant: index % 4 ? 'a' : undefined,
          ...(index > 8 && { parentSession: 'p"q' }),
          ...(index > 9 && { origin: 'subagent' }),
        }
        await storeAt(log, id, 100 + (index % 3), { meta, isCrashed: index % 5 === 2 })
        if (index % 5 < 2) await log.labels.set(id, { kind: String(index % 2) })
      }
      await log.sessions.resume('z')
      const request = fc.record(
        {
          limit: fc.integer({ min: 1, max: 13 }),
          state: fc.constantFrom('running', 'idle', 'crashed', 'damaged'),
          labels: fc.record({ kind: fc.constantFrom('0', '1', null) }),
          parent: fc.constantFrom(null, 'p"q', 'p'),
          subagents: fc.boolean(),
        },
        { requiredKeys: ['limit'] },
      )
      const check = async ({ query }, given) => {
        const { state, labels, parent, subagents = typeof parent === 'string' } = given
        const expected = (await query.summarizeSessions())
          .filter((each) => (!state || each.state === state) && (!labels || (each.labels.kind ?? null) === labels.kind))
          .filter(
            ({ header }) =>
              (parent === undefined || (header.parentSession ?? null) === parent) && (subagents || !header.origin),
          )
          .sort(
            (a, b) =>
              b.lastActivity - a.lastActivity || Buffer.compare(Buffer.from(b.header.id), Buffer.from(a.header.id)),
          )
        expect(await everyPage(query, given)).toEqual(expected)
      }
      await fc.assert(
        fc.asyncProperty(fc.boolean(), request, (isView, given) => check(isView ? log.tenant('a') : log, given)),
        { numRuns: 60 },
      )
    })

    test('a cursor neither repeats nor skips a session that did not change', async () => {
      const log = await openStore(newStore())
      const steady = Array.from({ length: 9 }, (_, index) => `steady-${index}`)
      for (const [index, id] of steady.entries())
        for (const each of [id, `busy-${index}`, `doomed-${index}`]) await storeAt(log, each, 100 + (index >> 1))
      let round = 0
      const items = await everyPage(log.query, { limit: 4 }, async () => {
        await log.sessions.release(addTurn(await log.sessions.resume(`busy-${round}`)))
        await removeSessions(log, [`doomed-${8 - round}`])
        await log.titles.rename(`steady-${round++}`, 'Renamed')
      })
      expect(idsOf(items).filter((id) => id.startsWith('steady'))).toEqual(steady.toReversed())
    })

    test('the pages of a transcript join into the whole, live, stored, crashed or vacuumed', async () => {
      const location = newStore()
      const [log, reader] = [await openStore(location), await openStore(location)]
      const check = async (batches, limit) => {
        const session = log.sessions.create()
        await log.sessions.flush(addTurn(session))
        for (const moves of batches) {
          for (const move of moves) attemptOrSkip(session, move)
          await log.sessions.flush(session)
        }
        const whole = transcript(session)
        for (const source of [session, session.events])
          expect(await everyEntry((page) => transcript(source, page), limit)).toEqual(whole)
        const stored = (page) => reader.query.readTranscript(session.id, page)
        expect(await everyEntry(stored, limit)).toEqual(whole)
        await log.sessions.release(session)
        await vacuum(log, { ids: [session.id] })
        expect(await everyEntry(stored, limit)).toEqual(
          transcript((await reader.persistence.inspect(session.id)).events),
        )
      }
      await fc.assert(fc.asyncProperty(fc.array(attempts, { maxLength: 4 }), fc.integer({ min: 1, max: 6 }), check), {
        numRuns: 20,
      })
    })
  },
  ['files', 'sqlite', 'postgres'],
)

test('a page of a transcript is refused a limit or a cursor that is not a number', () => {
  for (const options of [{ limit: 0 }, { limit: '5' }, { before: '12' }, { before: -1 }])
    expect(() => transcript(Session.create('s'), options)).toThrow(/limit must|before must/)
})
