import { setTimeout as sleep } from 'node:timers/promises'
import { parseWithinHeap } from '../../events/heap-guard.ts'
import { encodeLines, isChunkLine, type LinePiece, linesOf, typeOfLine } from '../../events/lines.ts'
import type { Batch, OpenedRows, Prefix, SessionRow, SnapshotRow, Tables } from '../rows/tables.ts'
import { ExpansionLimitError, zstd } from '../zstd.ts'
import type { RecordHint } from '../../session/event-log.ts'
import { type LogRow, openedIn } from './log-rows.ts'
import { hasPrefix, type Query, WITHOUT_SYNC } from './query.ts'
import type { Server } from './server.ts'

type Current = Prefix & Pick<SessionRow, 'key'>

/** The driver gives a bigint as a string, and a float as a number. */
export const SESSION_COLUMNS = 'key::float8, header, incarnation, length::float8, size::float8, tag::float8'
export const IS_OWNED = 'lease_ends > clock_timestamp()'

/** Decoding together is quicker. Batches that are each within the limit of expansion can pass it together, though. */
function* textsOf(bodies: readonly Buffer[]): Generator<Buffer> {
  if (bodies.length === 0) return
  let together: Buffer
  try {
    together = zstd().decompress(Buffer.concat(bodies))
  } catch (error) {
    if (!(error instanceof ExpansionLimitError)) throw error
    for (const body of bodies) yield zstd().decompress(body)
    return
  }
  yield together
}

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

  *decode(bodies: Buffer[], { skipChunks, types }: RecordHint = {}): Generator<unknown> {
    for (const text of textsOf(bodies)) {
      for (const line of linesOf(text)) {
        const type = types && typeOfLine(line)
        if (type === undefined ? !skipChunks || !isChunkLine(line) : types?.has(type)) yield parseWithinHeap(line)
      }
    }
  }

  batches(
    { key, incarnation, length, tag }: SessionRow,
    from: number,
    to: number,
    limit: number,
  ): Promise<Batch<Buffer>[]> {
    const sql = `
      SELECT first_seq::float8 AS "firstSeq", end_seq::float8 AS "endSeq", body, tag::float8 FROM $schema.batches
      WHERE session = $1 AND end_seq > $3 AND end_seq <= (SELECT min(end_seq) FROM $schema.batches WHERE session = $1 AND end_seq >= $4)
        AND EXISTS (SELECT FROM $schema.sessions s WHERE key = $1 AND ${hasPrefix('$2', '$6', '$7')})
      ORDER BY end_seq LIMIT $5`
    return this.#server.query(sql, key, incarnation, from, to, limit, length, tag)
  }

  async hasPrefix(key: number, { incarnation, length, tag }: Prefix): Promise<boolean> {
    const sql = `SELECT FROM $schema.sessions s WHERE key = $1 AND ${hasPrefix('$2', '$3', '$4')}`
    return (await this.#server.query(sql, key, incarnation, length, tag)).length > 0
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
          'SELECT key::float8, incarnation, length::float8, tag::float8 FROM $schema.sessions WHERE key = ANY ($1)',
          [...keys],
        )
      }),
    }
    keys.add(key)
    return (await this.#poll.rows).find((row) => row.key === key)
  }

  /** One statement, so that the row, its snapshot and its batches are of one instant. */
  async open(id: string): Promise<Omit<OpenedRows<Buffer>, 'location'> | undefined> {
    return openedIn(await this.#server.select<LogRow>('SELECT * FROM $schema.open_log($1)', id))
  }

  async tail(id: string, before: number, turns: number): Promise<Omit<OpenedRows<Buffer>, 'location'> | undefined> {
    const sql = 'SELECT * FROM $schema.read_tail($1, $2, $3)'
    const opened = openedIn(await this.#server.select<LogRow>(sql, id, before, turns))
    opened?.batches?.reverse()
    return opened
  }

  saveSnapshot(
    { key, incarnation, length, tag }: SessionRow,
    { seq, state, extendsSeq, surface }: SnapshotRow,
  ): Promise<boolean> {
    const nodes = Buffer.concat(surface).toString('latin1')
    const sameLog = `SELECT key FROM $schema.sessions s WHERE key = $1 AND ${hasPrefix('$2', '$3', '$4')} FOR KEY SHARE`
    const save = async (query: Query): Promise<boolean> => {
      const identity = [key, incarnation, length, tag]
      if (extendsSeq === undefined)
        await query(`DELETE FROM $schema.checkpoints WHERE session = (${sameLog})`, ...identity)
      const sql = `
        WITH same AS (${sameLog}),
        extended AS (UPDATE $schema.checkpoints SET seq = $5, state = $6 WHERE session = (TABLE same) AND seq = $7 RETURNING session),
        made AS (INSERT INTO $schema.checkpoints SELECT key, $5, $6 FROM same WHERE $7 IS NULL ON CONFLICT DO NOTHING RETURNING session),
        saved AS (TABLE extended UNION ALL TABLE made),
        nodes AS (INSERT INTO $schema.surfaces SELECT session, $5, $8 FROM saved WHERE $8 <> '')
        SELECT ${WITHOUT_SYNC} FROM saved`
      return (await query(sql, ...identity, seq, state, extendsSeq, nodes)).length > 0
    }
    return this.#server.run(save, { isTransaction: extendsSeq === undefined, isOptional: true })
  }
}
