import {
  refuse,
  SessionFormatUnsupportedError,
  type SessionLocation,
  SessionValidationError,
} from '../../events/errors.ts'
import { SESSION_FORMAT_VERSION, type SessionHeader, toStoredHeader } from '../../events/header.ts'
import { fieldsOf, isUint } from '../../events/json.ts'
import { LATEST_READABLE_VERSION } from '../../events/later-formats.ts'
import { parseLine } from '../../events/lines.ts'
import { SessionPersistenceCorruptionError } from '../../contract/errors.ts'
import { encodingOf } from './encodings.ts'
import { readAt } from './file-system.ts'
import { salvage } from './salvage.ts'

const FIRST_READ_BYTES = 1024
/** A header is far shorter, but a log that was compressed in one piece gives no text before its first whole block. */
const LAST_READ_BYTES = 256 * 1024

export const locationOf = (path: string): SessionLocation => ({ kind: 'jsonl', path })

export const unsupportedVersion = (version: number, path: string): SessionFormatUnsupportedError =>
  new SessionFormatUnsupportedError(
    `the log is in format ${version}, and this release reads formats 0 to ${LATEST_READABLE_VERSION}. Open it with the program that wrote it.`,
    locationOf(path),
  )

function parseHeader(line: string, path: string): SessionHeader {
  const fields = fieldsOf(parseLine(line))
  const { type, version } = fields
  const isLater = isUint(version) && version > SESSION_FORMAT_VERSION && version <= LATEST_READABLE_VERSION
  if (typeof version === 'number' && version !== SESSION_FORMAT_VERSION && !isLater)
    throw unsupportedVersion(version, path)
  if (type !== 'session') refuse('the first line is not a session header')
  if ('sandboxMode' in fields || 'approvalPolicy' in fields) {
    refuse('the header holds a sandbox or approval policy, which resuming would drop without a word')
  }
  if (!isLater) return toStoredHeader(fields as unknown as SessionHeader)
  const { origin, isSeeded, seedLength = isSeeded === true ? inheritedCount(path) : undefined } = fields
  const header = {
    ...fields,
    version: SESSION_FORMAT_VERSION,
    seedLength,
    origin: origin === 'side' ? undefined : origin,
  }
  return Object.freeze({ ...toStoredHeader(header as unknown as SessionHeader), version })
}

/** From version 2 on, a marker in the log says where the inherited events end, and the header does not. */
function inheritedCount(path: string): unknown {
  let count: unknown
  for (const part of salvage(path)) {
    if (!('text' in part) || !part.text.includes('"session/end-seed"')) continue
    const { type, seq, data } = fieldsOf(parseLine(part.text))
    if (type === 'session/end-seed' && fieldsOf(data).inherited === true) count = seq
  }
  return count
}

function firstLine(fd: number, path: string): string {
  for (let length = FIRST_READ_BYTES; ; length *= 16) {
    const bytes = readAt(fd, 0, length)
    const start = encodingOf(path).decodeStart(bytes).subarray(0, LAST_READ_BYTES)
    const [line = '', next] = start.toString().trimStart().split('\n', 2)
    if (next !== undefined || bytes.length < length) return line || refuse('the file has no complete header')
    if (length >= LAST_READ_BYTES) refuse('the first line is not a session header')
  }
}

/** The header of a log file, read from as few of its bytes as will do. */
export function readHeader(fd: number, path: string): SessionHeader {
  try {
    return parseHeader(firstLine(fd, path), path)
  } catch (error) {
    if (!(error instanceof SessionValidationError)) throw error
    throw new SessionPersistenceCorruptionError(locationOf(path), { line: 1, offset: 0 }, error)
  }
}
