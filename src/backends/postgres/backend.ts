import { type SessionLocation, withoutPasswords } from '../../events/errors.ts'
import { fieldsOf } from '../../events/json.ts'
import type {
  Backend,
  BlobShelf,
  Claim,
  ClaimRequest,
  Listing,
  Notes,
  SessionSnapshot,
  StoredLog,
  UpkeepClaim,
} from '../../store/backend.ts'
import { SessionNotFoundError } from '../../store/errors.ts'
import type { SearchIndex } from '../../store/search-index.ts'
import { claimedRows, rewriteOf } from '../rows/owned-rows.ts'
import { readRows } from '../rows/row-log.ts'
import { checkHeader, type Commit, isStorableId, notFound, type SessionRow, snapshotOf } from '../rows/tables.ts'
import { blobRows } from './blob-rows.ts'
import { Leases } from './leases.ts'
import { noteRows } from './note-rows.ts'
import { PostgresIndex } from './search-index.ts'
import { type PostgresPool, Server } from './server.ts'
import { IS_OWNED, PostgresTables, SESSION_COLUMNS } from './tables.ts'

const CONNECT_MS = 10_000

export interface PostgresOptions {
  readonly schema: string
  readonly leaseMs: number
  readonly reconnectMs: number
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
export class PostgresBackend implements Backend {
  readonly identity: string
  readonly notes: Notes
  readonly blobs: BlobShelf
  readonly checkHeader = checkHeader
  readonly close: () => Promise<void>
  readonly #server: Server
  readonly #tables: PostgresTables
  readonly #leases: Leases

  private constructor(server: Server, leaseMs: number, close: () => Promise<void>) {
    this.identity = server.name
    this.notes = noteRows(server)
    this.blobs = blobRows(server)
    this.close = close
    this.#server = server
    this.#tables = new PostgresTables(server)
    this.#leases = new Leases(server, leaseMs)
  }

  /** It connects at the first query. A pool that was given is left open on closing. */
  static async open(given: string | PostgresPool, options: PostgresOptions): Promise<PostgresBackend> {
    const own = typeof given === 'string' ? await poolFor(given) : undefined
    const pool = own ?? (given as PostgresPool)
    const {
      host = '',
      port = '',
      database = '',
      connectionString = `postgres://${host}:${port}/${database}`,
    } = fieldsOf(fieldsOf(pool).options) as Record<string, string>
    const name = `${withoutPasswords(connectionString).replace(/\?.*/s, '')}?schema=${options.schema}`
    return new PostgresBackend(new Server(pool, name, options), options.leaseMs, async () => own?.end())
  }

  async list(): Promise<Listing> {
    const rows = await this.#server.query<SessionRow>(
      `SELECT ${SESSION_COLUMNS} FROM $schema.sessions WHERE header IS NOT NULL`,
    )
    return { sessions: rows.map(snapshotOf), problems: [] }
  }

  async has(id: string): Promise<boolean> {
    return (await this.#rowOf(id)) !== undefined
  }

  async peek(id: string): Promise<SessionSnapshot> {
    return snapshotOf((await this.#rowOf(id)) ?? notFound(id))
  }

  async owned(ids: readonly string[]): Promise<Set<string>> {
    const rows = await this.#server.query<{ id: string }>(
      `SELECT id FROM $schema.sessions WHERE id = ANY ($1) AND ${IS_OWNED}`,
      ids,
    )
    return new Set(rows.map(({ id }) => id))
  }

  read(id: string, options?: { ignoreCheckpoint?: boolean }): Promise<StoredLog> {
    return readRows(this.#tables, id, this.#locationOf(id), options)
  }

  async claim(id: string, { header, isFreshId }: ClaimRequest): Promise<Claim> {
    if (!isStorableId(id)) throw new SessionNotFoundError(id)
    const lease = await this.#leases.take(id)
    try {
      const opened = isFreshId ? undefined : await this.#tables.open(id)
      if (!opened && !header) throw new SessionNotFoundError(id)
      const commit: Commit<Buffer> = (addition) => lease.commit(addition)
      return {
        ...claimedRows({ tables: this.#tables, commit, location: this.#locationOf(id) }, opened),
        confirm: () => lease.confirm(),
        lapse: () => lease.lapse(),
        release: () => lease.release(),
      }
    } catch (error) {
      await lease.release()
      throw error
    }
  }

  async claimForUpkeep(id: string): Promise<UpkeepClaim> {
    if (!(await this.has(id))) notFound(id)
    const lease = await this.#leases.take(id)
    return {
      replace: async (replacement) => ({
        isReplaced: (await lease.commit(await rewriteOf(this.#tables, replacement))) > 0,
      }),
      remove: () => lease.removeSession(),
      release: () => lease.release(),
    }
  }

  async openSearchIndex(): Promise<SearchIndex> {
    return new PostgresIndex(this.#server)
  }

  async #rowOf(id: string): Promise<SessionRow | undefined> {
    const sql = `SELECT ${SESSION_COLUMNS} FROM $schema.sessions WHERE id = $1 AND header IS NOT NULL`
    return isStorableId(id) ? (await this.#server.query<SessionRow>(sql, id))[0] : undefined
  }

  #locationOf(id: string): SessionLocation {
    return { kind: 'postgres', path: `${this.identity}#${id}` }
  }
}
