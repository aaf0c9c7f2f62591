// The files under .turnlog/ are never synced, and may be cut short, mixed up or deleted at any time.
// Whatever is read from one is checked first.
import fs from 'node:fs'
import { dirname } from 'node:path'
import { crc32 } from 'node:zlib'
import type { LogVersion } from '../../contract/log.ts'
import { FILE_MODE, FOLDER_MODE } from '../folders.ts'
import { readAt, revisionOf, statIfPresent, withFile, writeAt } from './file-system.ts'

const PREFIX_BYTES = 8

/** A checksummed record: JSON behind its length and checksum, padded with spaces to `leastLength`. */
export function checksummed(value: unknown, leastLength = 0): Buffer {
  const bytes = Buffer.from(' '.repeat(PREFIX_BYTES) + JSON.stringify(value))
  const record = bytes.length < leastLength ? Buffer.alloc(leastLength, ' ').fill(bytes, 0, bytes.length) : bytes
  record.writeUInt32LE(record.length, 0)
  record.writeUInt32LE(crc32(record.subarray(PREFIX_BYTES)), 4)
  return record
}

/** The JSON of each record at the start of some bytes, up to the first that is not whole. */
function* recordsIn(bytes: Buffer): Generator<{ json: Buffer; start: number; end: number }> {
  for (let start = 0; start + PREFIX_BYTES < bytes.length;) {
    const end = start + bytes.readUInt32LE(start)
    const json = bytes.subarray(start + PREFIX_BYTES, end)
    if (json.length === 0 || crc32(json) !== bytes.readUInt32LE(start + 4)) return
    yield { json, start, end }
    start = end
  }
}

export function readChecksummed(path: string, most = Infinity): { values: unknown[]; isWhole: boolean } {
  const values: unknown[] = []
  try {
    const bytes = fs.readFileSync(path)
    let length = 0
    for (const { json, end } of recordsIn(bytes)) {
      length = end
      if (values.push(JSON.parse(json.toString())) === most) break
    }
    return { values, isWhole: length === bytes.length }
  } catch {
    return { values, isWhole: false }
  }
}

/** Overwrites each record for which `shorten` gives a value, and cuts off any damaged end. The file never grows. */
export function rewriteChecksummed(path: string, shorten: (json: Buffer) => unknown): void {
  if (!fs.existsSync(path)) return
  const fd = fs.openSync(path, 'r+')
  try {
    const bytes = fs.readFileSync(fd)
    let length = 0
    for (const { json, start, end } of recordsIn(bytes)) {
      const value = shorten(json)
      if (value !== undefined) fs.writeSync(fd, checksummed(value, end - start), 0, end - start, start)
      length = end
    }
    if (length < bytes.length) fs.ftruncateSync(fd, length)
  } finally {
    fs.closeSync(fd)
  }
}

/** Makes the folders between `root` and a file, but never brings back a deleted root. */
export function makeFoldersFor(root: string, path: string): void {
  const folder = dirname(path)
  if (folder.length <= root.length || fs.existsSync(folder)) return
  makeFoldersFor(root, folder)
  fs.mkdirSync(folder, { mode: FOLDER_MODE, recursive: fs.existsSync(root) })
}

const WRITE = fs.constants.O_WRONLY | fs.constants.O_CREAT

export function openDerived(root: string, path: string, flags: number): number {
  makeFoldersFor(root, path)
  return fs.openSync(path, flags | WRITE, FILE_MODE)
}

/**
 * Whether the log is as it was when something was derived from it. Ask after opening the derived file and before
 * writing to it: a removal that comes later then deletes that file, and one that came earlier is noticed here.
 */
export function isAtRevision({ location, revision }: Pick<LogVersion, 'location' | 'revision'>): boolean {
  const stats = statIfPresent(location.path)
  return stats !== undefined && revisionOf(stats) === revision
}

/** For a small value. It writes over the old one, which ext4 does without the flush that truncating would cause. */
export function writeChecksummed(root: string, path: string, value: unknown, log: LogVersion): void {
  if (!fs.existsSync(path)) {
    if (!isAtRevision(log)) return
    makeFoldersFor(root, path)
  }
  const fd = fs.openSync(path, WRITE, FILE_MODE)
  try {
    if (isAtRevision(log)) fs.writeFileSync(fd, checksummed(value))
  } finally {
    fs.closeSync(fd)
  }
}

/** The part of a growing file that a snapshot relies on. */
export interface Extent {
  readonly length: number
  readonly checksum: number
}

export const EMPTY_EXTENT: Extent = { length: 0, checksum: 0 }

export function readExtent(path: string, { length, checksum }: Extent): Buffer | undefined {
  if (length === 0) return Buffer.alloc(0)
  try {
    const bytes = withFile(path, (fd) => readAt(fd, 0, length, Buffer.allocUnsafeSlow(length)))
    return bytes.length === length && crc32(bytes) === checksum ? bytes : undefined
  } catch {
    return undefined
  }
}

/** Writes the pieces after an extent, and returns the longer extent. Throws if the file no longer reaches that far. */
export async function extend(
  root: string,
  path: string,
  from: Extent,
  pieces: Iterable<Buffer>,
  isStillWanted = (): boolean => true,
): Promise<Extent> {
  let { length, checksum } = from
  let fd: number | undefined
  let oldSize = 0
  try {
    for (const bytes of pieces) {
      if (fd === undefined) {
        fd = openDerived(root, path, 0)
        if (!isStillWanted()) throw new Error(`${path} is no longer wanted`)
        oldSize = fs.fstatSync(fd).size
        if (oldSize < length) throw new Error(`${path} was cut short`)
      }
      if ((await writeAt(fd, bytes, length)) < bytes.length) throw new Error(`${path} could not be written in full`)
      length += bytes.length
      checksum = crc32(bytes, checksum)
    }
    if (fd !== undefined && oldSize > length) fs.ftruncateSync(fd, length)
    return { length, checksum }
  } finally {
    if (fd !== undefined) fs.closeSync(fd)
  }
}
