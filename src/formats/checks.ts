import { quote, refuse } from '../events/errors.ts'
import { type Fields, isName, isObject } from '../events/json.ts'

/** Says what kind of value it is, because the value itself may be a user's text. */
const kindOf = (value: unknown): string =>
  value === undefined
    ? 'missing'
    : Array.isArray(value)
      ? 'an array'
      : value === null || value === ''
        ? quote(value)
        : `of type ${typeof value}`

const expect = (name: string, expected: string, value: unknown): never =>
  refuse(`${name} must be ${expected}, and is ${kindOf(value)}`)

export const textAt = (name: string, value: unknown): string =>
  typeof value === 'string' ? value : expect(name, 'a string', value)

export const nameAt = (name: string, value: unknown): string =>
  isName(value) ? value : expect(name, 'a non-empty string', value)

export const objectAt = (name: string, value: unknown): Fields =>
  isObject(value) ? value : expect(name, 'an object', value)

export const objectsAt = (name: string, value: unknown): Fields[] =>
  Array.isArray(value)
    ? value.map((item, index) => objectAt(`${name}[${index}]`, item))
    : expect(name, 'an array', value)

/** The parts of a provider's `content`, which may also be a string or absent. */
export const contentAt = (value: unknown): Fields[] =>
  typeof value === 'string' ? [{ type: 'text', text: value }] : objectsAt('content', value ?? [])

/** As a count of seconds this is in the year 5138, and as one of milliseconds in 1973. */
const MOST_SECONDS = 1e11

/** Takes seconds or milliseconds since 1970, or an ISO date. */
export function timeAt(name: string, value: unknown): number | undefined {
  if (value === undefined || value === null) return undefined
  const time = parseTime(value)
  return time ?? refuse(`${name} must be an ISO date, or seconds or milliseconds since 1970, not ${quote(value)}`)
}

export function parseTime(value: unknown): number | undefined {
  const given = typeof value === 'string' && /^\d+(\.\d+)?$/.test(value) ? Number(value) : value
  const isDate = typeof given === 'string' && /^\d{4}-\d\d-\d\d/.test(given)
  const time = isDate ? Date.parse(given) : typeof given === 'number' ? given * (given < MOST_SECONDS ? 1000 : 1) : NaN
  return time >= 0 && time < MOST_SECONDS * 1000 ? Math.round(time) : undefined
}
