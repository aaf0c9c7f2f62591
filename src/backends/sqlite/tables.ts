import { randomUUID } from 'node:crypto'
import type { LinePiece } from '../../events/lines.ts'
import { SessionExistsError, SessionOwnershipLostError } from '../../store/errors.ts'
import type { Addition, Batch, CheckpointRow, SavedCheckpoint, SessionRow, Tables } from '../rows/tables.ts'
import type { Connection } from './connection.ts'
import type { Database } from './driver.ts'

/** A batch's position is its session's key and its end seq in one integer, so that a write touches no second index. */
const at = (session: string, seq: string): string => `(CAST(${session} AS INTEGER) << 32) + CAST(${seq} AS INTEGER)`
const END_SEQ = 'position & 0xffffffff'

const incarnationOf = (database: Database, key: number): string | undefined =>
  database.get<SessionRow>('SELECT incarnation FROM sessions WHERE key = ?', key)?.incarnation

export function removeSession(database: Database, id: string): void {
  const key = database.get<SessionRow>('DELETE FROM sessions WHERE id = ? RETURNING key', id)?.key ?? 0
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

  decode(bodies: string[]): unknown[] {
    return bodies.flatMap((body) => JSON.parse(body) as unknown[])
  }

  batches({ key, incarnation }: SessionRow, from: number, to: number, limit: number): Batch<string>[] {
    const read = (database: Database): Batch<string>[] => {
      if (incarnationOf(database, key) !== incarnation) return []
      const last = database.get<{ seq: number }>(
        `SELECT ${END_SEQ} AS seq FROM batches WHERE position >= ${at('?', '?')} LIMIT 1`,
        key,
        to,
      )
      return database.all(
        `SELECT first_seq AS firstSeq, ${END_SEQ} AS endSeq, records AS body FROM batches
         WHERE position > ${at('?', '?')} AND position <= ${at('?', '?')} ORDER BY position LIMIT ?`,
        key,
        from,
        key,
        last?.seq ?? to,
        limit,
      )
    }
    return this.#connection.readNow(read) ?? []
  }

  boundary({ key }: SessionRow, length: number): number {
    const sql = `SELECT ${END_SEQ} AS seq FROM batches WHERE position BETWEEN ${at('?', '0')} AND ${at('?', '?')} ORDER BY position DESC LIMIT 1`
    return this.#connection.readNow((database) => database.get<{ seq: number }>(sql, key, key, length)?.seq) ?? 0
  }

  current({ key }: SessionRow): Promise<SessionRow | undefined> {
    return this.#connection.read((database) =>
      database.get<SessionRow>('SELECT incarnation, length FROM sessions WHERE key = ?', key),
    )
  }

  open(id: string): Promise<{ row: SessionRow; checkpoint?: SavedCheckpoint } | undefined> {
    return this.#connection.read((database) => {
      const row = database.get<SessionRow>(
        'SELECT key, header, incarnation, length, size FROM sessions WHERE id = ?',
        id,
      )
      const saved =
        row &&
        database.get<{ seq: number; stamp: string; state: string }>(
          'SELECT seq, stamp, state FROM checkpoints WHERE session = ?',
          row.key,
        )
      return saved
        ? { row, checkpoint: { ...saved, readSurface: () => this.#surface(row.key, saved) } }
        : row && { row }
    })
  }

  saveCheckpoint(
    { key, incarnation }: SessionRow,
    { seq, state, extendsSeq, surface }: CheckpointRow,
  ): Promise<boolean> {
    const save = (database: Database): boolean => {
      const before = database.get<{ seq: number; stamp: string }>(
        'SELECT seq, stamp FROM checkpoints WHERE session = ?',
        key,
      )
      const isNew = extendsSeq === undefined
      if (incarnationOf(database, key) !== incarnation || (!isNew && before?.seq !== extendsSeq)) return false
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
    { expected, batches, length, size, creates, replaces }: Addition<string>,
    knownKey: number | undefined,
  ): Promise<number> {
    const add = (database: Database): number => {
      const lost = (reason: string): Error => new SessionOwnershipLostError(id, reason)
      if (this.#connection.isOrphaned) throw lost(`${this.#connection.path} was moved or deleted`)
      if (replaces) removeSession(database, id)
      let key = knownKey!
      if (creates) {
        const inserted = database.run(
          'INSERT OR IGNORE INTO sessions VALUES (NULL, ?, ?, ?, ?, ?)',
          id,
          creates.header,
          creates.incarnation,
          length,
          size,
        )
        if (inserted.changes === 0) throw new SessionExistsError(id, 'stored')
        key = inserted.lastInsertRowid
      } else if (
        database.run(
          'UPDATE sessions SET length = ?, size = ? WHERE key = ? AND length = ?',
          length,
          size,
          key,
          expected,
        ).changes === 0
      ) {
        throw lost('another program changed or deleted its rows')
      }
      if (creates?.parent?.length) {
        const { row, length: inherited } = creates.parent
        if (incarnationOf(database, row.key) !== row.incarnation)
          throw lost('its parent was deleted before it was stored')
        const copy = `INSERT INTO batches SELECT ${at('?', END_SEQ)}, first_seq, records FROM batches WHERE position BETWEEN ${at('?', '0')} AND ${at('?', '?')}`
        database.run(copy, key, row.key, row.key, inherited)
      }
      for (const { firstSeq, endSeq, body } of batches)
        database.run(`INSERT INTO batches VALUES (${at('?', '?')}, ?, ?)`, key, endSeq, firstSeq, body)
      return key
    }
    return this.#connection.write(add, { synced: true })
  }

  /** The stamp changes when the copy is written anew. Until then it only grows, so its start is still that checkpoint's. */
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
