import { quote } from '../events/errors.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import type { EventSurface, IndexSearch, SearchRange } from '../contract/search-index.ts'
import { queryError } from './errors.ts'
import type { EventRecord, SessionRecord } from './records.ts'

interface Range {
  readonly from?: number
  readonly to?: number
}

/** All filters must hold. Within one, any of `values` may match. Ranges include their ends. */
export type SessionFilter =
  | { readonly kind: 'id'; readonly values: readonly string[] }
  | { readonly kind: 'cwd' | 'parent'; readonly values: readonly (string | null)[] }
  | { readonly kind: 'availability'; readonly values: readonly ('live' | 'persisted')[] }
  | ({ readonly kind: 'created-at' } & Range)

export type SearchEventFilter =
  | { readonly kind: 'type'; readonly values: readonly string[] }
  | { readonly kind: 'surface'; readonly values: readonly EventSurface[] }
  | ({ readonly kind: 'seq' | 'time' } & Range)

export type EventFilter = SearchEventFilter | { readonly kind: 'text'; readonly text: string }

export const SURFACES = ['current', 'shadowed', 'log-only'] as const
export const AVAILABILITIES = ['live', 'persisted'] as const

function invalid(reason: string): never {
  throw queryError('INVALID_FILTER', reason)
}

const isString = (value: unknown): boolean => typeof value === 'string'
const isStringOrNull = (value: unknown): boolean => value === null || isString(value)
const isOneOf = (allowed: readonly unknown[]) => (value: unknown) => allowed.includes(value)

function filtersIn(given: unknown): Fields[] {
  return Array.isArray(given) ? given.map(fieldsOf) : invalid('filters must be an array')
}

function valuesOf<Value>({ kind, values }: Fields, isValid: (value: unknown) => boolean): Set<Value> {
  if (!Array.isArray(values)) invalid(`the ${kind} filter needs an array of values`)
  for (const value of values) if (!isValid(value)) invalid(`the ${kind} filter cannot take ${quote(value)}`)
  return new Set(values as Value[])
}

function rangeOf({ kind, from = -Number.MAX_VALUE, to = Number.MAX_VALUE }: Fields): SearchRange {
  if (!Number.isFinite(from) || !Number.isFinite(to)) invalid(`the ends of the ${kind} filter must be finite numbers`)
  const range = { from, to } as SearchRange
  return range.from <= range.to ? range : invalid(`the ${kind} filter ends before it begins`)
}

const within = (value: number, range: SearchRange | undefined): boolean =>
  !range || (value >= range.from && value <= range.to)

function sessionTest(filter: Fields): (record: SessionRecord) => boolean {
  const { kind } = filter
  if (kind === 'created-at') {
    const range = rangeOf(filter)
    return ({ header }) => within(header.createdAt, range)
  }
  if (kind === 'availability') {
    const values = valuesOf(filter, isOneOf(AVAILABILITIES))
    return ({ live, persisted }) => (live && values.has('live')) || (persisted && values.has('persisted'))
  }
  if (kind !== 'id' && kind !== 'cwd' && kind !== 'parent') invalid(`sessions have no filter of kind ${quote(kind)}`)
  const values = valuesOf(filter, kind === 'id' ? isString : isStringOrNull)
  return ({ header }) => values.has(header[kind === 'parent' ? 'parentSession' : kind] ?? null)
}

export function sessionMatcher(filters: readonly SessionFilter[]): (record: SessionRecord) => boolean {
  const tests = filtersIn(filters).map(sessionTest)
  return (record) => tests.every((test) => test(record))
}

export type EventScope = Pick<IndexSearch, 'types' | 'surfaces' | 'seq' | 'time'>

/** Event filters as one scope, and the literal texts that must be found. */
export function eventScope(filters: readonly EventFilter[]): { scope: EventScope; texts: RegExp[] } {
  const scope: { -readonly [Key in keyof EventScope]: EventScope[Key] } = {}
  const texts: RegExp[] = []
  const narrowed = <Value>(before: readonly Value[] | undefined, values: Set<Value>): Value[] =>
    before ? before.filter((value) => values.has(value)) : [...values]
  for (const filter of filtersIn(filters)) {
    const { kind, text } = filter
    if (kind === 'type') scope.types = narrowed(scope.types, valuesOf(filter, isString))
    else if (kind === 'surface') scope.surfaces = narrowed(scope.surfaces, valuesOf(filter, isOneOf(SURFACES)))
    else if (kind === 'seq' || kind === 'time') {
      const range = rangeOf(filter)
      const before = scope[kind] ?? range
      scope[kind] = { from: Math.max(before.from, range.from), to: Math.min(before.to, range.to) }
    } else if (kind !== 'text') invalid(`events have no filter of kind ${quote(kind)}`)
    else if (typeof text !== 'string' || text.trim() === '') invalid('the text filter needs some text')
    else
      texts.push(
        new RegExp(
          text
            .trim()
            .replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&')
            .replace(/\s+/g, '\\s+'),
          'iu',
        ),
      )
  }
  return { scope, texts }
}

export const isInScope = ({ types, surfaces, seq, time }: EventScope, event: EventRecord): boolean =>
  (types?.includes(event.type) ?? true) &&
  (surfaces?.includes(event.surface) ?? true) &&
  within(event.seq, seq) &&
  within(event.time, time)
