// .blobs/<hash> has the bytes, and the empty file .blobs/holders/<holder>/<hash> says that a session needs them.
import fs from 'node:fs'
import { join } from 'node:path'
import type { BlobShelf } from '../../store/backend.ts'
import { SessionStorageError } from '../../store/errors.ts'
import { retry } from '../../store/retry.ts'
import { FileLock } from '../file-lock.ts'
import { makeFolders } from '../folders.ts'
import { explain } from '../system-errors.ts'
import { type FileSystem, isAbsent, syncFolder, withFileAsync, writeAll } from './file-system.ts'
import { BLOB_FOLDER } from './paths.ts'

const LOCK_WAIT_MS = 30_000

const namesIn = (folder: string): string[] => (fs.existsSync(folder) ? fs.readdirSync(folder) : [])

export function blobFiles(root: string, disk: FileSystem): BlobShelf {
  const folder = join(root, BLOB_FOLDER)
  const holders = join(folder, 'holders')
  const temporary = join(folder, 'tmp')

  function takeLock(): FileLock {
    const lock = FileLock.tryTake(join(folder, 'lock'))
    if (!lock) throw new SessionStorageError(`could not lock ${folder}`, new Error('it stays in use'))
    return lock
  }

  /** Or a release could delete bytes that another session has just been promised. */
  async function exclusively(work: () => Promise<void>): Promise<void> {
    let lock: FileLock | undefined
    try {
      for (const changed of makeFolders(holders)) await syncFolder(disk, changed)
      lock = await retry(takeLock, {
        waitMs: LOCK_WAIT_MS,
        longestPauseMs: 5,
        mayPass: (error) => error instanceof SessionStorageError,
      })
      fs.rmSync(temporary, { force: true })
      await work()
    } catch (error) {
      throw explain(error, `could not write ${folder}`)
    } finally {
      lock?.release()
    }
  }

  const get = (hash: string): Promise<Buffer | undefined> =>
    fs.promises
      .readFile(join(folder, hash))
      .catch((error: unknown) =>
        isAbsent(error) ? undefined : Promise.reject(explain(error, `could not read ${folder}`)),
      )

  return {
    get,
    heldBy: async (holder) => namesIn(join(holders, holder)),
    put: (holder, hash, bytes) =>
      exclusively(async () => {
        makeFolders(join(holders, holder))
        await withFileAsync(join(holders, holder, hash), 'a', async () => {})
        if (!(await get(hash))?.equals(bytes)) {
          await withFileAsync(temporary, 'ax', (fd) => writeAll(disk, fd, bytes).then(() => disk.sync(fd)))
          await disk.rename(temporary, join(folder, hash))
        }
        await Promise.all([join(holders, holder), holders, folder].map((each) => syncFolder(disk, each)))
      }),
    async release(holder) {
      if (!fs.existsSync(join(holders, holder))) return
      await exclusively(async () => {
        const others = namesIn(holders).filter((name) => name !== holder)
        const needed = new Set(others.flatMap((name) => namesIn(join(holders, name))))
        for (const hash of namesIn(join(holders, holder)))
          if (!needed.has(hash)) fs.rmSync(join(folder, hash), { force: true })
        fs.rmSync(join(holders, holder), { recursive: true, force: true })
        await syncFolder(disk, folder)
      })
    },
  }
}
