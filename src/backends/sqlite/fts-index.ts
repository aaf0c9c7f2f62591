import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { Scope } from '../../contract/scope.ts'
import { tenantIn } from '../rows/tables.ts'
import { Semaphore } from '../../store/queues.ts'
import type { Candidate, IndexChange, IndexedSession, IndexSearch, SearchIndex } from '../../contract/search-index.ts'
import { type TextPage, textPages } from './text-pages.ts'
import { type Database, whenNotBusy } from './driver.ts'
import { FtsFile, INDEX_WAIT_MS, isDamage, stored, storedList } from './fts-file.ts'
import { findCandidates } from './fts-search.ts'

function removeDocuments(database: Database, session: number, from: number): void {
  const gone = database.all<{ key: number; page: number }>(
    'DELETE FROM documents WHERE session = ? AND seq >= ? RETURNING key, page',
    session,
    from,
  )
  if (gone.length === 0) return
  for (const { key } of gone) database.run('DELETE FROM terms WHERE rowid = ?', key)
  database.run(
    'DELETE FROM pages WHERE key IN (SELECT value FROM json_each(?) EXCEPT SELECT page FROM documents WHERE session = ?)',
    JSON.stringify(gone.map(({ page }) => page)),
    session,
  )
}

function applyChange(
  database: Database,
  { id, tenant, expected, next, from, surface }: IndexChange,
  pages: TextPage[],
): void {
  const found = database.get<{ key: number; state: string }>('SELECT key, state FROM sessions WHERE id = ?', stored(id))
  if (found?.state !== expected) return
  const session = database.run(
    'REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)',
    found?.key ?? null,
    stored(id),
    next.revision,
    next.state,
    tenant ?? '',
  ).lastInsertRowid
  if (found) removeDocuments(database, session, from)
  for (const { documents, spans, body } of pages) {
    const page = database.run('INSERT INTO pages (body) VALUES (?)', body).lastInsertRowid
    for (const [index, { seq, type, time, surface: place, terms }] of documents.entries()) {
      const row = [session, seq, stored(type), time, place, page, ...spans[index]!]
      const key = database.run('INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)', ...row).lastInsertRowid
      database.run('INSERT INTO terms (rowid, body) VALUES (?, ?)', key, terms)
    }
  }
  if (!surface) return
  database.run(
    `UPDATE documents SET surface = 'shadowed' WHERE session = ? AND surface = 'current' AND seq NOT IN (SELECT value FROM json_each(?))`,
    session,
    JSON.stringify(surface),
  )
}

/** Full-text search on SQLite's FTS5. Several processes can share one file. */
export class FtsIndex implements SearchIndex {
  readonly #file: FtsFile
  /** A transaction stays open across pauses, so calls take turns on the one connection. */
  readonly #turns = new Semaphore(1)

  /** With no path, the index lasts as long as this object. */
  constructor(path: string | undefined, makeFolder: () => void = () => {}) {
    this.#file = new FtsFile(path, makeFolder)
  }

  sessions(which?: { ids: readonly string[]; scope?: Scope }): Promise<Map<string, IndexedSession>> {
    return this.#read(new Map(), (database) => {
      const select = 'SELECT id, revision, state FROM sessions'
      const some = `${select} WHERE id IN (SELECT value FROM json_each(?)) OR tenant = ?`
      type Row = IndexedSession & { id: string }
      const rows = which
        ? database.all<Row>(some, storedList(which.ids), tenantIn(which.scope))
        : database.all<Row>(select)
      return new Map(rows.map((row) => [JSON.parse(row.id) as string, row]))
    })
  }

  async update(changes: readonly IndexChange[], isCurrent: (change: IndexChange) => Promise<boolean>): Promise<void> {
    const pages = await Promise.all(changes.map(({ documents }) => textPages(documents)))
    await this.#write(async (database) => {
      for (const [index, change] of changes.entries()) {
        if (await isCurrent(change)) applyChange(database, change, pages[index]!)
        await yieldToEventLoop()
      }
    })
  }

  async remove(ids: readonly string[]): Promise<void> {
    await this.#write(async (database) => {
      for (const id of ids) {
        const found = database.get<{ key: number }>('DELETE FROM sessions WHERE id = ? RETURNING key', stored(id))
        if (found) removeDocuments(database, found.key, 0)
      }
    })
  }

  /** If the text cannot be taken out of the index, as on a full disk, the whole index is deleted. */
  async erase(ids: readonly string[]): Promise<void> {
    try {
      if (await this.#turns.run(() => this.#file.existing())) {
        await this.remove(ids)
        // Until its segments are merged, FTS5 only marks a document's terms as deleted.
        await this.#write(async (database) => void database.run(`INSERT INTO terms (terms) VALUES ('optimize')`))
        await this.#turns.run(async () => (await this.#file.database()).scrub(INDEX_WAIT_MS))
      }
      if (!this.#file.hasUnopenedFiles) return
    } catch {
      // Deleting the index does the same job, and its failure is the one to report.
    }
    await this.#turns.run(async () => this.#file.discard())
  }

  search(search: IndexSearch): Promise<Candidate[]> {
    return this.#read([], (database) => findCandidates(database, search))
  }

  discardIfDamaged(error: unknown): boolean {
    const isDamaged = isDamage(error) || String((error as NodeJS.ErrnoException)?.code).startsWith('ZSTD_')
    if (isDamaged) this.#file.discard()
    return isDamaged
  }

  close(): Promise<void> {
    return this.#turns.run(async () => this.#file.close())
  }

  #read<T>(empty: T, read: (database: Database) => T): Promise<T> {
    return this.#turns.run(async () => {
      const database = await this.#file.existing()
      if (!database) return empty
      return whenNotBusy(() => database.transaction(() => read(database), 'BEGIN'), INDEX_WAIT_MS)
    })
  }

  #write(write: (database: Database) => Promise<void>): Promise<void> {
    return this.#turns.run(async () => {
      const database = await this.#file.database()
      await whenNotBusy(() => database.run('BEGIN IMMEDIATE'), INDEX_WAIT_MS)
      try {
        await write(database)
        database.run('COMMIT')
      } finally {
        database.rollBack()
      }
    })
  }
}
