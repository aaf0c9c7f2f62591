import { SessionLockedError, SessionOwnershipLostError } from '../../contract/errors.ts'
import { type Addition, labelsOf, randomTag, tenantIn } from '../rows/tables.ts'
import type { Scope } from '../../contract/scope.ts'
import { type LogRow, openedIn } from './log-rows.ts'
import { type Query, WITH_SYNC } from './query.ts'
import type { Server } from './server.ts'

const SHORTEST_HEARTBEAT_TIMEOUT_MS = 250
const LEASE_END = `clock_timestamp() + $1::integer * interval '1 ms'`

/** The right to write one session, for as long as nobody has taken it after it ran out. */
export class Lease {
  readonly key: number
  readonly fence: number
  readonly #id: string
  readonly #leases: Leases
  /** On this process's clock, from before the statement that last renewed it. */
  renewedAt: number
  #attempts = 0
  #isUnsettled = false

  constructor(leases: Leases, id: string, row: { key: number; fence: number }, renewedAt: number) {
    this.#leases = leases
    this.#id = id
    this.key = row.key
    this.fence = row.fence
    this.renewedAt = renewedAt
  }

  async commit(addition: Addition<Buffer>): Promise<number> {
    const { before, batches, length, size, tag, summary, creates, replaces, unfinishedTurn } = addition
    const { server, leaseMs } = this.#leases
    const expected = before?.length ?? 0
    const parent = creates?.parent?.length ? creates.parent : undefined
    let end = 0
    const seqs = `{${[parent?.length ?? expected, ...batches.map(({ endSeq }) => endSeq)].join()}}`
    const offsets = `{${[0, ...batches.map(({ body }) => (end += body.length))].join()}}`
    const turns = `{${batches.map((batch) => batch.turns).join()}}`
    const bodies = batches.length === 1 ? batches[0]!.body : Buffer.concat(batches.map(({ body }) => body))
    const content: unknown[] = [leaseMs, expected, length, size, tag, seqs, offsets, turns, bodies]
    content.push(summary.lastActivity, summary.inTurn, labelsOf(summary), summary.state, unfinishedTurn)
    if (creates) content.push(creates.header, creates.incarnation, creates.tenant)
    if (parent) content.push(parent.row.key, parent.row.incarnation, parent.row.length, parent.row.tag)
    const sql = `SELECT $schema.append_batch($1, $2, $3, $4, ${content.map((_, index) => `$${index + 5}`).join()}) AS stored`
    const startedAt = Date.now()
    const append = async (query: Query): Promise<void> => {
      // To the function, a replacement is a retry from seq 0.
      const isRetry = this.#isUnsettled || replaces === true
      this.#isUnsettled = true
      if (replaces) {
        // This waits for any fork that is copying the old rows, which the function's own update would not.
        await query('SELECT FROM $schema.sessions WHERE key = $1 FOR UPDATE', this.key)
        await query('DELETE FROM $schema.checkpoints WHERE session = $1', this.key)
        await query('DELETE FROM $schema.search_states WHERE session = $1', this.key)
      }
      const [result] = await query<{ stored: boolean }>(
        sql,
        this.key,
        this.fence,
        ++this.#attempts,
        isRetry,
        ...content,
      )
      if (!result?.stored) throw this.#lost(parent && ', or its parent was replaced or deleted before it was stored')
    }
    await server.run(append, { isTransaction: replaces })
    this.#isUnsettled = false
    this.renewedAt = startedAt
    return this.key
  }

  /** Asks the server only if the lease may have run out, as after a pause. */
  async confirm(): Promise<void> {
    if (Date.now() - this.renewedAt > this.#leases.leaseMs / 2 && (await this.#leases.renew([this])) === 0)
      throw this.#lost()
  }

  async removeSession(): Promise<void> {
    await this.#leases.server.transaction(async (query) => {
      await query(WITH_SYNC)
      const removed = await query(
        'DELETE FROM $schema.sessions WHERE key = $1 AND fence = $2 RETURNING key',
        this.key,
        this.fence,
      )
      if (removed.length > 0) await query('DELETE FROM $schema.batches WHERE session = $1', this.key)
      else if ((await query('SELECT FROM $schema.sessions WHERE id = $1', this.#id)).length > 0) throw this.#lost()
    })
  }

  async lapse(): Promise<void> {
    await this.#leases.server.query(
      `UPDATE $schema.sessions SET lease_ends = '-infinity' WHERE key = $1 AND fence = $2`,
      this.key,
      this.fence,
    )
    this.renewedAt = 0
  }

  /** If the server cannot be reached, the lease simply runs out. */
  async release(): Promise<void> {
    this.#leases.forget(this)
    await this.#leases.server.query('SELECT $schema.release_log($1, $2)', this.key, this.fence).catch(() => {})
  }

  #lost(otherCause = ''): SessionOwnershipLostError {
    return new SessionOwnershipLostError(
      this.#id,
      `its lease ran out and another writer took it, or a backup was restored${otherCause}`,
    )
  }
}

/** The leases of one store. They run on the server's clock, and one statement renews them all. */
export class Leases {
  readonly server: Server
  readonly leaseMs: number
  readonly #held = new Set<Lease>()
  #heartbeat: NodeJS.Timeout | undefined
  #isRenewing = false

  constructor(server: Server, leaseMs: number) {
    this.server = server
    this.leaseMs = leaseMs
  }

  /** Also gives the log as it stands under the lease, if there is one. */
  async take(id: string, scope: Scope | undefined): Promise<{ lease: Lease; opened: ReturnType<typeof openedIn> }> {
    const startedAt = Date.now()
    // The fence is random, because a sequence would hand out old numbers again after a backup is restored.
    // It also lets a second try succeed if the first one did and its answer was lost.
    const fence = randomTag()
    const sql = 'SELECT * FROM $schema.lock_log($1, $2, $3, $4)'
    const [key, ...log] = await this.server.query<LogRow>(sql, id, fence, this.leaseMs, tenantIn(scope))
    if (!key) throw new SessionLockedError(id)
    const lease = new Lease(this, id, { key: Number(key.fields), fence }, startedAt)
    this.#held.add(lease)
    this.#heartbeat ??= setInterval(() => void this.#beat(), this.leaseMs / 3).unref()
    return { lease, opened: openedIn(log) }
  }

  /** Resolves to how many of them still held. */
  async renew(leases: readonly Lease[], query: Query = this.server.query): Promise<number> {
    const startedAt = Date.now()
    const sql = `
      UPDATE $schema.sessions s SET lease_ends = ${LEASE_END} FROM unnest($2::bigint[], $3::bigint[]) AS held (key, fence)
      WHERE s.key = held.key AND s.fence = held.fence RETURNING s.fence`
    const rows = await query<{ fence: number }>(
      sql,
      this.leaseMs,
      leases.map(({ key }) => key),
      leases.map(({ fence }) => fence),
    )
    const renewed = new Set(rows.map(({ fence }) => Number(fence)))
    for (const lease of leases) if (renewed.has(lease.fence)) lease.renewedAt = startedAt
    return renewed.size
  }

  forget(lease: Lease): void {
    this.#held.delete(lease)
    if (this.#held.size > 0) return
    clearInterval(this.#heartbeat)
    this.#heartbeat = undefined
  }

  /** A failure here is found by the next write or flush. */
  async #beat(): Promise<void> {
    const due = [...this.#held].filter(({ renewedAt }) => renewedAt > 0 && Date.now() - renewedAt > this.leaseMs / 6)
    if (this.#isRenewing || due.length === 0) return
    this.#isRenewing = true
    const timeoutMs = Math.max(SHORTEST_HEARTBEAT_TIMEOUT_MS, this.leaseMs / 4)
    const beat = (): Promise<number> => this.server.attempt(timeoutMs, (query) => this.renew(due, query))
    // After a silent connection, the second attempt gets a new one while the leases still hold.
    await beat()
      .catch(beat)
      .catch(() => {})
    this.#isRenewing = false
  }
}
