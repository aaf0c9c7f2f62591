import { readdirSync, realpathSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import type { Backend, Listing } from '../../contract/backend.ts'
import type { BlobStore } from '../../contract/blob-store.ts'
import type { Catalog } from '../../contract/catalog.ts'
import type { DerivedCache } from '../../contract/derived-cache.ts'
import { SessionLockedError, SessionNotFoundError } from '../../contract/errors.ts'
import type { LogFiles, Salvage } from '../../contract/files.ts'
import type { MaintenanceJournal } from '../../contract/journal.ts'
import type { LockRequest, LogLock } from '../../contract/lock.ts'
import type { SessionSnapshot, StoredLog } from '../../contract/log.ts'
import type { Mailbox } from '../../contract/mailbox.ts'
import type { SearchIndex } from '../../contract/search-index.ts'
import { quote, refuse, type SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { retry } from '../../store/retry.ts'
import { makeFolders } from '../folders.ts'
import { isWindows } from '../platform.ts'
import { explain, explaining } from '../system-errors.ts'
import { removeIfAbandoned } from './abandoned-folder.ts'
import { blobFiles } from './blob-files.ts'
import { cacheFiles } from './cache-files.ts'
import { type FindOptions, FolderCatalog } from './catalog.ts'
import { makeFoldersFor } from './derived-files.ts'
import { type Compression, ENCODINGS } from './encodings.ts'
import { type FileSystem, isAbsent, nodeFileSystem, revisionOf, statIfPresent } from './file-system.ts'
import { FolderLock } from './folder-lock.ts'
import { salvageOf } from './folder-salvage.ts'
import { locationOf } from './header-line.ts'
import { journalFiles } from './journal-files.ts'
import { LaterLog } from './later-log.ts'
import { type FolderStore, LockedFolder } from './locked-folder.ts'
import { LogFile, peekAt } from './log-file.ts'
import { mailboxFiles } from './mailbox-files.ts'
import {
  DERIVED_FOLDER,
  idFolderName,
  isReservedOnWindows,
  isTemporaryName,
  MAX_NAME_LENGTH,
  properFolder,
} from './paths.ts'
import { readableLines } from './salvage.ts'
import { type InspectedFolder, inspectFolder, logIn } from './session-folder.ts'
import { SnapshotFiles } from './snapshot-files.ts'
import { UnfinishedFiles } from './unfinished-files.ts'

export interface JsonlOptions {
  /** For new logs. An existing log keeps the encoding it has. */
  readonly compression: Compression
  readonly fileSystem?: FileSystem
}

/** A log may be moved or removed between finding it and opening it. */
const WHILE_MOVING = { waitMs: 50, longestPauseMs: 5, isTransient: isAbsent }

/** An owner may come or go while the log's size is being read, so the lock is probed on both sides of that. */
function openForReading(path: string, snapshots?: SnapshotFiles): LogFile | LaterLog {
  const hadOwner = FolderLock.isHeld(dirname(path))
  const found = peekAt(path, snapshots)
  if (found.header.version > 0) return new LaterLog(found)
  const log = new LogFile(found, snapshots)
  log.hasOwner = hadOwner || FolderLock.isHeld(dirname(path))
  return log
}

/** A log file anywhere, outside any store. */
export function openLogFile(path: string): StoredLog {
  try {
    return openForReading(resolve(path))
  } catch (error) {
    throw explain(error, `could not read ${path}`)
  }
}

/** A folder of format-0 logs, one folder a session. */
export class JsonlBackend implements Backend, Catalog, LogFiles {
  readonly identity: string
  readonly catalog: Catalog = this
  readonly files: LogFiles = this
  readonly readableLines = readableLines
  readonly cache: DerivedCache
  readonly blobs: BlobStore
  readonly mailbox: Mailbox
  readonly unfinishedTurns: UnfinishedFiles
  readonly journal: MaintenanceJournal
  readonly #root: string
  readonly #folders: FolderCatalog
  readonly #store: FolderStore

  constructor(given: string, { compression, fileSystem: disk = nodeFileSystem }: JsonlOptions) {
    const root = (this.identity = this.#root = resolve(given))
    this.cache = cacheFiles(root)
    this.blobs = blobFiles(root, disk)
    this.mailbox = mailboxFiles(root)
    const unfinished = (this.unfinishedTurns = new UnfinishedFiles(root))
    this.journal = journalFiles(root, disk)
    this.#folders = new FolderCatalog(root)
    this.#store = {
      root,
      disk,
      catalog: this.#folders,
      fileName: ENCODINGS[compression].fileName,
      unsynced: new Set(),
      unfinished,
    }
  }

  checkHeader({ id }: SessionHeader): void {
    const name = idFolderName(id)
    if (isWindows() && isReservedOnWindows(name))
      refuse(`the id ${quote(id)} cannot name a folder on Windows, which reserves device names and a final dot`)
    if (name.length <= MAX_NAME_LENGTH) return
    refuse(
      `the id ${quote(id)} is too long for a folder's name: at most 255, where a character outside A-Z a-z 0-9 . _ - counts as 5`,
    )
  }

  locate(header: SessionHeader): SessionLocation {
    return locationOf(join(this.#root, properFolder(header), this.#store.fileName))
  }

  storeExists(): Promise<boolean> {
    return this.#explaining('look', async () => statIfPresent(this.#root) !== undefined)
  }

  list(signal?: AbortSignal): Promise<Listing> {
    return this.#explaining('list the sessions', () => this.#folders.list(signal))
  }

  children(options?: { readonly mayLag?: boolean }): Promise<SessionHeader[]> {
    return this.#explaining('list the sessions', () => this.#folders.children(options))
  }

  has(id: string): Promise<boolean> {
    const find = async (): Promise<boolean> => !!(await this.#folders.find(id, { isLikelyNew: true }))
    return this.#explaining(`look for session ${quote(id)}`, find)
  }

  peek(id: string): Promise<SessionSnapshot> {
    return this.#explaining(`read session ${quote(id)}`, async () => {
      const { header, stats } = logIn(await this.#findStored(id))
      return { header, revision: revisionOf(stats) }
    })
  }

  async owned(ids: readonly string[]): Promise<Set<string>> {
    const owned = new Set<string>()
    for (const id of ids) {
      const folder = this.#folders.listedFolder(id) ?? (await this.#folders.find(id))?.folder
      if (folder !== undefined && FolderLock.isHeld(`${this.#root}/${folder}`)) owned.add(id)
    }
    return owned
  }

  async openSearchIndex(): Promise<SearchIndex> {
    const { FtsIndex } = await import('../sqlite/fts-index.ts')
    const path = join(this.#root, DERIVED_FOLDER, 'search.sqlite')
    return new FtsIndex(path, () => makeFoldersFor(this.#root, path))
  }

  read(id: string, { ignoreSnapshot = false } = {}): Promise<StoredLog> {
    const open = async (): Promise<StoredLog> => {
      const snapshots = ignoreSnapshot ? undefined : new SnapshotFiles(this.#root, id)
      const log = openForReading(logIn(await this.#findStored(id, { snapshots })).path, snapshots)
      return log instanceof LogFile ? log.loadSnapshot() : log
    }
    return this.#explaining(`read session ${quote(id)}`, () => retry(open, WHILE_MOVING))
  }

  async salvage(id: string): Promise<Salvage> {
    return salvageOf(this.#root, await this.#findStored(id))
  }

  async copiesOf(id: string): Promise<string[]> {
    const { folder: own, fileName } = await this.#findStored(id)
    const log = realpathSync.native(join(this.#root, own, fileName))
    return (await this.#folders.foldersOf(id)).flatMap((folder) =>
      readdirSync(join(this.#root, folder), { withFileTypes: true })
        .filter((entry) => entry.isFile() && (entry.name.startsWith('session.') || isTemporaryName(entry.name)))
        .map(({ name }) => join(this.#root, folder, name))
        // A folder may be a link to the session's own, or its name in another case.
        .filter((path) => realpathSync.native(path) !== log),
    )
  }

  lock(id: string, { header, isFreshId }: LockRequest): Promise<LogLock> {
    return this.#explaining(`open session ${quote(id)} for writing`, async () => {
      const snapshots = new SnapshotFiles(this.#root, id)
      const stored = isFreshId ? undefined : await this.#folders.find(id, { snapshots, isLikelyNew: !!header })
      if (!stored && !header) throw this.#isBeingCreated(id) ? new SessionLockedError(id) : new SessionNotFoundError(id)
      if (!stored && !isFreshId) this.#checkNoTwinOf(id)
      const folder = stored?.folder ?? this.#makeFolder(header!)
      const lock = FolderLock.tryTake(join(this.#root, folder))
      if (!lock) throw new SessionLockedError(id)
      let isEmpty = false
      try {
        // What was seen before the lock was taken may be out of date.
        const found = inspectFolder(this.#root, folder, snapshots)
        isEmpty = !found
        if (found?.header && found.header.id !== id)
          refuse(
            `the folder for session ${quote(id)} holds session ${quote(found.header.id)}: move ${lock.folder} away`,
          )
        if (!found && (stored || (await this.#hasRival(folder, header!, isFreshId)))) throw new SessionLockedError(id)
        return new LockedFolder(this.#store, { id, lock, folder, found, snapshots })
      } catch (error) {
        if (isEmpty) lock.releaseAndRemove()
        else lock.release()
        throw error
      }
    })
  }

  /** Also deletes what a process that was killed while creating a log left behind, such as a fork's copy of its parent. */
  scrub(removed: readonly string[]): Promise<void> {
    return this.#explaining('clear what was deleted', async () => {
      for (const folder of await this.#folders.foldersWithoutHeader()) {
        const path = join(this.#root, folder)
        if (statIfPresent(path)?.isDirectory() && readdirSync(path).some(isTemporaryName))
          removeIfAbandoned(this.#root, folder)
      }
      if (removed.length > 0) this.#folders.erase(removed)
    })
  }

  async #findStored(id: string, options?: FindOptions): Promise<InspectedFolder> {
    const folder = await this.#folders.find(id, options)
    if (!folder) throw new SessionNotFoundError(id)
    return folder
  }

  /** Where names ignore case, as on Windows and macOS, two such ids would share the files that are named after them. */
  #checkNoTwinOf(id: string): void {
    for (const folder of this.#folders.namedFolders(id)) {
      const other = inspectFolder(this.#root, folder)?.header?.id
      if (other !== id && other?.toLowerCase() === id.toLowerCase())
        refuse(`the id ${quote(id)} differs only by case from that of a stored session, and this disk ignores case`)
    }
  }

  #makeFolder(header: SessionHeader): string {
    const folder = properFolder(header)
    for (const changed of makeFolders(join(this.#root, folder)))
      if (changed.length < this.#root.length) this.#store.unsynced.add(changed)
    return folder
  }

  #isBeingCreated(id: string, ownFolder?: string, options?: { inEveryProject: boolean }): boolean {
    const isLocked = (folder: string): boolean => folder !== ownFolder && FolderLock.isHeld(join(this.#root, folder))
    return this.#folders.namedFolders(id, options).some(isLocked)
  }

  /** An id is unique in the store, but a creator with another `cwd` locks another folder. Both then step back. */
  async #hasRival(ownFolder: string, header: SessionHeader, isFreshId: boolean | undefined): Promise<boolean> {
    const isAnnounced = this.#folders.announce(ownFolder, header)
    if (isFreshId) return false
    if (this.#isBeingCreated(header.id, ownFolder, { inEveryProject: !isAnnounced })) return true
    return !!(await this.#folders.find(header.id, { isLikelyNew: isAnnounced }))
  }

  #explaining<T>(action: string, work: () => Promise<T>): Promise<T> {
    return explaining(`could not ${action} in ${this.#root}`, work)
  }
}
