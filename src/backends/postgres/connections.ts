import { codeOf } from '../../events/errors.ts'

interface Client {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>
  release(destroy?: boolean): void
  on(event: 'error', listener: () => void): unknown
  off(event: 'error', listener: () => void): unknown
}

/** The part of a `pg.Pool` that is used. */
export interface PostgresPool {
  connect(): Promise<Client>
}

export type RawQuery = (text: string, values?: unknown[]) => Promise<unknown[]>

export interface Deadlines {
  readonly connectMs: number
  readonly queryMs: number
}

const PING_MS = 1000
/** A statement gets more time for what it sends, as if over a link of one megabyte a second. */
const SENT_BYTES_PER_MS = 1000
const LONGEST_TIMER_MS = 2 ** 31 - 1

export class QueryTimeoutError extends Error {
  readonly code = 'ETIMEDOUT'
}

const ignore = (): void => {}

const sizeOf = (values: readonly unknown[] = []): number =>
  values.reduce<number>(
    (sum, value) => sum + (typeof value === 'string' || Buffer.isBuffer(value) ? value.length : 0),
    0,
  )

export function withDeadline<T>(work: Promise<T>, milliseconds: number, expired: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    let isSettled = false
    // After a blocked event loop, timers run before sockets are read, so an answer that has arrived gets its turn first.
    const expire = (): void => void setImmediate(() => isSettled || reject(expired()))
    const timer = setTimeout(expire, Math.min(milliseconds, LONGEST_TIMER_MS))
    work.then(resolve, reject).finally(() => {
      isSettled = true
      clearTimeout(timer)
    })
  })
}

/** Borrows a pool's connections, with a deadline on every step, because a connection can go silent without closing. */
export class Connections {
  readonly #pool: PostgresPool
  /** How many queries have timed out. What silenced one connection has probably silenced all that were open then. */
  #timeouts = 0
  /** The number of timeouts when each connection last answered. */
  readonly #answeredAt = new WeakMap<Client, number>()

  constructor(pool: PostgresPool) {
    this.#pool = pool
  }

  /** Runs work on one connection. With `isTransaction`, any failure closes the connection, which rolls the work back. */
  async use<T>(deadlines: Deadlines, work: (query: RawQuery) => Promise<T>, isTransaction = false): Promise<T> {
    const client = await this.#borrow(deadlines.connectMs)
    const query: RawQuery = async (text, values) => {
      const milliseconds = deadlines.queryMs + Math.floor(sizeOf(values) / SENT_BYTES_PER_MS)
      const expired = (): Error => {
        this.#timeouts++
        return new QueryTimeoutError(`no answer came within ${milliseconds} ms; see the option queryTimeoutMs`)
      }
      const { rows } = await withDeadline(client.query(text, values), milliseconds, expired)
      this.#answeredAt.set(client, this.#timeouts)
      return rows
    }
    let isUsable = true
    try {
      return await work(query)
    } catch (error) {
      // Only a data or access error leaves the connection fit for use. After a failover, a new one has to find the primary.
      isUsable = !isTransaction && /^(22|23|42)...$/.test(String(codeOf(error)))
      throw error
    } finally {
      if (isUsable) client.off('error', ignore)
      client.release(!isUsable)
    }
  }

  async #borrow(connectMs: number): Promise<Client> {
    const deadline = Date.now() + connectMs
    const expired = (): Error => new Error(`no connection was made within ${connectMs} ms`)
    do {
      const connecting = this.#pool.connect()
      const client = await withDeadline(connecting, deadline - Date.now(), expired).catch((error: unknown) => {
        connecting.then((late) => late.release(), ignore)
        throw error
      })
      // A connection that breaks between queries would otherwise end the process.
      client.on('error', ignore)
      if (this.#timeouts === 0 || (await this.#isTrusted(client))) return client
      client.release(true)
    } while (Date.now() < deadline)
    throw expired()
  }

  /** A connection from before the last timeout is not trusted, and one that is new to us has to answer first. */
  async #isTrusted(client: Client): Promise<boolean> {
    const answeredAt = this.#answeredAt.get(client)
    if (answeredAt === this.#timeouts) return true
    // With a query in flight, the driver cuts the connection off instead of waiting for it to close politely.
    const ping = client.query('SELECT').then(
      () => true,
      () => false,
    )
    return answeredAt === undefined && withDeadline(ping, PING_MS, () => new Error()).catch(() => false)
  }
}
