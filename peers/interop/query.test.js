import { expect, onTestFinished, test } from 'vitest'
import { copyOfReference, hasReference } from '../../test/support/reference.js'
import { openStore } from '../../test/support/stores.js'
import { openDshQuery } from '../dsh.mjs'

test.skipIf(!hasReference)('on the recorded logs, titles, traces, filters and statistics equal dsh’s', async () => {
  const ours = await openStore(copyOfReference('corpus/zstd'))
  const theirs = await openDshQuery(ours.root)
  onTestFinished(() => theirs.close())
  const same = async (method, ...args) => {
    const result = await ours.query[method](...args)
    expect(result, `${method} ${JSON.stringify(args)}`).toEqual(await theirs.query[method](...args))
    return result
  }
  const counts = { titles: 0, replaced: 0, timed: 0, found: 0 }
  await same('filterSessions', [
    { kind: 'parent', values: [null] },
    { kind: 'created-at', from: 1 },
    { kind: 'availability', values: ['persisted'] },
  ])
  for (const { header } of await same('listSessions')) {
    const { id } = header
    await same('traceSession', id)
    await same('readSurface', id)
    await same('filterEvents', id, [])
    counts.found += (
      await same('filterEvents', id, [
        { kind: 'text', text: 'THE  file' },
        { kind: 'seq', from: 3 },
        { kind: 'surface', values: ['current', 'log-only'] },
      ])
    ).length
    const records = await same('listEvents', id)
    for (const { seq } of records.filter(({ surface }, index) => surface !== 'log-only' || index % 50 === 0)) {
      if ((await same('traceEvent', { sessionId: id, seq })).replacedBy) counts.replaced++
    }
    await same('readEvent', { sessionId: id, seq: records.length - 1, before: 7, after: 2 })
    if (await theirs.query.readTitle(id)) counts.titles += (await same('readTitleSnapshots', [id])).length

    const { events } = await theirs.persistence.readFrom(id, 0)
    const { sessionStats } = (await ours.projections.coldSnapshot(id)).values
    expect(sessionStats, id).toEqual(theirs.projections.restore({}, events, 0).snapshot.values.sessionStats)
    if (sessionStats.ttftMs > 0) counts.timed++
  }
  expect(Object.entries(counts).filter(([, count]) => count === 0)).toEqual([])
})
