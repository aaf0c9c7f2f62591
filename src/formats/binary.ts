// A framework may carry files as base64 text, in many places. These move it to the store and back, unchanged.
import { fieldsOf, isObject } from '../events/json.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import type { BlobRef } from '../store/blobs.ts'

const DATA_KEYS = new Set(['image', 'file', 'audio', 'data', 'result', 'output'])
/** Shorter text with no `data:` before it is more likely an id. */
const SHORTEST_BARE = 1024

async function mapValues(value: unknown, map: (item: unknown, key: string) => Promise<unknown>): Promise<unknown> {
  if (Array.isArray(value)) return Promise.all(value.map((item) => map(item, '')))
  if (!isObject(value)) return value
  return Object.fromEntries(
    await Promise.all(Object.entries(value).map(async ([key, item]) => [key, await map(item, key)])),
  )
}

export async function storeBinary(
  value: unknown,
  put: (bytes: Buffer) => Promise<BlobRef>,
  key = '',
): Promise<unknown> {
  if (typeof value !== 'string') return mapValues(value, (item, inner) => storeBinary(item, put, inner))
  const prefix = /^data:[^,]{0,200};base64,/.exec(value)?.[0] ?? ''
  if (!DATA_KEYS.has(key) || (!prefix && value.length < SHORTEST_BARE)) return value
  const bytes = Buffer.from(value.slice(prefix.length), 'base64')
  return prefix + bytes.toString('base64') === value ? { $base64: await put(bytes), prefix } : value
}

/** `undefined` if the store no longer has one of its files. */
export async function loadBinary<T>(value: T, blobs: Pick<SessionFiles, 'get'>): Promise<T | undefined> {
  if (!JSON.stringify(value).includes('{"$base64":')) return value
  let isWhole = true
  const load = async (item: unknown): Promise<unknown> => {
    const { $base64: ref, prefix } = fieldsOf(item)
    if (!ref) return mapValues(item, load)
    const bytes = await blobs.get(ref as BlobRef)
    isWhole &&= bytes !== undefined
    return `${String(prefix)}${bytes?.toString('base64')}`
  }
  const loaded = await load(value)
  return isWhole ? (loaded as T) : undefined
}
