// A cursor lists what has been returned so far. Ranks shift as sessions are written, so an offset or a last score
// would repeat some results and miss others.
import { createHash } from 'node:crypto'
import { queryError } from './errors.ts'

const KEY_CHARACTERS = 8

export const keyOf = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('base64url').slice(0, KEY_CHARACTERS)

export class Cursor {
  readonly seen: Set<string>
  readonly #prefix: string

  /** `subject` is what must not have been replaced since the first page. */
  constructor(text: unknown, request: unknown, subject: unknown = null) {
    this.#prefix = keyOf(request) + keyOf(subject)
    if (text === undefined || text === null) {
      this.seen = new Set()
      return
    }
    const [checksum, ...keys] = typeof text === 'string' ? (text.match(/[^]{1,8}/g) ?? []) : []
    if (checksum !== keyOf(keys.join('')) || keys[0] !== keyOf(request)) {
      throw queryError('INVALID_CURSOR', 'the cursor is malformed, or is from another request')
    }
    if (keys[1] !== keyOf(subject))
      throw queryError('STALE_CURSOR', 'the session has been replaced since the first page; search again')
    this.seen = new Set(keys.slice(2))
  }

  after(keys: readonly string[]): string {
    const body = this.#prefix + [...this.seen, ...keys].join('')
    return keyOf(body) + body
  }
}
