import { randomUUID } from 'node:crypto'
import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import type { Backend, Listing } from '../../contract/backend.ts'
import type { BlobStore } from '../../contract/blob-store.ts'
import type { Catalog } from '../../contract/catalog.ts'
import type { DerivedCache } from '../../contract/derived-cache.ts'
import { SessionLockedError, SessionNotFoundError } from '../../contract/errors.ts'
import type { MaintenanceJournal } from '../../contract/journal.ts'
import type { LockRequest, LogLock } from '../../contract/lock.ts'
import type { SessionSnapshot, StoredLog } from '../../contract/log.ts'
import type { Mailbox } from '../../contract/mailbox.ts'
import type { Scope } from '../../contract/scope.ts'
import type { SearchIndex } from '../../contract/search-index.ts'
import type { Summarizer, SummaryTable } from '../../contract/summaries.ts'
import type { LogTail, TailReader, TailRequest } from '../../contract/tail.ts'
import type { UnfinishedTurn, UnfinishedTurnIndex } from '../../contract/unfinished-turns.ts'
import type { SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { hashOf } from '../../store/hash.ts'
import { FileLock } from '../file-lock.ts'
import { makeFolders } from '../folders.ts'
import { LockedRows } from '../rows/locked-rows.ts'
import { readRows, readRowsTail } from '../rows/row-log.ts'
import { checkHeader, headerOf, isStorableId, notFound, type SessionRow, snapshotOf, tenantIn } from '../rows/tables.ts'
import { explain } from '../system-errors.ts'
import { blobRows } from './blob-rows.ts'
import { cacheRows } from './cache-rows.ts'
import { Connection, makeDurableFolder, MEMORY, type SqliteOptions } from './connection.ts'
import { journalRows } from './journal-rows.ts'
import { mailboxRows } from './mailbox-rows.ts'
import { summaryRows } from './summary-rows.ts'
import { removeSession, SqliteTables } from './tables.ts'

const lockNameOf = (id: string): string => hashOf(id).slice(0, 32)

/** One SQLite database. Ownership is a kernel lock on a file in the folder beside it, so it ends with its process. */
export class SqliteBackend implements Backend, Catalog, TailReader {
  readonly identity: string
  readonly catalog: Catalog = this
  readonly tails: TailReader = this
  readonly summaries: SummaryTable
  readonly mailbox: Mailbox
  readonly unfinishedTurns: UnfinishedTurnIndex = { list: () => this.#unfinishedTurns() }
  readonly journal: MaintenanceJournal
  readonly cache: DerivedCache
  readonly blobs: BlobStore
  readonly checkHeader = checkHeader
  readonly #summarizer: Summarizer
  readonly #connection: Connection
  readonly #tables: SqliteTables
  /** A database in memory has one user, who needs no lock files. */
  readonly #ownedInMemory = new Set<string>()

  private constructor(path: string, options: SqliteOptions, summarizer: Summarizer) {
    this.#summarizer = summarizer
    this.identity = `sqlite:${path}${path === MEMORY ? `#${randomUUID()}` : ''}`
    this.#connection = new Connection(path, options)
    this.#tables = new SqliteTables(this.#connection)
    this.cache = cacheRows(this.#connection)
    this.summaries = summaryRows(this.#connection, (id) => this.#isOwned(id))
    this.mailbox = mailboxRows(this.#connection)
    this.journal = journalRows(this.#connection)
    this.blobs = blobRows(this.#connection)
  }

  /** Refuses a database that is not ours. */
  static async open(given: string, options: SqliteOptions, summarizer: Summarizer): Promise<SqliteBackend> {
    // Every path to one file must lead to the same locks.
    const path = given === MEMORY ? given : existsSync(given) ? realpathSync.native(given) : resolve(given)
    const backend = new SqliteBackend(path, options, summarizer)
    await backend.#connection
      .read(() => {})
      .catch((error: unknown) => backend.close().then(() => Promise.reject(error)))
    return backend
  }

  async list(_?: AbortSignal, scope?: Scope): Promise<Listing> {
    return { sessions: (await this.#rowsIn(scope, 'true')).map(snapshotOf), problems: [] }
  }

  async storeExists(): Promise<boolean> {
    return this.#connection.path === MEMORY || existsSync(this.#connection.path)
  }

  async children({ scope }: { scope?: Scope } = {}): Promise<SessionHeader[]> {
    return (await this.#rowsIn(scope, `header ->> 'parentSession' IS NOT NULL`)).map(headerOf)
  }

  async has(id: string): Promise<boolean> {
    return (await this.#rowOf(id)) !== undefined
  }

  async peek(id: string): Promise<SessionSnapshot> {
    return snapshotOf((await this.#rowOf(id)) ?? notFound(id))
  }

  async owned(ids: readonly string[]): Promise<Set<string>> {
    // For a long list, one look at the folder is quicker than a look for each id.
    const isQuiet = ids.length > 100 && existsSync(this.#locks) && readdirSync(this.#locks).length === 0
    return new Set(isQuiet ? [] : ids.filter((id) => this.#isOwned(id)))
  }

  async read(id: string, options?: { ignoreSnapshot?: boolean }): Promise<StoredLog> {
    const hadOwner = this.#isOwned(id)
    const log = await readRows(this.#tables, id, this.#locationOf(id), options)
    log.hasOwner = hadOwner || this.#isOwned(id)
    return log
  }

  async readTail(id: string, request: TailRequest): Promise<LogTail> {
    const hadOwner = this.#isOwned(id)
    const tail = await readRowsTail(this.#tables, id, this.#locationOf(id), request)
    return { ...tail, hasOwner: hadOwner || this.#isOwned(id) }
  }

  async lock(id: string, { header }: LockRequest): Promise<LogLock> {
    if (!header && !(await this.has(id)))
      throw this.#isOwned(id) ? new SessionLockedError(id) : new SessionNotFoundError(id)
    const unlock = this.#lock(id)
    return new LockedRows(this.#tables, this.#summarizer, {
      location: this.#locationOf(id),
      open: () => this.#tables.open(id),
      commit: (addition) => this.#tables.commit(id, addition),
      remove: () => this.#connection.write((database) => removeSession(database, id), { synced: true }),
      release: async () => unlock(),
    })
  }

  scrub(): Promise<void> {
    return this.#connection.scrub()
  }

  /** In a file of its own, so that indexing never holds up a writer, and deleting it loses nothing. */
  async openSearchIndex(): Promise<SearchIndex> {
    const { FtsIndex } = await import('./fts-index.ts')
    const { path } = this.#connection
    return new FtsIndex(path === MEMORY ? undefined : `${path}-search`)
  }

  async close(): Promise<void> {
    this.#connection.close()
  }

  get #locks(): string {
    return `${this.#connection.path}-locks`
  }

  async #rowsIn(scope: Scope | undefined, condition: string): Promise<SessionRow[]> {
    const sql = `SELECT header, incarnation, length, tag FROM logs WHERE ${condition}`
    const rows = await this.#connection.read((database) =>
      scope ? database.all<SessionRow>(`${sql} AND tenant = ?`, tenantIn(scope)) : database.all<SessionRow>(sql),
    )
    return rows ?? []
  }

  async #unfinishedTurns(): Promise<UnfinishedTurn[]> {
    const sql = 'SELECT id, unfinished_turn AS turn FROM logs WHERE unfinished_turn > 0'
    return (await this.#connection.read((database) => database.all<UnfinishedTurn>(sql))) ?? []
  }

  async #rowOf(id: string): Promise<SessionRow | undefined> {
    const sql = 'SELECT header, incarnation, length, tag FROM logs WHERE id = ?'
    return isStorableId(id) ? this.#connection.read((database) => database.get<SessionRow>(sql, id)) : undefined
  }

  #locationOf(id: string): SessionLocation {
    return { kind: 'sqlite', path: `${this.#connection.path}#${id}` }
  }

  #isOwned(id: string): boolean {
    return this.#connection.path === MEMORY
      ? this.#ownedInMemory.has(id)
      : FileLock.isHeld(`${this.#locks}/${lockNameOf(id)}`)
  }

  #lock(id: string): () => void {
    if (this.#connection.path === MEMORY) {
      if (this.#ownedInMemory.has(id)) throw new SessionLockedError(id)
      this.#ownedInMemory.add(id)
      return () => void this.#ownedInMemory.delete(id)
    }
    try {
      makeDurableFolder(dirname(this.#locks))
      makeFolders(this.#locks)
      const lock = FileLock.tryTake(`${this.#locks}/${lockNameOf(id)}`)
      if (!lock) throw new SessionLockedError(id)
      return () => lock.release({ remove: true })
    } catch (error) {
      throw explain(error, `could not lock a session of ${this.#connection.path}`)
    }
  }
}
