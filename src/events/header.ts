import { posix, win32 } from 'node:path'
import { quote, refuse, SessionFormatUnsupportedError, type SessionLocation } from './errors.ts'
import { type Fields, isName, isObject, isPlainText, isUint } from './json.ts'

export const SESSION_FORMAT_VERSION = 0

/** What the creator of a session may say about it. */
export interface SessionMeta {
  readonly cwd?: string
  readonly parentSession?: string
  readonly createdAt?: number
  /** How many events were inherited from the parent. */
  readonly seedLength?: number
  readonly origin?: 'subagent'
  readonly delegationDepth?: number
  readonly agentPreset?: string
  /** Whose session it is. It never changes, and forks inherit it. */
  readonly tenant?: string
}

export interface SessionHeader extends SessionMeta {
  readonly version: number
  readonly id: string
  readonly createdAt: number
}

const isString = (value: unknown): boolean => typeof value === 'string'

export const TENANT_ID = 'a non-empty string of at most 256 characters, with no NUL or lone surrogate'

export const isTenantId = (value: unknown): value is string =>
  isName(value) && value.length <= 256 && isPlainText(value)

/** In stored order. */
const HEADER_FIELDS: readonly [key: keyof SessionHeader, isValid: (value: unknown) => boolean, expected: string][] = [
  ['version', (value) => value === SESSION_FORMAT_VERSION, '0'],
  ['id', isName, 'a non-empty string'],
  ['createdAt', isUint, 'a time in whole milliseconds'],
  ['cwd', isName, 'a non-empty string'],
  ['parentSession', isString, 'a string'],
  ['seedLength', isUint, 'a whole number'],
  ['origin', (value) => value === 'subagent', '"subagent"'],
  ['delegationDepth', isUint, 'a whole number'],
  ['agentPreset', isString, 'a string'],
  ['tenant', isTenantId, TENANT_ID],
]

const META_KEYS = HEADER_FIELDS.map(([key]) => key).filter((key) => key !== 'version' && key !== 'id')

/** A checked, frozen copy with the known keys only. */
export function snapshotHeader(header: unknown): SessionHeader {
  if (!isObject(header)) refuse('the header must be an object')
  const copy: Fields = {}
  for (const [key, isValid, expected] of HEADER_FIELDS) {
    const value = header[key]
    if (value === undefined && key !== 'version' && key !== 'id' && key !== 'createdAt') continue
    if (!isValid(value)) refuse(`the header's ${key} must be ${expected}, not ${quote(value)}`)
    copy[key] = value === 0 ? 0 : value
  }
  return Object.freeze(copy) as unknown as SessionHeader
}

export function checkId(id: unknown): void {
  if (typeof id !== 'string') refuse(`a session's id must be a string, not ${quote(id)}`)
}

/** The header of a new session. Its `cwd` may be from any operating system, but dsh cannot load a relative one. */
export function createHeader(id: string, meta: SessionMeta & Partial<SessionHeader> = {}): SessionHeader {
  const unknown = Object.keys(meta).find((key) => !HEADER_FIELDS.some(([known]) => known === key))
  if (unknown !== undefined) refuse(`there is no meta key ${quote(unknown)}; the keys are ${META_KEYS.join(', ')}`)
  if (meta.id !== undefined && meta.id !== id) refuse(`the header's id ${quote(meta.id)} is not ${quote(id)}`)
  const { version = SESSION_FORMAT_VERSION, createdAt = Date.now() } = meta
  const header = snapshotHeader({ ...meta, version, id, createdAt })
  const { cwd } = header
  if (cwd !== undefined && !posix.isAbsolute(cwd) && !win32.isAbsolute(cwd)) {
    refuse(`cwd must be an absolute path, not ${quote(cwd)}`)
  }
  return header
}

/** The header as it reads back from any store, where the depth is always present. */
export const toStoredHeader = (header: SessionHeader): SessionHeader =>
  snapshotHeader({ ...header, delegationDepth: header.delegationDepth ?? 0 })

export const headerLine = (header: SessionHeader): string =>
  `${JSON.stringify({ type: 'session', ...toStoredHeader(header) })}\n`

/** dsh's later formats are only read. */
export function checkWritableVersion({ version }: SessionHeader, location: SessionLocation): void {
  if (version === SESSION_FORMAT_VERSION) return
  throw new SessionFormatUnsupportedError(
    `format ${version} can be read but not continued; "turnlog import" makes a session that can`,
    location,
  )
}
