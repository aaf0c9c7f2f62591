import fs from 'node:fs'
import { dirname, join } from 'node:path'
import { SessionExistsError, SessionOwnershipLostError } from '../../contract/errors.ts'
import type { LockedFile } from '../../contract/files.ts'
import type { BatchInfo, FirstBatch, LogLock, Replacement } from '../../contract/lock.ts'
import type { StoredLog } from '../../contract/log.ts'
import { codeOf, quote } from '../../events/errors.ts'
import { checkWritableVersion, type SessionHeader } from '../../events/header.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import type { TornTail } from '../../session/session.ts'
import { retry } from '../../store/retry.ts'
import { makeFolders } from '../folders.ts'
import { explaining } from '../system-errors.ts'
import { removeIfAbandoned } from './abandoned-folder.ts'
import { removeDerived } from './cache-files.ts'
import type { FolderCatalog } from './catalog.ts'
import { createLog } from './create-log.ts'
import { type FileSystem, isAbsent, renameWhenClosed, statIfPresent, syncFolder } from './file-system.ts'
import { FolderLock } from './folder-lock.ts'
import { locationOf } from './header-line.ts'
import { OwnedLogFile } from './owned-log-file.ts'
import { LOCK_FILE, properFolder } from './paths.ts'
import { removeTemporaryFiles, replaceLog } from './replace-log.ts'
import { type InspectedFolder, inspectFolder, logIn } from './session-folder.ts'
import { SnapshotFiles } from './snapshot-files.ts'
import type { UnfinishedFiles } from './unfinished-files.ts'

const RIVAL_WAIT_MS = 5000

/** What the locks of one store share. */
export interface FolderStore {
  readonly root: string
  readonly disk: FileSystem
  readonly catalog: FolderCatalog
  /** The name of a new log. */
  readonly fileName: string
  /** Folders above the root that have an entry which may not be durable yet. */
  readonly unsynced: Set<string>
  readonly unfinished: UnfinishedFiles
}

export interface LockedSession {
  readonly id: string
  readonly lock: FolderLock
  /** From the root. */
  readonly folder: string
  /** What the folder held when it was locked. */
  readonly found: InspectedFolder | undefined
  readonly snapshots: SnapshotFiles
}

/** A session's folder whose lock this process has. Its log need not exist, or be readable. */
export class LockedFolder implements LogLock, LockedFile {
  readonly file: LockedFile = this
  readonly #store: FolderStore
  readonly #session: LockedSession
  #folder: string
  /** The name of its log, if it has one. */
  #fileName: string | undefined
  #log: OwnedLogFile | undefined
  /** The turn that this lock has listed as unfinished, or 0. */
  #listedTurn = 0

  constructor(store: FolderStore, session: LockedSession) {
    this.#store = store
    this.#session = session
    this.#folder = session.folder
    this.#fileName = session.found?.fileName
  }

  open(): Promise<StoredLog | undefined> {
    return this.#explaining('open', async () => {
      const { found, lock, snapshots } = this.#session
      if (!found || this.#log) return this.#log
      const file = logIn(found)
      checkWritableVersion(file.header, locationOf(file.path))
      return (this.#log = await new OwnedLogFile(this.#store.disk, lock, file, snapshots).loadSnapshot())
    })
  }

  create(header: SessionHeader, batch: FirstBatch): Promise<StoredLog> {
    return this.#listing(batch, () => this.#create(header, batch))
  }

  #create(header: SessionHeader, batch: FirstBatch): Promise<StoredLog> {
    return this.#explaining('store', async () => {
      const { root, disk, catalog, fileName, unsynced } = this.#store
      const { lock } = this.#session
      const { folder } = lock
      if (this.#fileName !== undefined) throw new SessionExistsError(header.id, 'stored')
      // A killed fork may have left its parent's text here, where no deletion would look once the folder has a log.
      if (statIfPresent(folder)) removeTemporaryFiles(folder)
      lock.recordWriting()
      const above = [...unsynced]
      const log = { path: join(folder, fileName), header, batch, folders: [folder, dirname(folder), root, ...above] }
      const { found, layout } = await createLog(disk, log).catch((error: unknown) => {
        throw isAbsent(error) && !statIfPresent(folder)
          ? new SessionOwnershipLostError(header.id, `${folder} was moved or deleted`)
          : error
      })
      for (const synced of above) unsynced.delete(synced)
      if (header.parentSession !== undefined) catalog.announceChild()
      this.#fileName = fileName
      return (this.#log = new OwnedLogFile(disk, lock, found, new SnapshotFiles(root, header.id), layout))
    })
  }

  async append(records: Iterable<StorageRecord>, info: BatchInfo = {}): Promise<StoredLog> {
    await this.#listing(info, () => this.#log!.append(records))
    return this.#log!
  }

  cutTornTail(): Promise<TornTail> {
    return this.#log!.cutTornTail()
  }

  foreignWriteTime(): number | undefined {
    if (this.#fileName === undefined) return undefined
    const { size, mtimeMs } = fs.statSync(this.#path)
    return FolderLock.wasLastWriterOf(this.#path, size) ? undefined : mtimeMs
  }

  replace(replacement: Replacement): Promise<void> {
    return this.#explaining('rewrite', async () => {
      const { id, lock } = this.#session
      if (!(await replaceLog(this.#store.disk, this.#path, replacement, () => lock.recordWriting()))) return
      this.#log = undefined
      removeDerived(this.#store.root, id)
    })
  }

  removeCopies(paths: readonly string[]): Promise<void> {
    return this.#explaining('delete a copy of', async () => {
      for (const path of paths) fs.rmSync(path, { force: true })
      for (const folder of new Set(paths.map(dirname))) await syncFolder(this.#store.disk, folder)
    })
  }

  /** The header decides which session a log is, so it opens at either place if this is interrupted. */
  relocate(header: SessionHeader): Promise<void> {
    return this.#explaining('move', async () => {
      const { root, disk, catalog } = this.#store
      const [from, to] = [this.#folder, properFolder(header)]
      if (from === to) return
      makeFolders(dirname(join(root, to)))
      await syncFolder(disk, root)
      catalog.announce(to, header)
      const rename = async (): Promise<void> => {
        removeIfAbandoned(root, to)
        await renameWhenClosed(disk, join(root, from), join(root, to))
      }
      // Someone who is creating this id there steps back as soon as they find this log.
      const isTransient = (error: unknown): boolean => codeOf(error) === 'ENOTEMPTY' && !inspectFolder(root, to)
      await this.#session.lock.moveTo(join(root, to), statIfPresent(this.#path)?.size, () =>
        retry(rename, { waitMs: RIVAL_WAIT_MS, longestPauseMs: 20, isTransient }),
      )
      catalog.forgetFolder(from)
      this.#folder = to
      await Promise.all([from, to].map((folder) => syncFolder(disk, dirname(join(root, folder)))))
    })
  }

  /** Copies go first, or one would take the session's place. Derived files go after the log, so that none is made again. */
  remove(): Promise<void> {
    return this.#explaining('delete', async () => {
      const { root, disk, catalog } = this.#store
      const { id } = this.#session
      const own = join(root, this.#folder)
      for (const folder of await catalog.foldersOf(id)) {
        const path = join(root, folder)
        if (!fs.existsSync(path) || fs.realpathSync.native(path) === fs.realpathSync.native(own)) continue
        fs.rmSync(path, { recursive: true })
        catalog.forgetFolder(folder)
      }
      const sideFiles = fs.readdirSync(own).filter((name) => name !== this.#fileName && name !== LOCK_FILE)
      for (const name of sideFiles.concat(this.#fileName ?? []))
        fs.rmSync(join(own, name), { recursive: true, force: true })
      this.#fileName = this.#log = undefined
      removeDerived(root, id)
      this.#store.unfinished.removeAll(id)
      await syncFolder(disk, own)
    })
  }

  async release(): Promise<void> {
    const { catalog } = this.#store
    const { lock, found } = this.#session
    if (this.#fileName === undefined) {
      catalog.forgetFolder(this.#folder)
      return lock.releaseAndRemove()
    }
    lock.release(this.#log?.size ?? statIfPresent(this.#path)?.size)
    if (!found) await catalog.record(this.#folder).catch(() => {})
  }

  /** A turn is listed before its batch is written, and the one before it is unlisted after, so that a crash hides neither. */
  async #listing<T>({ unfinishedTurn: turn }: BatchInfo, write: () => Promise<T>): Promise<T> {
    if (turn === undefined) return write()
    const [{ unfinished }, { id }] = [this.#store, this.#session]
    if (turn > 0) unfinished.add(id, turn)
    const written = await write()
    // With nothing listed under this lock, the turn before may be one that a crash left.
    const earlier = this.#listedTurn || turn - 1
    if (earlier > 0 && earlier !== turn) unfinished.remove(id, earlier)
    this.#listedTurn = turn
    return written
  }

  get #path(): string {
    return join(this.#store.root, this.#folder, this.#fileName ?? '')
  }

  #explaining<T>(verb: string, work: () => Promise<T>): Promise<T> {
    return explaining(`could not ${verb} session ${quote(this.#session.id)} in ${this.#store.root}`, work)
  }
}
