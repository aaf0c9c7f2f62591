import { codeOf, messageOf, SessionFormatUnsupportedError, withoutPasswords } from '../../events/errors.ts'
import { SessionStorageError } from '../../store/errors.ts'
import { retry } from '../../store/retry.ts'
import { MIGRATIONS } from './migrations.ts'

interface Queryable {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>
}

interface Client extends Queryable {
  release(destroy?: boolean): void
  on(event: 'error', listener: () => void): unknown
  off(event: 'error', listener: () => void): unknown
}

/** The part of a `pg.Pool` that is used. */
export interface PostgresPool extends Queryable {
  connect(): Promise<Client>
}

export type Query = <Row>(sql: string, ...values: unknown[]) => Promise<Row[]>

const UNDEFINED_TABLE = '42P01'
const ignore = (): void => {}

/** A lost connection, a server that is starting or stopping or full, or a deadlock. The driver's own have no code. */
function mayPass(error: unknown): boolean {
  const code = codeOf(error)
  if (code === undefined) return /connect|timeout/i.test(messageOf(error))
  return /^(08|57P0[123]|53300|40001|40P01|ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN)/.test(String(code))
}

/** Queries in our schema. It keeps no state in a connection, so a transaction pooler works. */
export class Server {
  readonly name: string
  readonly #pool: PostgresPool
  readonly #schema: string
  readonly #reconnectMs: number
  #migrated: Promise<void> | undefined
  #hasConnected = false

  constructor(pool: PostgresPool, name: string, options: { schema: string; reconnectMs: number }) {
    this.#pool = pool
    this.name = name
    this.#schema = `"${options.schema}"`
    this.#reconnectMs = options.reconnectMs
  }

  /** `$schema` in the text stands for ours. The statement must be safe to run twice. */
  readonly query: Query = (sql, ...values) => this.persist((query) => query(sql, ...values))

  /** Runs the work again if the connection is lost, so it too must be safe to run twice. */
  async persist<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const attempt = async (): Promise<T> => {
      await (this.#migrated ??= this.#migrate())
      return work(this.#queryOn(this.#pool))
    }
    try {
      // A server that never answered is more likely a wrong address than a restart.
      return await retry(attempt, {
        waitMs: this.#reconnectMs,
        longestPauseMs: 250,
        mayPass: (error) => this.#hasConnected && mayPass(error),
      })
    } catch (error) {
      if (!this.#hasConnected) this.#migrated = undefined
      throw this.#explained(error)
    }
  }

  transaction<T>(work: (query: Query) => Promise<T>): Promise<T> {
    return this.persist(() => this.#inTransaction(work))
  }

  #queryOn(target: Queryable): Query {
    return async <Row>(sql: string, ...values: unknown[]) =>
      (await target.query(sql.replaceAll('$schema', this.#schema), values)).rows as Row[]
  }

  async #inTransaction<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const client = await this.#pool.connect()
    // A connection that breaks between queries would otherwise end the process.
    client.on('error', ignore)
    let isBroken = false
    try {
      // A process that is paused in here must not hold its locks for ever.
      await client.query(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'`)
      const result = await work(this.#queryOn(client))
      await client.query('COMMIT')
      return result
    } catch (error) {
      isBroken = true
      throw error
    } finally {
      if (!isBroken) client.off('error', ignore)
      client.release(isBroken)
    }
  }

  async #migrate(): Promise<void> {
    const versionIn = async (query: Query): Promise<number> => {
      const [{ version }] = (await query(
        'SELECT coalesce(max(version), 0) AS version FROM $schema.turnlog_migrations',
      )) as [{ version: number }]
      if (version <= MIGRATIONS.length) return version
      const reason = `the schema has layout ${version}, and this release knows ${MIGRATIONS.length}; upgrade turnlog`
      throw new SessionFormatUnsupportedError(reason, { kind: 'postgres', path: this.name })
    }
    const found = await versionIn(this.#queryOn(this.#pool)).catch((error: unknown) =>
      codeOf(error) === UNDEFINED_TABLE ? 0 : Promise.reject(error),
    )
    if (found < MIGRATIONS.length) {
      await this.#inTransaction(async (query) => {
        await query('SELECT pg_advisory_xact_lock(hashtext($1))', `turnlog ${this.#schema}`)
        // A role may own a schema that it has no right to create.
        if ((await query('SELECT FROM pg_namespace WHERE nspname = $1', this.#schema.slice(1, -1))).length === 0)
          await query('CREATE SCHEMA $schema')
        await query('CREATE TABLE IF NOT EXISTS $schema.turnlog_migrations (version integer PRIMARY KEY)')
        for (let version = await versionIn(query); version < MIGRATIONS.length; version++) {
          await query(MIGRATIONS[version]!)
          await query('INSERT INTO $schema.turnlog_migrations VALUES ($1)', version + 1)
        }
      })
    }
    this.#hasConnected = true
  }

  #explained(error: unknown): unknown {
    if (error instanceof Error && error.name.startsWith('Session')) return error
    // The driver's error can carry the connection string, so only its words and code are kept.
    const cause = Object.assign(new Error(withoutPasswords(messageOf(error) || String(codeOf(error)))), {
      code: codeOf(error),
    })
    return new SessionStorageError(`could not use ${this.name}`, cause)
  }
}
