import { randomUUID } from 'node:crypto'
import { checkHeapHolds, parseWithinHeap } from '../../events/heap-guard.ts'
import type { LinePiece } from '../../events/lines.ts'
import { SessionExistsError, SessionOwnershipLostError } from '../../contract/errors.ts'
import type { UnfinishedTurn } from '../../contract/unfinished-turns.ts'
import type { Addition, Batch, Prefix, SavedSnapshot, SnapshotRow, SessionRow, Tables } from '../rows/tables.ts'
import { labelsOf } from '../rows/tables.ts'
import type { Connection } from './connection.ts'
import type { Database } from './driver.ts'

/** A batch's position is its session's key and its end seq in one integer, so that a write touches no second index. */
const at = (session: string, seq: string): string => `(CAST(${session} AS INTEGER) << 32) + CAST(${seq} AS INTEGER)`
const BYTES_AT_ONCE = 16 * 1024 * 1024
const END_SEQ = 'position & 0xffffffff'

const SELECT_LOG = 'SELECT key, header, incarnation, length, size, tag, summary FROM logs WHERE id = ?'
const SELECT_UNFINISHED = 'SELECT id, unfinished_turn AS turn FROM logs WHERE id = ?'
const INSERT_LOG = `
  INSERT OR IGNORE INTO logs (length, size, tag, in_turn, labels, summary, last_activity, id, header, incarnation, tenant)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
const UPDATE_LOG = `
  UPDATE logs SET length = ?, size = ?, tag = ?, in_turn = ?, labels = ?, summary = ?
  WHERE key = ? AND incarnation = ? AND length = ? AND tag = ?`

/** Steps back one batch at a time from the one that holds the seq before `before`, until enough turns have begun. */
const SELECT_TAIL = `
  WITH RECURSIVE back (position, turns) AS (
    SELECT (SELECT min(position) FROM batches WHERE position >= ${at('?', '?')}) + 1, 0
    UNION ALL
    SELECT b.position, back.turns + b.turns FROM back JOIN batches b
      ON b.position = (SELECT max(position) FROM batches WHERE position < back.position AND position > ${at('?', '0')})
    WHERE back.turns < ? LIMIT 8192
  )
  SELECT first_seq AS firstSeq, ${END_SEQ} AS endSeq, records AS body, tag FROM batches
  WHERE position >= (SELECT min(position) FROM back) AND position < (SELECT max(position) FROM back) ORDER BY position`

function hasPrefix(database: Database, key: number, { incarnation, length, tag }: Prefix): boolean {
  const sql = `
    SELECT 1 FROM logs s WHERE key = ? AND incarnation = ?
      AND (? = 0 OR EXISTS (SELECT 1 FROM batches b WHERE position = ${at('s.key', '?')} AND b.tag = ?))`
  return database.get(sql, key, incarnation, length, length, tag) !== undefined
}

export function removeSession(database: Database, id: string): void {
  const key = database.get<SessionRow>('DELETE FROM logs WHERE id = ? RETURNING key', id)?.key ?? 0
  database.run(`DELETE FROM batches WHERE position BETWEEN ${at('?', '0')} AND ${at('?', '0xffffffff')}`, key, key)
  for (const table of ['checkpoints', 'surfaces']) database.run(`DELETE FROM ${table} WHERE session = ?`, key)
  database.run('DELETE FROM notes WHERE id = ?', id)
}

export class SqliteTables implements Tables<string> {
  readonly isRemote = false
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  encode({ lines }: LinePiece): string {
    return `[${lines.join(',')}]`
  }

  *decode(bodies: string[]): Generator<unknown> {
    for (const body of bodies) yield* parseWithinHeap(body) as unknown[]
  }

  batches(row: SessionRow, from: number, to: number, limit: number): Batch<string>[] {
    const { key } = row
    const read = (database: Database): Batch<string>[] => {
      if (!hasPrefix(database, key, row)) return []
      const last = database.get<{ seq: number }>(
        `SELECT ${END_SEQ} AS seq FROM batches WHERE position >= ${at('?', '?')} LIMIT 1`,
        key,
        to,
      )
      const range = `FROM batches WHERE position > ${at('?', '?')} AND position <= ${at('?', '?')} ORDER BY position LIMIT ?`
      const bounds = [key, from, key, last?.seq ?? to]
      // A batch can be as large as an event, so the sizes are looked at before the text is loaded.
      const sizes = database.all<{ bytes: number }>(`SELECT octet_length(records) AS bytes ${range}`, ...bounds, limit)
      let total = 0
      const count = sizes.findIndex(({ bytes }) => (total += bytes) > BYTES_AT_ONCE) + 1 || limit
      if (total > BYTES_AT_ONCE) checkHeapHolds(total * 2)
      const columns = `first_seq AS firstSeq, ${END_SEQ} AS endSeq, records AS body, tag`
      return database.all(`SELECT ${columns} ${range}`, ...bounds, count)
    }
    return this.#connection.readNow(read) ?? []
  }

  tail(id: string, before: number, turns: number): Promise<{ row: SessionRow; batches: Batch<string>[] } | undefined> {
    return this.#connection.read((database) => {
      const row = database.get<SessionRow>(SELECT_LOG, id)
      if (!row) return undefined
      const end = Math.min(before, row.length)
      return { row, batches: end > 0 ? database.all<Batch<string>>(SELECT_TAIL, row.key, end, row.key, turns) : [] }
    })
  }

  boundary({ key }: SessionRow, length: number): number {
    const sql = `SELECT ${END_SEQ} AS seq FROM batches WHERE position BETWEEN ${at('?', '0')} AND ${at('?', '?')} ORDER BY position DESC LIMIT 1`
    return this.#connection.readNow((database) => database.get<{ seq: number }>(sql, key, key, length)?.seq) ?? 0
  }

  current({ key }: SessionRow): Promise<SessionRow | undefined> {
    return this.#connection.read((database) =>
      database.get<SessionRow>('SELECT incarnation, length, tag FROM logs WHERE key = ?', key),
    )
  }

  hasPrefix(key: number, prefix: Prefix): boolean {
    return this.#connection.readNow((database) => hasPrefix(database, key, prefix)) ?? false
  }

  open(id: string): Promise<{ row: SessionRow; snapshot?: SavedSnapshot } | undefined> {
    return this.#connection.read((database) => {
      const row = database.get<SessionRow>(SELECT_LOG, id)
      const saved =
        row &&
        database.get<{ seq: number; stamp: string; state: string }>(
          'SELECT seq, stamp, state FROM checkpoints WHERE session = ?',
          row.key,
        )
      return saved ? { row, snapshot: { ...saved, readSurface: () => this.#surface(row.key, saved) } } : row && { row }
    })
  }

  saveSnapshot(row: SessionRow, { seq, state, extendsSeq, surface }: SnapshotRow): Promise<boolean> {
    const { key } = row
    const save = (database: Database): boolean => {
      const before = database.get<{ seq: number; stamp: string }>(
        'SELECT seq, stamp FROM checkpoints WHERE session = ?',
        key,
      )
      const isNew = extendsSeq === undefined
      if (!hasPrefix(database, key, row) || (!isNew && before?.seq !== extendsSeq)) return false
      if (isNew) database.run('DELETE FROM surfaces WHERE session = ?', key)
      for (const nodes of surface) database.run('INSERT INTO surfaces VALUES (NULL, ?, ?, ?)', key, seq, nodes)
      database.run(
        'REPLACE INTO checkpoints VALUES (?, ?, ?, ?)',
        key,
        seq,
        isNew ? randomUUID() : before!.stamp,
        state,
      )
      return true
    }
    return this.#connection.write(save, { synced: false })
  }

  commit(
    id: string,
    { before, batches, length, size, tag, summary, creates, replaces, unfinishedTurn }: Addition<string>,
  ): Promise<number> {
    const add = (database: Database): number => {
      const lost = (reason: string): Error => new SessionOwnershipLostError(id, reason)
      if (this.#connection.isOrphaned) throw lost(`${this.#connection.path} was moved or deleted`)
      const turnToList = replaces ? database.get<UnfinishedTurn>(SELECT_UNFINISHED, id)?.turn : unfinishedTurn
      if (replaces) removeSession(database, id)
      let key = before?.key ?? 0
      const values = [length, size, tag, Number(summary.inTurn), labelsOf(summary), summary.state]
      if (creates) {
        const { header, incarnation, tenant } = creates
        const inserted = database.run(INSERT_LOG, ...values, summary.lastActivity, id, header, incarnation, tenant)
        if (inserted.changes === 0) throw new SessionExistsError(id, 'stored')
        key = inserted.lastInsertRowid
      } else {
        const updated = database.run(UPDATE_LOG, ...values, key, before!.incarnation, before!.length, before!.tag)
        if (updated.changes === 0) throw lost('another program changed or deleted its rows')
        // On its own, because naming the column rewrites its index entries even if the value is the same.
        database.run(
          'UPDATE logs SET last_activity = ? WHERE key = ? AND last_activity <> ?',
          summary.lastActivity,
          key,
          summary.lastActivity,
        )
      }
      if (turnToList !== undefined) database.run('UPDATE logs SET unfinished_turn = ? WHERE key = ?', turnToList, key)
      if (creates?.parent?.length) {
        const { row, length: inherited } = creates.parent
        if (!hasPrefix(database, row.key, row)) throw lost('its parent was replaced or deleted before it was stored')
        const copy = `INSERT INTO batches SELECT ${at('?', END_SEQ)}, first_seq, records, tag, turns FROM batches WHERE position BETWEEN ${at('?', '0')} AND ${at('?', '?')}`
        database.run(copy, key, row.key, row.key, inherited)
      }
      for (const { firstSeq, endSeq, body, turns } of batches)
        database.run(
          `INSERT INTO batches VALUES (${at('?', '?')}, ?, ?, ?, ?)`,
          key,
          endSeq,
          firstSeq,
          body,
          tag,
          turns,
        )
      return key
    }
    return this.#connection.write(add, { synced: true })
  }

  /** The stamp changes when the copy is written anew. Until then it only grows, so its start is still that snapshot's. */
  #surface(key: number, { seq, stamp }: { seq: number; stamp: string }): Buffer | undefined {
    return this.#connection.readNow((database) => {
      if (!database.get('SELECT 1 FROM checkpoints WHERE session = ? AND stamp = ?', key, stamp)) return undefined
      const pieces = database.all<{ nodes: Uint8Array }>(
        'SELECT nodes FROM surfaces WHERE session = ? AND seq <= ? ORDER BY key',
        key,
        seq,
      )
      return Buffer.concat(pieces.map(({ nodes }) => nodes))
    })
  }
}
