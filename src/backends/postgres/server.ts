import { setTimeout as sleep } from 'node:timers/promises'
import { SessionStorageError } from '../../contract/errors.ts'
import { codeOf, messageOf, TurnlogError, withoutPasswords } from '../../events/errors.ts'
import { Connections, type Deadlines, type PostgresPool, QueryTimeoutError, type RawQuery } from './connections.ts'
import { layoutOf, LAYOUT_VERSION, migrate } from './layout.ts'
import type { Query } from './query.ts'

export const CONNECT_MS = 10_000
const LONGEST_PAUSE_MS = 250
/** A statement that timed out may be slow rather than lost, so each of its next attempts gets this much longer. */
const TIMEOUT_GROWTH = 4
const MOST_TIMEOUTS = 3
const MIGRATION_MS = 60 * 60_000
const READ_ONLY = '25006'

export interface ServerOptions {
  readonly schema: string
  readonly reconnectMs: number
  readonly queryTimeoutMs: number
}

export interface RunOptions {
  readonly isTransaction?: boolean
  /** The work only writes derived data, so it gives up at once on a server that is read-only. */
  readonly isOptional?: boolean
}

/**
 * A lost connection, a server that is starting, stopping, full or read-only during a failover, or a deadlock. The
 * driver's own errors have no code.
 */
function isTransient(error: unknown): boolean {
  const code = codeOf(error)
  if (code === undefined) return !(error instanceof TurnlogError) && /connect|timeout/i.test(messageOf(error))
  return /^(08|25006|57P0[123]|53300|40001|40P01|ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN)/.test(String(code))
}

/** Queries in our schema. It keeps no state in a connection, so a transaction pooler works. */
export class Server {
  readonly name: string
  readonly #connections: Connections
  readonly #options: ServerOptions
  readonly #schema: string
  #hasLayout = false
  #checking: Promise<number> | undefined
  #migrating: Promise<void> | undefined
  #hasConnected = false

  constructor(pool: PostgresPool, name: string, options: ServerOptions) {
    this.#connections = new Connections(pool)
    this.name = name
    this.#options = options
    this.#schema = `"${options.schema}"`
  }

  /** Makes the schema if it is absent. The statement must be safe to run twice. */
  readonly query: Query = (sql, ...values) => this.run((query) => query(sql, ...values))

  /** As `query`, but where there is no schema it makes none, and gives no rows. */
  readonly select: Query = async (sql, ...values) =>
    this.#hasLayout || (await this.exists()) ? this.query(sql, ...values) : []

  /** Whether the schema has been made. */
  async exists(): Promise<boolean> {
    return this.#hasLayout || (await this.#retrying((deadlines) => this.#checkLayout(deadlines))) > 0
  }

  /** Runs the work again if the connection is lost, so it must be safe to run twice. */
  run<T>(work: (query: Query) => Promise<T>, { isTransaction, isOptional }: RunOptions = {}): Promise<T> {
    return this.#retrying(async (deadlines) => {
      if (!this.#hasLayout) await this.#ensureLayout(deadlines)
      return isTransaction ? this.#transaction(deadlines, work) : this.#statements(deadlines, work)
    }, isOptional)
  }

  transaction<T>(work: (query: Query) => Promise<T>, options?: RunOptions): Promise<T> {
    return this.run(work, { ...options, isTransaction: true })
  }

  /** One attempt that gives up early, for work that is of no use if it comes late. */
  attempt<T>(milliseconds: number, work: (query: Query) => Promise<T>): Promise<T> {
    const queryMs = Math.min(milliseconds, this.#options.queryTimeoutMs)
    return this.#statements({ connectMs: milliseconds, queryMs }, work)
  }

  async #retrying<T>(attempt: (deadlines: Deadlines) => Promise<T>, isOptional = false): Promise<T> {
    const { queryTimeoutMs, reconnectMs } = this.#options
    let giveUpAt: number | undefined
    for (let timeouts = 0, pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      const startedAt = Date.now()
      try {
        return await attempt({ connectMs: CONNECT_MS, queryMs: queryTimeoutMs * TIMEOUT_GROWTH ** timeouts })
      } catch (error) {
        giveUpAt ??= startedAt + reconnectMs
        // A server that never answered is more likely a wrong address than a restart.
        const isRetryable = this.#hasConnected && isTransient(error) && !(isOptional && codeOf(error) === READ_ONLY)
        const hasTime = error instanceof QueryTimeoutError ? ++timeouts < MOST_TIMEOUTS : Date.now() < giveUpAt
        if (!isRetryable || !hasTime) throw this.#explained(error)
      }
      await sleep(pauseMs * (0.5 + Math.random()))
    }
  }

  #inSchema(query: RawQuery): Query {
    return <Row>(sql: string, ...values: unknown[]) =>
      query(sql.replaceAll('$schema', this.#schema), values) as Promise<Row[]>
  }

  #statements<T>(deadlines: Deadlines, work: (query: Query) => Promise<T>): Promise<T> {
    return this.#connections.use(deadlines, (query) => work(this.#inSchema(query)))
  }

  #transaction<T>(deadlines: Deadlines, work: (query: Query) => Promise<T>): Promise<T> {
    const transact = async (query: RawQuery): Promise<T> => {
      // A process that is paused in here must not hold its locks for ever.
      await query(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'`)
      const result = await work(this.#inSchema(query))
      await query('COMMIT')
      return result
    }
    return this.#connections.use(deadlines, transact, true)
  }

  #checkLayout(deadlines: Deadlines): Promise<number> {
    const check = async (query: Query): Promise<number> => {
      const layout = await layoutOf(query, this.name)
      this.#hasConnected = true
      this.#hasLayout ||= layout === LAYOUT_VERSION
      return layout
    }
    return (this.#checking ??= this.#statements(deadlines, check).finally(() => (this.#checking = undefined)))
  }

  async #ensureLayout(deadlines: Deadlines): Promise<void> {
    if ((await this.#checkLayout(deadlines)) === LAYOUT_VERSION) return
    const { schema } = this.#options
    await (this.#migrating ??= this.#transaction({ ...deadlines, queryMs: MIGRATION_MS }, (query) =>
      migrate(query, schema, this.name),
    ).finally(() => (this.#migrating = undefined)))
    this.#hasLayout = true
  }

  #explained(error: unknown): unknown {
    if (error instanceof TurnlogError) return error
    // The driver's error can carry the connection string, so only its words and code are kept.
    const cause = Object.assign(new Error(withoutPasswords(messageOf(error) || String(codeOf(error)))), {
      code: codeOf(error),
    })
    return new SessionStorageError(`could not use ${this.name}`, cause)
  }
}
