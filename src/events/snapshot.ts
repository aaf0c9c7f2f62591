import { refuse, SessionValidationError } from './errors.ts'
import type { Fields, JsonValue } from './json.ts'

export const MAX_EVENT_DEPTH = 1000
export const MAX_EVENT_BYTES = 64 * 1024 * 1024

/** With its comma or colon. A bound on the size lets nearly every value go without being measured exactly. */
const LONGEST_SCALAR_BYTES = 26
const LONG_TEXT = 64 * 1024
// oxlint-disable-next-line no-control-regex
const LONG_ESCAPES = /[\0-\x07\x0b\x0e-\x1f]/
/** A cycle makes the walk go down for ever, so it is enough to look for one at this depth and its doublings. */
const FIRST_CYCLE_CHECK = 64

interface Level {
  readonly source: Fields
  /** Absent for an array. */
  readonly keys: string[] | undefined
  readonly length: number
  readonly copy: Fields
  next: number
}

interface CopyRules {
  /** What the value is called in a refusal. */
  readonly name: string
  /** Freeze the copy and hold it to the limits of an event. */
  readonly forEvent: boolean
}

/** Plain objects of another realm, such as a test runner's sandbox, count too. */
export function isPlainObject(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null
}

function pathOf(name: string, levels: readonly Level[]): string {
  const steps = levels.slice(0, 24).map(({ keys, next }) => {
    const key = keys?.[next - 1]
    if (key === undefined) return `[${next - 1}]`
    return /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`
  })
  return name + steps.join('') + (levels.length > 24 ? '…' : '')
}

function describe(value: unknown): string {
  if (typeof value === 'number' || value === undefined) return String(value)
  if (typeof value !== 'object') return `a ${typeof value}`
  return `an instance of ${(value as object).constructor?.name || 'a class'}`
}

function refuseCycle(name: string, levels: readonly Level[]): void {
  const seen = new Set<object>()
  for (const [depth, { source }] of levels.entries()) {
    if (seen.has(source)) refuse(`${pathOf(name, levels.slice(0, depth))} is a cycle, which JSON cannot hold`)
    seen.add(source)
  }
}

/** At most six bytes for each character, and two for each byte of UTF-8 if no character needs a long escape. */
const mostBytesOf = (text: string): number =>
  text.length < LONG_TEXT || LONG_ESCAPES.test(text) ? text.length * 6 : Buffer.byteLength(text) * 2

const refuseSize = (name: string): never => refuse(`${name} is larger than the limit of 64 MiB for one event`)

/** Checks and copies in one walk, so a getter cannot show one value to the check and another to the copy. */
function copyJson(root: unknown, { name, forEvent }: CopyRules): JsonValue {
  const levels: Level[] = []
  let nextCycleCheck = FIRST_CYCLE_CHECK
  let leastBytes = 0
  let mostBytes = 0

  const enter = (value: unknown): unknown => {
    leastBytes += typeof value === 'string' ? value.length + 2 : 1
    if (forEvent && leastBytes > MAX_EVENT_BYTES) refuseSize(name)
    if (forEvent) mostBytes += LONGEST_SCALAR_BYTES + (typeof value === 'string' ? mostBytesOf(value) : 0)
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value
    if (typeof value === 'number' && Number.isFinite(value)) return value === 0 ? 0 : value
    const isArray = Array.isArray(value)
    if (typeof value !== 'object' || !(isArray || isPlainObject(value))) {
      refuse(`${pathOf(name, levels)} is ${describe(value)}, which JSON cannot hold`)
    }
    const keys = isArray ? undefined : Object.keys(value)
    const copy = (isArray ? [] : {}) as Fields
    levels.push({ source: value as Fields, keys, length: (keys ?? (value as unknown[])).length, copy, next: 0 })
    if (levels.length === nextCycleCheck) {
      refuseCycle(name, levels)
      nextCycleCheck *= 2
    }
    if (forEvent && levels.length > MAX_EVENT_DEPTH) {
      refuseCycle(name, levels)
      refuse(`${pathOf(name, levels)} is nested deeper than the limit of 1,000 levels`)
    }
    return copy
  }

  const result = enter(root) as JsonValue
  while (levels.length > 0) {
    const level = levels[levels.length - 1]!
    const { source, keys, copy } = level
    if (level.next === level.length) {
      if (forEvent) Object.freeze(copy)
      levels.pop()
    } else if (keys === undefined) {
      ;(copy as unknown as unknown[]).push(enter((source as unknown as unknown[])[level.next++]))
    } else {
      const key = keys[level.next++]!
      const value = source[key]
      if (value === undefined) continue
      leastBytes += key.length
      mostBytes += LONGEST_SCALAR_BYTES + key.length * 6
      if (key !== '__proto__') copy[key] = enter(value)
      else
        Object.defineProperty(copy, key, { value: enter(value), enumerable: true, writable: true, configurable: true })
    }
  }
  if (forEvent && mostBytes > MAX_EVENT_BYTES) {
    if (Buffer.byteLength(JSON.stringify(result)) > MAX_EVENT_BYTES) refuseSize(name)
  }
  return result
}

/** A frozen copy within the limits of an event. A refusal gives the path to the value, starting from `name`. */
export const snapshotPayload = (value: unknown, name = 'data'): JsonValue => copyJson(value, { name, forEvent: true })

/** A copy of any depth, without `undefined` properties and with `-0` as `0`; `undefined` if JSON cannot hold it. */
export function snapshotJsonValue<T>(value: T): T | undefined {
  try {
    return copyJson(value, { name: 'value', forEvent: false }) as T
  } catch (error) {
    if (error instanceof SessionValidationError) return undefined
    throw error
  }
}

export const isJsonValue = (value: unknown): value is JsonValue => snapshotJsonValue(value) !== undefined
