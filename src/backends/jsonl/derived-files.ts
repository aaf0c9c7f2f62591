// The files under .turnlog/ are never synced, and may be cut short, mixed up or deleted at any time.
// Whatever is read from one is checked first.
import fs from 'node:fs'
import { dirname } from 'node:path'
import { crc32 } from 'node:zlib'
import { FILE_MODE, FOLDER_MODE } from '../folders.ts'
import { readAt, withFile } from './file-system.ts'

const SEAL_BYTES = 8

/** JSON behind its length and checksum. */
export function seal(value: unknown): Buffer {
  const record = Buffer.from(' '.repeat(SEAL_BYTES) + JSON.stringify(value))
  record.writeUInt32LE(record.length, 0)
  record.writeUInt32LE(crc32(record.subarray(SEAL_BYTES)), 4)
  return record
}

/** The sealed values at the start of a file, up to the first that is not whole. */
export function readSealed(path: string, most = Infinity): { values: unknown[]; isWhole: boolean } {
  const values: unknown[] = []
  try {
    let bytes = fs.readFileSync(path)
    while (bytes.length > SEAL_BYTES && values.length < most) {
      const json = bytes.subarray(SEAL_BYTES, bytes.readUInt32LE(0))
      if (json.length === 0 || crc32(json) !== bytes.readUInt32LE(4)) break
      values.push(JSON.parse(json.toString()))
      bytes = bytes.subarray(SEAL_BYTES + json.length)
    }
    return { values, isWhole: bytes.length === 0 }
  } catch {
    return { values, isWhole: false }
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

export function openDerived(root: string, path: string, flags: number): Promise<fs.promises.FileHandle> {
  makeFoldersFor(root, path)
  return fs.promises.open(path, flags | WRITE, FILE_MODE)
}

/** For a small value. It writes over the old one, which ext4 does without the flush that truncating would cause. */
export function writeSealed(root: string, path: string, value: unknown): void {
  makeFoldersFor(root, path)
  fs.writeFileSync(path, seal(value), { flag: WRITE as never, mode: FILE_MODE })
}

/** The part of a growing file that a checkpoint relies on. */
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
export async function extend(root: string, path: string, from: Extent, pieces: Iterable<Buffer>): Promise<Extent> {
  let { length, checksum } = from
  let file: fs.promises.FileHandle | undefined
  let oldSize = 0
  try {
    for (const bytes of pieces) {
      if (!file) {
        file = await openDerived(root, path, 0)
        oldSize = fs.fstatSync(file.fd).size
        if (oldSize < length) throw new Error(`${path} was cut short`)
      }
      const { bytesWritten } = await file.write(bytes, 0, bytes.length, length)
      if (bytesWritten < bytes.length) throw new Error(`${path} could not be written in full`)
      length += bytes.length
      checksum = crc32(bytes, checksum)
    }
    if (oldSize > length) await file?.truncate(length)
    return { length, checksum }
  } finally {
    await file?.close()
  }
}
