import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { foldSurface, Session, transcript } from '../../src/index.ts'
import { copyOfReference, hasReference, REFERENCE } from '../support/reference.js'
import { fingerprint, openStore, storedEvents } from '../support/stores.js'

describe.skipIf(!hasReference)('logs recorded by dsh', () => {
  test.each(['plain', 'zstd'])('%s: all give the expected events, surface and messages', async (store) => {
    const expected = JSON.parse(readFileSync(join(REFERENCE, 'corpus/expected.json')))
    const { sessions, persistence } = await openStore(copyOfReference(`corpus/${store}`))
    expect([expected.length, (await persistence.list()).length]).toEqual([77, 77])
    for (const { id, storedEvents: count, surface, messages } of expected) {
      const { events } = await persistence.readFrom(id, 0)
      const found = [events.length, foldSurface(events).nodes, Session.create(id, events).deriveMessages().length]
      expect(found, id).toEqual([count, surface, messages])
      const session = await sessions.resume(id)
      expect(session.readEvents(0, count)).toEqual(events)
      expect(session.surface.nodes.slice(0, surface.length)).toEqual(surface)
      expect(transcript(session)).toEqual(transcript(session.events))
    }
  })
})

describe.skipIf(!hasReference)('damaged logs', () => {
  const twelve = 'healthy zero-tail one-frame moved resaved-on-windows blank-lines no-final-newline'.split(' ')
  const others = 'range-citations ignorable-type raw-line-separator unanswered-call cut-arguments lone-surrogate'.split(
    ' ',
  )
  const corrupt =
    'false-repair end-seed-collision repeated-batch diverged-writers packed-overlap message-without-id empty-call-id bad-checksum bad-block-length lost-prefix no-header'.split(
      ' ',
    )

  test('those that can open do', async () => {
    const { root, sessions, persistence } = await openStore(copyOfReference('damaged/store'))
    const resumed = {}
    for (const id of [...twelve, ...others, 'crashed-in-tool', 'torn-frame']) {
      resumed[id] = await sessions.resume(id)
      await sessions.release(resumed[id])
      expect(await storedEvents(root, id), id).toEqual(resumed[id].events)
    }
    for (const id of twelve) expect(resumed[id].firstLiveSeq, id).toBe(12)
    expect(resumed['crashed-in-tool'].firstLiveSeq).toBe(14)
    expect(resumed['crashed-in-tool'].recovery.closers[0].data.error.code).toBe('TOOL_OUTCOME_UNKNOWN')
    expect(resumed['torn-frame']).toMatchObject({
      firstLiveSeq: 6,
      recovery: { tornTail: { keptAt: expect.any(String) } },
    })
    expect(resumed['no-final-newline'].events[11].data.reason.kind).toBe('completed')
    expect(resumed['range-citations'].events.map((event) => event.sourceEventSeqs)).toContainEqual([3, 4, 5])
    expect(resumed['ignorable-type'].events.filter((event) => event.ignorable)).toHaveLength(1)
    expect(JSON.stringify(resumed['raw-line-separator'].deriveMessages())).toMatch(/\u2028.*\u2029.*\\u0000/s)
    expect((await persistence.scan()).problems.map(({ sessionId }) => sessionId).sort()).toEqual([
      'newer-version',
      'no-header',
    ])
  })

  test('search and listing work on the whole store, and name what they cannot read', async () => {
    const { query } = await openStore(copyOfReference('damaged/store'))
    const [{ text }] = await query.filterEvents('healthy', [])
    for (const attempt of ['building', 'built']) {
      const { items, problems } = await query.searchSessions({ query: text, limit: 100 })
      expect(
        items.map(({ header }) => header.id),
        attempt,
      ).toEqual(expect.arrayContaining([...twelve, 'unknown-type']))
      expect(problems.map(({ sessionId }) => sessionId).sort()).toEqual([...corrupt, 'newer-version'].sort())
    }
    expect((await query.summarizeSessions()).filter(({ state }) => state === 'damaged')).toHaveLength(
      corrupt.length - 1,
    )
  })

  test('the rest are refused, untouched', async () => {
    const { root, sessions } = await openStore(copyOfReference('damaged/store'))
    const before = fingerprint(root)
    for (const id of corrupt) {
      await expect(sessions.resume(id), id).rejects.toMatchObject({
        name: 'SessionPersistenceCorruptionError',
        message: expect.stringMatching(new RegExp(`${id}/session.* at (line|byte) \\d+`)),
        cause: expect.any(Error),
      })
    }
    for (const id of ['unknown-type', 'newer-version']) {
      await expect(sessions.resume(id), id).rejects.toMatchObject({ name: 'SessionFormatUnsupportedError' })
    }
    expect(fingerprint(root)).toEqual(before)
  })
})
