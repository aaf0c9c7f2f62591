// .blobs/<hash> has the bytes, and the empty file .blobs/holders/<owner>/<hash> is a reference to them.
import fs from 'node:fs'
import { join } from 'node:path'
import type { BlobStore } from '../../contract/blob-store.ts'
import { SessionStorageError } from '../../contract/errors.ts'
import { retry } from '../../store/retry.ts'
import { FileLock } from '../file-lock.ts'
import { makeFolders } from '../folders.ts'
import { explain } from '../system-errors.ts'
import { type FileSystem, isAbsent, renameWhenClosed, syncFolder, withFileAsync, writeAll } from './file-system.ts'
import { BLOB_FOLDER } from './paths.ts'

const LOCK_WAIT_MS = 30_000

const namesIn = (folder: string): string[] => (fs.existsSync(folder) ? fs.readdirSync(folder) : [])

export function blobFiles(root: string, disk: FileSystem): BlobStore {
  const folder = join(root, BLOB_FOLDER)
  const owners = join(folder, 'holders')
  const temporary = join(folder, 'tmp')

  function takeLock(): FileLock {
    const lock = FileLock.tryTake(join(folder, 'lock'))
    if (!lock) throw new SessionStorageError(`could not lock ${folder}`, new Error('it stays in use'))
    return lock
  }

  /** Without the lock, a release could delete bytes to which another session has just been given a reference. */
  async function exclusively(work: () => Promise<void>): Promise<void> {
    let lock: FileLock | undefined
    try {
      for (const changed of makeFolders(owners)) await syncFolder(disk, changed)
      lock = await retry(takeLock, {
        waitMs: LOCK_WAIT_MS,
        longestPauseMs: 5,
        isTransient: (error) => error instanceof SessionStorageError,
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

  const referencesOf = (owner: string): string[] => namesIn(join(owners, owner))

  async function addReferences(owner: string, hashes: readonly string[]): Promise<void> {
    makeFolders(join(owners, owner))
    for (const hash of hashes) await withFileAsync(join(owners, owner, hash), 'a', async () => {})
    await Promise.all([join(owners, owner), owners].map((each) => syncFolder(disk, each)))
  }

  return {
    get,
    referencesOf: async (owner) => referencesOf(owner),
    async ownersWith(prefix, hash) {
      const all = namesIn(owners).filter((owner) => owner.startsWith(prefix))
      return hash === undefined ? all : all.filter((owner) => fs.existsSync(join(owners, owner, hash))).slice(0, 1)
    },
    put: (owner, hash, bytes) =>
      exclusively(async () => {
        await addReferences(owner, [hash])
        if (!(await get(hash))?.equals(bytes)) {
          await withFileAsync(temporary, 'ax', (fd) => writeAll(disk, fd, bytes).then(() => disk.sync(fd)))
          await renameWhenClosed(disk, temporary, join(folder, hash))
        }
        await syncFolder(disk, folder)
      }),
    async addReferences(owner, hashes) {
      const stored = (): string[] => hashes.filter((hash) => fs.existsSync(join(folder, hash)))
      if (stored().length > 0) await exclusively(() => addReferences(owner, stored()))
    },
    async moveReferences(from, to, kept) {
      if (!fs.existsSync(join(owners, from))) return
      await exclusively(async () => {
        const moved = referencesOf(from).filter((hash) => !kept.includes(hash))
        if (moved.length === 0) return
        // Renaming the folder needs no free space, so it is used whenever it does the job.
        if (kept.length === 0 && !fs.existsSync(join(owners, to)))
          await renameWhenClosed(disk, join(owners, from), join(owners, to))
        else {
          await addReferences(to, moved)
          for (const hash of moved) fs.rmSync(join(owners, from, hash))
        }
        await syncFolder(disk, owners)
      })
    },
    async release(released) {
      if (!released.some((owner) => fs.existsSync(join(owners, owner)))) return
      await exclusively(async () => {
        const leaving = new Set(released)
        const needed = new Set(namesIn(owners).flatMap((owner) => (leaving.has(owner) ? [] : referencesOf(owner))))
        for (const hash of released.flatMap(referencesOf))
          if (!needed.has(hash)) fs.rmSync(join(folder, hash), { force: true })
        await syncFolder(disk, folder)
        for (const owner of released) fs.rmSync(join(owners, owner), { recursive: true, force: true })
      })
    },
  }
}
