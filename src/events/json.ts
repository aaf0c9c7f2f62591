export type JsonValue = null | boolean | number | string | readonly JsonValue[] | JsonObject
export type JsonObject = { readonly [key: string]: JsonValue | undefined }

/** An object whose fields are not checked yet. */
export type Fields = Record<string, unknown>

export const isObject = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

const NO_FIELDS: Fields = Object.freeze({})

/** Loading does not check most payloads, so readers look at them through this and survive any shape. */
export const fieldsOf = (value: unknown): Fields => (isObject(value) ? value : NO_FIELDS)

export const itemsOf = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : [])

export const isInt = Number.isSafeInteger as (value: unknown) => value is number
export const isUint = (value: unknown): value is number => isInt(value) && value >= 0
export const isName = (value: unknown): value is string => typeof value === 'string' && value !== ''

/** Whether a database's text column can hold it: it has no NUL, and no half of a surrogate pair. */
export const isPlainText = (text: string): boolean => !text.includes('\0') && text.isWellFormed()

/** Whether the value is an object with all the required keys, and no others but the optional ones. */
export function hasExactly(
  value: unknown,
  required: readonly string[],
  optional: readonly string[] = [],
): value is Fields {
  if (!isObject(value)) return false
  let found = 0
  for (const key in value) {
    if (required.includes(key)) found++
    else if (!optional.includes(key)) return false
  }
  return found === required.length
}

const DEEPEST_RECURSION = 256

/** Recursion is several times quicker than a list of work. What lies too deep for it is left in `deeper`. */
function freezeDown(value: Fields, depth: number, deeper: Fields[]): void {
  if (depth > DEEPEST_RECURSION) return void deeper.push(value)
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const item: unknown = value[index]
      if (typeof item === 'object' && item !== null) freezeDown(item as Fields, depth + 1, deeper)
    }
  } else {
    for (const key in value) {
      const field = value[key]
      if (typeof field === 'object' && field !== null) freezeDown(field as Fields, depth + 1, deeper)
    }
  }
  Object.freeze(value)
}

/** Freezes parsed JSON in place. A frozen root is taken to be frozen all the way down. */
export function deepFreeze<T>(root: T): T {
  if (Object.isFrozen(root)) return root
  const pending = [root as Fields]
  while (pending.length > 0) freezeDown(pending.pop()!, 0, pending)
  return root
}

/** Visits each object and array in a value, with its depth from 1. It does not recurse, so any depth is safe. */
export function walkJson(root: unknown, visit: (container: Fields, depth: number) => void): void {
  let level = typeof root === 'object' && root !== null ? [root as Fields] : []
  for (let depth = 1; level.length > 0; depth++) {
    const next: Fields[] = []
    for (const container of level) {
      visit(container, depth)
      for (const child of Array.isArray(container) ? container : Object.values(container))
        if (typeof child === 'object' && child !== null) next.push(child as Fields)
    }
    level = next
  }
}

/** A value as it would go over the wire, so that a `Date` or an `undefined` inside it is no fault. */
export const asJson = <T>(value: T): T => JSON.parse(JSON.stringify(value) ?? 'null') as T

/** `undefined` if the text is not JSON. */
export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
