// What the folder store assumes of the disk:
// 1. Bytes that were written before a sync that succeeded survive a power cut.
// 2. After a sync that failed, nothing is known of the bytes since the last good one, whatever later syncs say.
// 3. An append that was cut short leaves a prefix of its bytes, perhaps followed by zeros. It harms no earlier byte.
// 4. `link` and `rename` are atomic, and durable once the folder is synced.
// 5. A lock on an open file ends with its process.
// 6. Any change to a file or folder moves its change time.
//
// What Windows does not allow, and so is done on no system unless the code says so:
// 1. Truncating a file that was opened for appending, or syncing one that was opened for reading.
// 2. Syncing a folder. NTFS journals a folder's entries itself.
// 3. Renaming over a file that is open, or renaming a folder that holds one.
import fs from 'node:fs'
import { promisify } from 'node:util'
import { codeOf } from '../../events/errors.ts'
import { retry } from '../../store/retry.ts'
import { FILE_MODE } from '../folders.ts'
import { isWindows } from '../platform.ts'

/** Every call that can change a log. Tests replace these to make any one of them fail. */
export interface FileSystem {
  /** Appends, and gives the number of bytes written, which may be short. */
  write(fd: number, bytes: Buffer): number | Promise<number>
  /** Of a file or a folder. */
  sync(fd: number): Promise<void>
  truncate(fd: number, size: number): Promise<void>
  link(existing: string, created: string): Promise<void>
  rename(from: string, to: string): Promise<void>
}

/** A write this small only copies to the page cache, which is quicker than handing it to another thread. */
const INLINE_WRITE_BYTES = 64 * 1024
const write = promisify(fs.write)

/** Gives the number of bytes written. With no position, it writes at the descriptor's own. */
export const writeAt = (fd: number, bytes: Buffer, position: number | null): number | Promise<number> =>
  bytes.length <= INLINE_WRITE_BYTES
    ? fs.writeSync(fd, bytes, 0, bytes.length, position)
    : write(fd, bytes, 0, bytes.length, position).then((done) => done.bytesWritten)

export const nodeFileSystem: FileSystem = {
  write: (fd, bytes) => writeAt(fd, bytes, null),
  sync: promisify(fs.fdatasync),
  truncate: promisify(fs.ftruncate),
  link: promisify(fs.link),
  rename: promisify(fs.rename),
}

export async function writeAll(disk: FileSystem, fd: number, bytes: Buffer): Promise<void> {
  for (let offset = 0; offset < bytes.length;) {
    const written = await disk.write(fd, offset === 0 ? bytes : bytes.subarray(offset))
    if (written === 0) throw Object.assign(new Error('the disk took no bytes'), { code: 'EIO' })
    offset += written
  }
}

export function withFile<T>(path: string, use: (fd: number) => T): T {
  const fd = fs.openSync(path, 'r')
  try {
    return use(fd)
  } finally {
    fs.closeSync(fd)
  }
}

export async function withFileAsync<T>(
  path: string,
  flags: string | number,
  use: (fd: number) => Promise<T>,
): Promise<T> {
  const fd = fs.openSync(path, flags, FILE_MODE)
  try {
    return await use(fd)
  } finally {
    fs.closeSync(fd)
  }
}

export async function syncFolder(disk: FileSystem, path: string): Promise<void> {
  if (isWindows()) return
  try {
    await withFileAsync(path, 'r', (fd) => disk.sync(fd))
  } catch (error) {
    // Some network and FUSE file systems cannot sync a folder at all.
    if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error
  }
}

const OPEN_FILE_WAIT_MS = 5000
const isInUse = (error: unknown): boolean => isWindows() && /^(EPERM|EACCES|EBUSY)$/.test(String(codeOf(error)))

/** On Windows, this waits for a reader or a virus scanner that has the file open. */
export const renameWhenClosed = (disk: FileSystem, from: string, to: string): Promise<void> =>
  retry(() => disk.rename(from, to), { waitMs: OPEN_FILE_WAIT_MS, longestPauseMs: 50, isTransient: isInUse })

/** Up to `length` bytes; fewer if the file ends first. */
export function readAt(fd: number, offset: number, length: number, into: Buffer = Buffer.allocUnsafe(length)): Buffer {
  let filled = 0
  while (filled < length) {
    const read = fs.readSync(fd, into, filled, Math.min(length - filled, 1 << 30), offset + filled)
    if (read === 0) break
    filled += read
  }
  return into.subarray(0, filled)
}

export const isAbsent = (error: unknown): boolean => codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR'

export function statIfPresent(path: string): fs.Stats | undefined {
  try {
    return fs.statSync(path, { throwIfNoEntry: false })
  } catch (error) {
    if (isAbsent(error)) return undefined
    throw error
  }
}

export const revisionOf = ({ dev, ino, size, ctimeMs }: fs.Stats): string => `${dev}:${ino}:${size}:${ctimeMs}`
