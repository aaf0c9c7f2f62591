import { setTimeout as sleep } from 'node:timers/promises'
import { encodeLines, type LinePiece, linesOf } from '../../events/lines.ts'
import type { Batch, CheckpointRow, OpenedRows, SessionRow, Tables } from '../rows/tables.ts'
import { zstd } from '../zstd.ts'
import type { Server } from './server.ts'

type Current = Pick<SessionRow, 'key' | 'incarnation' | 'length'>

/** The driver gives a bigint as a string, and a float as a number. */
export const SESSION_COLUMNS = 'key::float8, header, incarnation, length::float8, size::float8'
export const IS_OWNED = 'lease_ends > clock_timestamp()'

export class PostgresTables implements Tables<Buffer> {
  readonly isRemote = true
  readonly #server: Server
  #poll: { keys: Set<number>; rows: Promise<Current[]> } | undefined

  constructor(server: Server) {
    this.#server = server
  }

  encode(piece: LinePiece): Buffer | Promise<Buffer> {
    return zstd().compress(encodeLines(piece))
  }

  decode(bodies: Buffer[]): unknown[] {
    return Array.from(linesOf(zstd().decompress(Buffer.concat(bodies))), (line): unknown => JSON.parse(line))
  }

  batches({ key, incarnation }: SessionRow, from: number, to: number, limit: number): Promise<Batch<Buffer>[]> {
    const sql = `
      SELECT first_seq::float8 AS "firstSeq", end_seq::float8 AS "endSeq", body FROM $schema.batches
      WHERE session = $1 AND end_seq > $3 AND end_seq <= (SELECT min(end_seq) FROM $schema.batches WHERE session = $1 AND end_seq >= $4)
        AND EXISTS (SELECT FROM $schema.sessions WHERE key = $1 AND incarnation = $2)
      ORDER BY end_seq LIMIT $5`
    return this.#server.query(sql, key, incarnation, from, to, limit)
  }

  async boundary({ key }: SessionRow, length: number): Promise<number> {
    const sql =
      'SELECT coalesce(max(end_seq), 0)::float8 AS seq FROM $schema.batches WHERE session = $1 AND end_seq <= $2'
    return (await this.#server.query<{ seq: number }>(sql, key, length))[0]!.seq
  }

  /** Followers that ask within a millisecond share one query. */
  async current({ key }: SessionRow): Promise<Current | undefined> {
    const keys = this.#poll?.keys ?? new Set()
    this.#poll ??= {
      keys,
      rows: sleep(1).then(() => {
        this.#poll = undefined
        return this.#server.query<Current>(
          'SELECT key::float8, incarnation, length::float8 FROM $schema.sessions WHERE key = ANY ($1)',
          [...keys],
        )
      }),
    }
    keys.add(key)
    return (await this.#poll.rows).find((row) => row.key === key)
  }

  /** One statement, so that the row, its checkpoint and the surface are of one instant. */
  async open(id: string): Promise<Omit<OpenedRows, 'location'> | undefined> {
    const sql = `
      SELECT ${SESSION_COLUMNS}, ${IS_OWNED} AS "hasOwner", c.seq::float8, c.state,
        (SELECT string_agg(nodes, '' ORDER BY seq) FROM $schema.surfaces WHERE session = s.key) AS surface
      FROM $schema.sessions s LEFT JOIN $schema.checkpoints c ON c.session = s.key WHERE id = $1 AND header IS NOT NULL`
    const [found] = await this.#server.query<
      SessionRow & { hasOwner: boolean; seq: number; state: string | null; surface: string | null }
    >(sql, id)
    if (!found) return undefined
    const { hasOwner, seq, state, surface, ...row } = found
    return {
      row,
      hasOwner,
      checkpoint: state === null ? undefined : { seq, state, readSurface: () => Buffer.from(surface ?? '', 'latin1') },
    }
  }

  saveCheckpoint(
    { key, incarnation }: SessionRow,
    { seq, state, extendsSeq, surface }: CheckpointRow,
  ): Promise<boolean> {
    return this.#server.transaction(async (query) => {
      if (extendsSeq === undefined) await query('DELETE FROM $schema.checkpoints WHERE session = $1', key)
      const sql = `
        WITH extended AS (UPDATE $schema.checkpoints SET seq = $3, state = $4 WHERE session = $1 AND seq = $5 RETURNING session),
        made AS (
          INSERT INTO $schema.checkpoints SELECT key, $3, $4 FROM $schema.sessions WHERE key = $1 AND incarnation = $2 AND $5 IS NULL
          ON CONFLICT DO NOTHING RETURNING session
        ), saved AS (TABLE extended UNION ALL TABLE made),
        nodes AS (INSERT INTO $schema.surfaces SELECT session, $3, $6 FROM saved WHERE $6 <> '')
        SELECT set_config('synchronous_commit', 'off', true) FROM saved`
      return (
        (await query(sql, key, incarnation, seq, state, extendsSeq, Buffer.concat(surface).toString('latin1'))).length >
        0
      )
    })
  }
}
