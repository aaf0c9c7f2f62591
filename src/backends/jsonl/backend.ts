import { dirname, join, resolve } from 'node:path'
import { quote, refuse, type SessionLocation } from '../../events/errors.ts'
import { checkWritableVersion, type SessionHeader } from '../../events/header.ts'
import type {
  Backend,
  BlobShelf,
  Claim,
  ClaimRequest,
  FirstBatch,
  Listing,
  Notes,
  OwnedLog,
  Salvage,
  SessionSnapshot,
  StoredLog,
  UpkeepClaim,
} from '../../store/backend.ts'
import {
  SessionExistsError,
  SessionLockedError,
  SessionNotFoundError,
  SessionOwnershipLostError,
} from '../../store/errors.ts'
import type { SearchIndex } from '../../store/search-index.ts'
import { blobFiles } from './blob-files.ts'
import { Catalog } from './catalog.ts'
import { CheckpointFiles } from './checkpoint-files.ts'
import { createLog } from './create-log.ts'
import { makeFoldersFor } from './derived-files.ts'
import { type Compression, ENCODINGS } from './encodings.ts'
import { type FileSystem, isAbsent, nodeFileSystem, revisionOf, statIfPresent } from './file-system.ts'
import { salvageOf } from './folder-salvage.ts'
import { locationOf } from './header-line.ts'
import { FolderLock } from './folder-lock.ts'
import { FolderUpkeep } from './folder-maintenance.ts'
import { LaterLog } from './later-log.ts'
import { type FoundLog, LogFile, peekAt } from './log-file.ts'
import { noteFiles } from './note-files.ts'
import { OwnedLogFile } from './owned-log-file.ts'
import { DERIVED_FOLDER, idFolderName, MAX_NAME_LENGTH, properFolder } from './paths.ts'
import { type InspectedFolder, inspectFolder } from './session-folder.ts'
import { explain } from '../system-errors.ts'

export interface JsonlOptions {
  /** For new logs. An existing log keeps the encoding it has. */
  readonly compression: Compression
  readonly fileSystem?: FileSystem
}

function logIn(folder: InspectedFolder): FoundLog {
  if (!folder.header) throw folder.error
  return folder.found
}

/** An owner may come or go while the log's size is being read, so the lock is probed on both sides of that. */
function openForReading(path: string, checkpoints?: CheckpointFiles): LogFile | LaterLog {
  const hadOwner = FolderLock.isHeld(dirname(path))
  const found = peekAt(path, checkpoints)
  if (found.header.version > 0) return new LaterLog(found)
  const log = new LogFile(found, checkpoints)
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
export class JsonlBackend implements Backend {
  readonly identity: string
  readonly notes: Notes
  readonly blobs: BlobShelf
  readonly #root: string
  readonly #fileName: string
  readonly #disk: FileSystem
  readonly #catalog: Catalog
  /** Folders above the root that have an entry which may not be durable yet. */
  readonly #unsynced = new Set<string>()

  constructor(root: string, { compression, fileSystem = nodeFileSystem }: JsonlOptions) {
    this.identity = this.#root = resolve(root)
    this.#fileName = ENCODINGS[compression].fileName
    this.#disk = fileSystem
    this.notes = noteFiles(this.#root)
    this.blobs = blobFiles(this.#root, fileSystem)
    this.#catalog = new Catalog(this.#root)
  }

  checkHeader({ id }: SessionHeader): void {
    if (idFolderName(id).length <= MAX_NAME_LENGTH) return
    refuse(
      `the id ${quote(id)} is too long for a folder's name: at most 255, where a character outside A-Z a-z 0-9 . _ - counts as 5`,
    )
  }

  locate(header: SessionHeader): SessionLocation {
    return locationOf(join(this.#root, properFolder(header), this.#fileName))
  }

  list(signal?: AbortSignal): Promise<Listing> {
    return this.#explained('list the sessions', () => this.#catalog.list(signal))
  }

  has(id: string): Promise<boolean> {
    return this.#explained(`look for session ${quote(id)}`, async () => !!(await this.#catalog.find(id)))
  }

  peek(id: string): Promise<SessionSnapshot> {
    return this.#explained(`read session ${quote(id)}`, async () => {
      const folder = await this.#catalog.find(id)
      if (!folder) throw new SessionNotFoundError(id)
      const { header, stats } = logIn(folder)
      return { header, revision: revisionOf(stats) }
    })
  }

  async owned(ids: readonly string[]): Promise<Set<string>> {
    const owned = new Set<string>()
    for (const id of ids) {
      const folder = this.#catalog.listedFolder(id) ?? (await this.#catalog.find(id))?.folder
      if (folder !== undefined && FolderLock.isHeld(`${this.#root}/${folder}`)) owned.add(id)
    }
    return owned
  }

  async openSearchIndex(): Promise<SearchIndex> {
    const { FtsIndex } = await import('../sqlite/fts-index.ts')
    const path = join(this.#root, DERIVED_FOLDER, 'search.sqlite')
    return new FtsIndex(path, () => makeFoldersFor(this.#root, path))
  }

  read(id: string, { ignoreCheckpoint = false } = {}): Promise<LogFile | LaterLog> {
    return this.#explained(`read session ${quote(id)}`, async () => {
      const checkpoints = ignoreCheckpoint ? undefined : new CheckpointFiles(this.#root, id)
      const folder = await this.#catalog.find(id, checkpoints)
      if (!folder) throw new SessionNotFoundError(id)
      const log = openForReading(logIn(folder).path, checkpoints)
      return log instanceof LogFile ? log.loadCheckpoint() : log
    })
  }

  async readRaw(id: string): Promise<{ header: SessionHeader; content: string }> {
    const log = await this.read(id)
    await log.replay(() => {})
    return { header: log.header, content: [...log.text()].join('') }
  }

  async salvage(id: string): Promise<Salvage> {
    const folder = await this.#catalog.find(id)
    if (!folder) throw new SessionNotFoundError(id)
    return salvageOf(this.#root, folder)
  }

  claimForUpkeep(id: string): Promise<UpkeepClaim> {
    return this.#explained(`lock session ${quote(id)}`, async () => {
      const stored = await this.#catalog.find(id)
      if (!stored) throw new SessionNotFoundError(id)
      const lock = FolderLock.tryTake(join(this.#root, stored.folder))
      if (!lock) throw new SessionLockedError(id)
      return new FolderUpkeep({ root: this.#root, disk: this.#disk, catalog: this.#catalog }, lock, stored)
    })
  }

  /** Listing drops removed sessions from the catalog. */
  async scrub(): Promise<void> {
    await this.list()
  }

  claim(id: string, { header, isFreshId }: ClaimRequest): Promise<Claim> {
    return this.#explained(`open session ${quote(id)} for writing`, async () => {
      const checkpoints = new CheckpointFiles(this.#root, id)
      const stored = isFreshId ? undefined : await this.#catalog.find(id, checkpoints)
      if (!stored && !header) throw this.#isBeingCreated(id) ? new SessionLockedError(id) : new SessionNotFoundError(id)
      if (stored) checkWritableVersion(logIn(stored).header, locationOf(logIn(stored).path))
      const folder = stored?.folder ?? this.#makeFolder(header!)
      const lock = FolderLock.tryTake(join(this.#root, folder))
      if (!lock) throw new SessionLockedError(id)
      let claim: Claim | undefined
      try {
        // What was seen before the lock was taken may be out of date.
        const current = inspectFolder(this.#root, folder, checkpoints)
        if (current) return (claim = await this.#claimStored(id, lock, logIn(current), checkpoints))
        if (stored || (!isFreshId && (await this.#hasRival(id, folder)))) throw new SessionLockedError(id)
        return (claim = this.#claimNew(lock, folder))
      } finally {
        if (!claim) lock.release()
      }
    })
  }

  async close(): Promise<void> {}

  async #claimStored(id: string, lock: FolderLock, found: FoundLog, checkpoints: CheckpointFiles): Promise<Claim> {
    if (found.header.id !== id) {
      refuse(`the folder for session ${quote(id)} holds session ${quote(found.header.id)}: move ${lock.folder} away`)
    }
    const log = await new OwnedLogFile(this.#disk, lock, found, checkpoints).loadCheckpoint()
    return {
      log,
      create: () => Promise.reject(new SessionExistsError(id, 'stored')),
      release: async () => lock.release(log.size),
    }
  }

  #claimNew(lock: FolderLock, folder: string): Claim {
    let created: OwnedLog | undefined
    return {
      log: undefined,
      create: async (header, batch) => {
        created = await this.#explained(`store session ${quote(header.id)}`, () => this.#create(lock, header, batch))
        return created
      },
      release: async () => {
        if (!created) return lock.releaseAndRemove()
        lock.release(created.size)
        await this.#catalog.note(folder).catch(() => {})
      },
    }
  }

  async #create(lock: FolderLock, header: SessionHeader, batch: FirstBatch): Promise<OwnedLog> {
    const { folder } = lock
    lock.noteWriting()
    const above = [...this.#unsynced]
    const folders = [folder, dirname(folder), this.#root, ...above]
    const { found, layout } = await createLog(this.#disk, {
      path: join(folder, this.#fileName),
      header,
      batch,
      folders,
    }).catch((error: unknown) => {
      throw isAbsent(error) && !statIfPresent(folder)
        ? new SessionOwnershipLostError(header.id, `${folder} was moved or deleted`)
        : error
    })
    for (const synced of above) this.#unsynced.delete(synced)
    return new OwnedLogFile(this.#disk, lock, found, new CheckpointFiles(this.#root, header.id), layout)
  }

  #makeFolder(header: SessionHeader): string {
    const folder = properFolder(header)
    for (const changed of this.#catalog.makeFolder(folder))
      if (changed.length < this.#root.length) this.#unsynced.add(changed)
    return folder
  }

  #isBeingCreated(id: string, ownFolder?: string): boolean {
    const folders = this.#catalog.projects().map((project) => `${project}/${idFolderName(id)}`)
    return folders.some((folder) => folder !== ownFolder && FolderLock.isHeld(join(this.#root, folder)))
  }

  /** An id is unique in the store, but a creator with another `cwd` locks another folder. Both then step back. */
  async #hasRival(id: string, ownFolder: string): Promise<boolean> {
    return this.#isBeingCreated(id, ownFolder) || !!(await this.#catalog.find(id))
  }

  async #explained<T>(action: string, work: () => Promise<T>): Promise<T> {
    try {
      return await work()
    } catch (error) {
      throw explain(error, `could not ${action} in ${this.#root}`)
    }
  }
}
