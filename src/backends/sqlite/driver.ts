// SQLite from node:sqlite. Node 20 has none, and there the optional package @photostructure/sqlite stands in.
import { closeSync, openSync } from 'node:fs'
import type { DatabaseSync, StatementSync } from 'node:sqlite'
import { fieldsOf } from '../../events/json.ts'
import { retry } from '../../store/retry.ts'
import { FILE_MODE } from '../folders.ts'
import { loadStandIn } from '../platform.ts'

type Driver = typeof import('node:sqlite')

function loadDriver(): Driver | Error {
  const standIn = (lack: string): Driver | Error =>
    loadStandIn('@photostructure/sqlite', lack, '@photostructure/sqlite@1')
  // Node 23 ended before its SQLite got FTS5 and `isTransaction`, which Node 22.16 and 24 have.
  if (process.versions.node.startsWith('23.')) return standIn('SQLite with full-text search')
  const { emitWarning } = process
  // Node 22 calls the module experimental on loading it, which would be noise on every user's stderr.
  process.emitWarning = () => {}
  try {
    return process.getBuiltinModule('node:sqlite') ?? standIn('SQLite')
  } finally {
    process.emitWarning = emitWarning
  }
}

// Loaded on import, because a process that is out of descriptors could not load the stand-in later.
const driver = loadDriver()

/** Throws if there is no SQLite, which a PostgreSQL store does not need. */
export function connect(path: string, readOnly: boolean): DatabaseSync {
  if (driver instanceof Error) throw driver
  return new driver.DatabaseSync(path, { readOnly })
}

export const SQLITE = {
  BUSY: 5,
  LOCKED: 6,
  READONLY: 8,
  IOERR: 10,
  CORRUPT: 11,
  FULL: 13,
  CANTOPEN: 14,
  NOTADB: 26,
} as const

/** Node 20's driver leaves the result code out of an error from `all`, so there SQLite's own words have to tell it. */
const MESSAGES = [
  ['database is locked', SQLITE.BUSY],
  ['database table is locked', SQLITE.LOCKED],
  ['attempt to write a readonly database', SQLITE.READONLY],
  ['disk I/O error', SQLITE.IOERR],
  ['database disk image is malformed', SQLITE.CORRUPT],
  ['fts5: corrupt', SQLITE.CORRUPT],
  ['database or disk is full', SQLITE.FULL],
  ['unable to open database file', SQLITE.CANTOPEN],
  ['file is not a database', SQLITE.NOTADB],
] as const

/** SQLite's primary result code, if the error is one of its own. */
export function resultCodeOf(error: unknown): number | undefined {
  const { errcode, code, message } = fieldsOf(error)
  if (typeof errcode === 'number') return errcode & 0xff
  return code === 'ERR_SQLITE_ERROR' ? MESSAGES.find(([start]) => String(message).startsWith(start))?.[1] : undefined
}

export const isBusy = (error: unknown): boolean =>
  resultCodeOf(error) === SQLITE.BUSY || resultCodeOf(error) === SQLITE.LOCKED

/** Tries again while another connection holds the lock. SQLite's own waiting would block the event loop. */
export const whenNotBusy = <T>(attempt: () => T, waitMs: number): Promise<T> =>
  retry(attempt, { waitMs, longestPauseMs: 20, isTransient: isBusy })

export type Value = null | number | string | Uint8Array

/** A connection that prepares each statement once. */
export class Database {
  readonly #connection: DatabaseSync
  readonly #statements = new Map<string, StatementSync>()

  /** A file is made for its owner alone first, because SQLite gives its journals the file's own mode. */
  constructor(path: string, { readOnly = false } = {}) {
    if (path !== '' && path !== ':memory:' && !readOnly) createIfAbsent(path)
    this.#connection = connect(path, readOnly)
  }

  exec(sql: string): void {
    this.#connection.exec(sql)
  }

  run(sql: string, ...values: Value[]): { changes: number; lastInsertRowid: number } {
    // FTS5 leaves a last rowid past 2^53 behind. Node 26 throws on that, unless it may give a bigint.
    const { changes, lastInsertRowid } = this.#prepared(sql, true).run(...values)
    return { changes: Number(changes), lastInsertRowid: Number(lastInsertRowid) }
  }

  get<Row>(sql: string, ...values: Value[]): Row | undefined {
    return this.#prepared(sql).get(...values) as Row | undefined
  }

  all<Row>(sql: string, ...values: Value[]): Row[] {
    return this.#prepared(sql).all(...values) as Row[]
  }

  pragma(name: string): unknown {
    return Object.values(this.get<object>(`PRAGMA ${name}`) ?? {})[0]
  }

  transaction<T>(work: () => T, begin = 'BEGIN IMMEDIATE'): T {
    this.run(begin)
    try {
      const result = work()
      this.run('COMMIT')
      return result
    } catch (error) {
      this.rollBack()
      throw error
    }
  }

  /** Rewrites the file and empties its journal, so that nothing deleted stays in either. */
  async scrub(waitMs: number): Promise<void> {
    await whenNotBusy(() => this.exec('PRAGMA journal_size_limit = 0; VACUUM'), waitMs)
    const emptyJournal = (): void => {
      if (this.pragma('wal_checkpoint(TRUNCATE)') === 0) return
      throw Object.assign(new Error('another process is still reading the database'), { errcode: SQLITE.BUSY })
    }
    await whenNotBusy(emptyJournal, waitMs)
  }

  /**
   * Moves the journal's commits into the file. Closing does that too, but Node 20's driver cannot finalize statements,
   * so there a connection really closes only once they are garbage collected.
   */
  checkpoint(): void {
    try {
      this.exec('PRAGMA wal_checkpoint(PASSIVE)')
    } catch {
      // As when closing fails to do it: the commits stay safe in the journal.
    }
  }

  /** After some failures SQLite has already rolled back. */
  rollBack(): void {
    if (this.#connection.isTransaction) this.run('ROLLBACK')
  }

  close(): void {
    this.#connection.close()
  }

  #prepared(sql: string, readsBigInts = false): StatementSync {
    let statement = this.#statements.get(sql)
    if (statement) return statement
    this.#statements.set(sql, (statement = this.#connection.prepare(sql)))
    statement.setReadBigInts(readsBigInts)
    return statement
  }
}

/** It never opens an existing file: closing any descriptor of one drops the locks that this process holds on it. */
export function createIfAbsent(path: string): void {
  try {
    closeSync(openSync(path, 'wx', FILE_MODE))
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
  }
}
