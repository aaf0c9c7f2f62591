import { closeSync, fsyncSync, openSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { makeFolders } from '../folders.ts'
import { isWindows } from '../platform.ts'
import { Database, whenNotBusy } from './driver.ts'
import { explainSqlite } from './errors.ts'
import { LAYOUT_VERSION, layoutOf, migrate, upgradeForReading } from './layout.ts'

export const MEMORY = ':memory:'

export interface SqliteOptions {
  readonly journalMode: 'wal' | 'delete' | 'truncate' | 'persist'
  readonly busyTimeoutMs: number
}

/** The store's database. The file is made by the first write, and reading never makes it. */
export class Connection {
  readonly path: string
  readonly #options: SqliteOptions
  #database: Database | undefined
  #inode: number | undefined
  #hasLayout = false
  #isSetForWriting = false
  #isSynced: boolean | undefined
  #isClosed = false

  constructor(path: string, options: SqliteOptions) {
    this.path = path
    this.#options = options
  }

  /** Whether the file has been deleted or replaced, so that what is written now would be lost. */
  get isOrphaned(): boolean {
    return this.#inode !== undefined && statSync(this.path, { throwIfNoEntry: false })?.ino !== this.#inode
  }

  /** Gives `undefined` if nothing has been stored yet. */
  read<T>(read: (database: Database) => T): Promise<T | undefined> {
    return this.#whenNotBusy('read', () => this.#read(read))
  }

  /** For a session's earlier events, which cannot wait, and may be asked for after the store is closed. */
  readNow<T>(read: (database: Database) => T): T | undefined {
    const waitFor = (milliseconds: number): void => this.#database?.exec(`PRAGMA busy_timeout = ${milliseconds}`)
    try {
      this.#open(false)
      waitFor(this.#options.busyTimeoutMs)
      return this.#read(read)
    } catch (error) {
      throw this.#explained('read', error)
    } finally {
      waitFor(0)
      if (this.#isClosed) this.close()
    }
  }

  /** One transaction. Derived data is not `synced`: a power cut may lose the commit, but not half of it. */
  write<T>(write: (database: Database) => T, { synced }: { synced: boolean }): Promise<T> {
    return this.#whenNotBusy('write', () => {
      const database = this.#open(true)!
      if (!this.#isSetForWriting) this.#setUp(database)
      // Only a write-ahead log is safe from a power cut without a full sync.
      const isSynced = synced || this.#options.journalMode !== 'wal'
      if (this.#isSynced !== isSynced) database.exec(`PRAGMA synchronous = ${isSynced ? 'EXTRA' : 'NORMAL'}`)
      this.#isSynced = isSynced
      return database.transaction(() => write(database))
    })
  }

  async scrub(): Promise<void> {
    await this.#open(false)
      ?.scrub(this.#options.busyTimeoutMs)
      .catch((error: unknown) => Promise.reject(this.#explained('rewrite', error)))
  }

  /** A database in memory stays, for the sessions that still read from it. */
  close(): void {
    this.#isClosed = true
    if (this.path === MEMORY) return
    if (this.#isSetForWriting) this.#database!.checkpoint()
    this.#database?.close()
    this.#database = this.#inode = this.#isSynced = undefined
    this.#hasLayout = this.#isSetForWriting = false
  }

  #read<T>(read: (database: Database) => T): T | undefined {
    const database = this.#open(false)
    return database && this.#prepareToRead(database) ? database.transaction(() => read(database), 'BEGIN') : undefined
  }

  /** Returns false if the database is still empty. */
  #prepareToRead(database: Database): boolean {
    if (this.#hasLayout) return true
    const layout = layoutOf(database, this.path)
    if (layout > 0 && layout < LAYOUT_VERSION) upgradeForReading(database, this.path, layout)
    return (this.#hasLayout = layout > 0)
  }

  #open(create: boolean): Database | undefined {
    if (this.#database || this.path === MEMORY) return (this.#database ??= new Database(MEMORY))
    if (!statSync(this.path, { throwIfNoEntry: false })) {
      if (!create) return undefined
      makeDurableFolder(dirname(this.path))
    }
    this.#database = new Database(this.path)
    this.#inode = statSync(this.path).ino
    return this.#database
  }

  #setUp(database: Database): void {
    const layout = layoutOf(database, this.path)
    database.exec(
      `PRAGMA journal_mode = ${this.#options.journalMode}; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON`,
    )
    if (layout < LAYOUT_VERSION) migrate(database, this.path)
    this.#hasLayout = this.#isSetForWriting = true
  }

  async #whenNotBusy<T>(verb: string, work: () => T): Promise<T> {
    try {
      return await whenNotBusy(work, this.#options.busyTimeoutMs)
    } catch (error) {
      throw this.#explained(verb, error)
    } finally {
      if (this.#isClosed) this.close()
    }
  }

  #explained(verb: string, error: unknown): unknown {
    return explainSqlite(error, `could not ${verb} ${this.path}`, this.path)
  }
}

/** SQLite syncs the folder that holds its files, but not the ones above it. */
export function makeDurableFolder(folder: string): void {
  for (const changed of makeFolders(folder)) {
    if (isWindows()) return
    const fd = openSync(changed, 'r')
    try {
      fsyncSync(fd)
    } finally {
      closeSync(fd)
    }
  }
}
