import type { Backend, Listing } from '../../contract/backend.ts'
import type { BlobStore } from '../../contract/blob-store.ts'
import type { BulkWriter } from '../../contract/bulk-writer.ts'
import type { Catalog } from '../../contract/catalog.ts'
import type { DerivedCache } from '../../contract/derived-cache.ts'
import type { MaintenanceJournal } from '../../contract/journal.ts'
import type { LockRequest, LogLock } from '../../contract/lock.ts'
import type { SessionSnapshot, StoredLog } from '../../contract/log.ts'
import type { Mailbox } from '../../contract/mailbox.ts'
import type { Scope } from '../../contract/scope.ts'
import type { SearchIndex } from '../../contract/search-index.ts'
import type { Summarizer } from '../../contract/summaries.ts'
import type { LogTail, TailReader, TailRequest } from '../../contract/tail.ts'
import type { UnfinishedTurnIndex } from '../../contract/unfinished-turns.ts'
import { type SessionLocation, withoutPasswords } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { fieldsOf } from '../../events/json.ts'
import { LockedRows } from '../rows/locked-rows.ts'
import { readRows, readRowsTail } from '../rows/row-log.ts'
import {
  type Addition,
  checkHeader,
  headerOf,
  isStorableId,
  notFound,
  type SessionRow,
  snapshotOf,
  tenantIn,
} from '../rows/tables.ts'
import { blobRows } from './blob-rows.ts'
import { bulkWriter } from './bulk-writer.ts'
import { cacheRows } from './cache-rows.ts'
import { type PostgresPool, withDeadline } from './connections.ts'
import { journalRows } from './journal-rows.ts'
import { Leases } from './leases.ts'
import { PostgresIndex } from './search-index.ts'
import { CONNECT_MS, Server, type ServerOptions } from './server.ts'
import { mailboxRows } from './mailbox-rows.ts'
import { PostgresSummaries } from './summary-rows.ts'
import { IS_OWNED, PostgresTables, SESSION_COLUMNS } from './tables.ts'

const CLOSE_MS = 1000

export interface PostgresOptions extends ServerOptions {
  readonly leaseMs: number
}

async function poolFor(url: string): Promise<PostgresPool & { end(): Promise<void> }> {
  const { Pool } = (await import('pg')).default
  const pool = new Pool({
    connectionString: url,
    allowExitOnIdle: true,
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_MS,
  })
  // An idle connection that breaks is dropped, and the next query makes another.
  return pool.on('error', () => {})
}

/** A PostgreSQL schema. It holds the logs, their ownership and all that is derived, for any number of machines. */
export class PostgresBackend implements Backend, Catalog, TailReader {
  readonly identity: string
  readonly catalog: Catalog = this
  readonly tails: TailReader = this
  readonly summaries: PostgresSummaries
  readonly mailbox: Mailbox
  readonly bulkWriter: BulkWriter
  readonly unfinishedTurns: UnfinishedTurnIndex
  readonly journal: MaintenanceJournal
  readonly cache: DerivedCache
  readonly blobs: BlobStore
  readonly checkHeader = checkHeader
  readonly close: () => Promise<void>
  readonly #summarizer: Summarizer
  readonly #server: Server
  readonly #tables: PostgresTables
  readonly #leases: Leases

  private constructor(server: Server, leaseMs: number, summarizer: Summarizer, close: () => Promise<void>) {
    this.#summarizer = summarizer
    this.identity = server.name
    this.cache = cacheRows(server)
    this.summaries = new PostgresSummaries(server)
    this.mailbox = mailboxRows(server)
    this.unfinishedTurns = { list: (since) => server.select('SELECT * FROM $schema.unfinished_turns($1)', since) }
    this.journal = journalRows(server)
    this.blobs = blobRows(server)
    this.close = close
    this.#server = server
    this.#tables = new PostgresTables(server)
    this.bulkWriter = bulkWriter(server, this.#tables, summarizer)
    this.#leases = new Leases(server, leaseMs)
  }

  /** It connects at the first query. A pool that was given is left open on closing. */
  static async open(
    given: string | PostgresPool,
    options: PostgresOptions,
    summarizer: Summarizer,
  ): Promise<PostgresBackend> {
    const own = typeof given === 'string' ? await poolFor(given) : undefined
    const pool = own ?? (given as PostgresPool)
    const {
      host = '',
      port = '',
      database = '',
      connectionString = `postgres://${host}:${port}/${database}`,
    } = fieldsOf(fieldsOf(pool).options) as Record<string, string>
    const name = `${withoutPasswords(connectionString).replace(/\?.*/s, '')}?schema=${options.schema}`
    // A connection that has gone silent never confirms that it is closed.
    const close = async (): Promise<void> => own && withDeadline(own.end(), CLOSE_MS, () => new Error()).catch(() => {})
    return new PostgresBackend(new Server(pool, name, options), options.leaseMs, summarizer, close)
  }

  async list(_?: AbortSignal, scope?: Scope): Promise<Listing> {
    return { sessions: (await this.#rowsIn(scope, 'header IS NOT NULL')).map(snapshotOf), problems: [] }
  }

  storeExists(): Promise<boolean> {
    return this.#server.exists()
  }

  async children({ scope }: { scope?: Scope } = {}): Promise<SessionHeader[]> {
    return (await this.#rowsIn(scope, `header LIKE '%"parentSession":%'`)).map(headerOf)
  }

  async has(id: string): Promise<boolean> {
    return (await this.#rowOf(id)) !== undefined
  }

  async peek(id: string): Promise<SessionSnapshot> {
    return snapshotOf((await this.#rowOf(id)) ?? notFound(id))
  }

  async owned(ids: readonly string[]): Promise<Set<string>> {
    const rows = await this.#server.select<{ id: string }>(
      `SELECT id FROM $schema.sessions WHERE id = ANY ($1) AND ${IS_OWNED}`,
      ids,
    )
    return new Set(rows.map(({ id }) => id))
  }

  read(id: string, options?: { ignoreSnapshot?: boolean }): Promise<StoredLog> {
    return readRows(this.#tables, id, this.#locationOf(id), options)
  }

  readTail(id: string, request: TailRequest): Promise<LogTail> {
    return readRowsTail(this.#tables, id, this.#locationOf(id), request)
  }

  async lock(id: string, { header, scope }: LockRequest): Promise<LogLock> {
    if (!isStorableId(id) || (!header && !(await this.storeExists()))) notFound(id)
    const { lease, opened } = await this.#leases.take(id, scope)
    let hasChanged = false
    const commit = async (addition: Addition<Buffer>): Promise<number> => {
      const { before, creates, length, tag, summary } = addition
      hasChanged = true
      const key = await lease.commit(addition)
      const { lastActivity, state } = summary
      const { header: json, incarnation } = creates ?? before!
      this.summaries.remember(id, { header: json, incarnation, length, tag, summary: state, lastActivity })
      return key
    }
    const remove = (): Promise<void> => {
      hasChanged = true
      this.summaries.remember(id)
      return lease.removeSession()
    }
    return new LockedRows(this.#tables, this.#summarizer, {
      location: this.#locationOf(id),
      lease,
      open: async () => (hasChanged ? this.#tables.open(id) : opened),
      commit,
      remove,
      release: () => lease.release(),
    })
  }

  async openSearchIndex(): Promise<SearchIndex> {
    return new PostgresIndex(this.#server, this.#tables)
  }

  #rowsIn(scope: Scope | undefined, condition: string): Promise<SessionRow[]> {
    const sql = `SELECT ${SESSION_COLUMNS} FROM $schema.sessions WHERE ${condition}`
    return scope ? this.#server.select(`${sql} AND tenant = $1`, tenantIn(scope)) : this.#server.select(sql)
  }

  async #rowOf(id: string): Promise<SessionRow | undefined> {
    const sql = `SELECT ${SESSION_COLUMNS} FROM $schema.sessions WHERE id = $1 AND header IS NOT NULL`
    return isStorableId(id) ? (await this.#server.select<SessionRow>(sql, id))[0] : undefined
  }

  #locationOf(id: string): SessionLocation {
    return { kind: 'postgres', path: `${this.identity}#${id}` }
  }
}
