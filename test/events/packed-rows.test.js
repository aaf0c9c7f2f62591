import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodeStorageRecord, packChunkRuns } from '../../src/index.ts'

const event = (chunk, seq, time = 0, more) => ({
  type: 'assistant/chunk',
  seq,
  time,
  data: { turn: 1, step: 1, chunk },
  ...more,
})
const delta = (text) => ({ type: 'text-delta', index: 0, text })

test('a run of three becomes one row with the keys in written order', () => {
  const run = [event(delta('a'), 7, 90), event(delta('b'), 8, 95), event(delta('c'), 9, 93)]
  expect(JSON.stringify(packChunkRuns(run))).toBe(
    '[{"type":"text-chunks","seq0":7,"time0":90,"data":{"turn":1,"step":1,"index":0,"dt":[5,-2],"texts":["a","b","c"]}}]',
  )
  expect(packChunkRuns(run.slice(1))).toEqual(run.slice(1))
})

test('any list of chunks unpacks to itself', () => {
  const chunk = fc.oneof(
    { weight: 8, arbitrary: fc.string().map(delta) },
    {
      weight: 8,
      arbitrary: fc.record(
        {
          type: fc.constant('tool-call-delta'),
          index: fc.constant(1),
          id: fc.constantFrom('a', 'a', 'b'),
          name: fc.constant('n'),
          argumentsDelta: fc.string(),
        },
        { requiredKeys: ['type', 'index', 'id', 'argumentsDelta'] },
      ),
    },
    {
      weight: 1,
      arbitrary: fc.constantFrom({ ...delta('x'), extra: 1 }, { ...delta('x'), index: 2 }, { type: 'usage' }, null),
    },
  )
  const item = fc.tuple(
    chunk,
    fc.oneof(fc.nat(), fc.maxSafeInteger()),
    fc.constantFrom({}, {}, {}, { ignorable: true }),
  )
  fc.assert(
    fc.property(fc.array(item, { maxLength: 60, size: 'max' }), (items) => {
      const events = items.map(([each, time, more], seq) => event(each, seq, time, more))
      expect(JSON.parse(JSON.stringify(packChunkRuns(events))).flatMap(decodeStorageRecord)).toEqual(events)
    }),
  )
})

test.each([
  ['no members', { dt: [], texts: [] }],
  ['too few gaps', { dt: [], texts: ['a', 'b'] }],
  ['a member that is no string', { dt: [], texts: [1] }],
  ['an extra key', { dt: [], texts: ['a'], id: 'x' }],
  ['a time that is not safe', { dt: [Number.MAX_SAFE_INTEGER], texts: ['a', 'b'] }],
])('a row with %s is refused', (_, data) => {
  const row = { type: 'text-chunks', seq0: 0, time0: 5, data: { turn: 1, step: 1, index: 0, ...data } }
  expect(() => decodeStorageRecord(row)).toThrow('malformed')
})
