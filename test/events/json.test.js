import { runInNewContext } from 'node:vm'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { isJsonValue, Session, snapshotJsonValue } from '../../src/index.ts'

const append = (value) => Session.create('s').append('plan/mode', { value })
const nested = (depth) => Array.from({ length: depth - 1 }).reduce((inner) => [inner], [])

describe('snapshotJsonValue', () => {
  test('gives what a trip through JSON gives, key order included', () => {
    fc.assert(
      fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
        const text = JSON.stringify(value)
        expect(snapshotJsonValue(value)).toStrictEqual(JSON.parse(text))
        expect(JSON.stringify(snapshotJsonValue(value))).toBe(text)
      }),
    )
  })

  test('drops undefined properties and turns -0 into 0', () => {
    expect(snapshotJsonValue({ a: undefined, b: [-0] })).toStrictEqual({ b: [0] })
  })

  test('keeps a __proto__ key as data', () => {
    const copy = snapshotJsonValue(JSON.parse('{"__proto__":{"x":1}}'))
    expect(JSON.stringify(copy)).toBe('{"__proto__":{"x":1}}')
    expect(copy.x).toBeUndefined()
  })

  test('takes shared references, bare objects and objects of another realm', () => {
    const shared = Object.assign(Object.create(null), { a: 1 })
    expect(snapshotJsonValue([shared, shared, runInNewContext('({ b: [2] })')])).toEqual([
      { a: 1 },
      { a: 1 },
      { b: [2] },
    ])
  })

  test('reads a getter once', () => {
    let reads = 0
    expect(
      snapshotJsonValue({
        get a() {
          return ++reads
        },
      }),
    ).toEqual({ a: 1 })
    expect(reads).toBe(1)
  })

  test('has no depth limit', () => {
    let depth = 0
    for (let level = snapshotJsonValue(nested(200_000)); level; level = level[0]) depth++
    expect(depth).toBe(200_000)
  })
})

describe('a value that JSON cannot hold', () => {
  const cycle = { list: [] }
  cycle.list.push(cycle)
  test.each([
    [new Date(), 'data.value is an instance of Date'],
    [{ 'a b': [Buffer.alloc(1)] }, 'data.value["a b"][0] is an instance of Buffer'],
    [new Map(), 'data.value is an instance of Map'],
    [[1, Number.NaN], 'data.value[1] is NaN'],
    [Infinity, 'data.value is Infinity'],
    [[undefined], 'data.value[0] is undefined'],
    [1n, 'data.value is a bigint'],
    [() => {}, 'data.value is a function'],
    [cycle, 'data.value.list[0] is a cycle'],
  ])('is refused with its path: %#', (value, message) => {
    expect(isJsonValue(value)).toBe(false)
    expect(() => append(value)).toThrow(message)
  })
})

describe('the limits of an event', () => {
  test('1,000 levels', () => {
    expect(append(nested(999)).seq).toBe(0)
    expect(() => append(nested(1000))).toThrow('1,000 levels')
  })

  test('64 MiB, counted as stored', () => {
    expect(append('a'.repeat(63 << 20)).seq).toBe(0)
    expect(() => append('a'.repeat(64 << 20))).toThrow('64 MiB')
    expect(() => append('\0'.repeat(11 << 20))).toThrow('64 MiB')
  })

  test('a small value that unfolds without end is refused', () => {
    const doubled = Array.from({ length: 60 }).reduce((inner) => [inner, inner], 'x'.repeat(1000))
    expect(() => append(doubled)).toThrow('64 MiB')
  })
})
