import { accessSync, constants, existsSync, rmSync, statSync } from 'node:fs'
import { Database, resultCodeOf, SQLITE, whenNotBusy } from './driver.ts'

/** Raise it when the tables change, or the terms that query/ makes. An index of another version is built anew. */
const INDEX_VERSION = 2
export const INDEX_WAIT_MS = 60_000

const TABLES = `
  CREATE TABLE sessions (key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, revision TEXT NOT NULL, state TEXT NOT NULL, tenant TEXT NOT NULL);
  CREATE INDEX sessions_by_tenant ON sessions (tenant);
  CREATE TABLE pages (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
  CREATE TABLE documents (
    key INTEGER PRIMARY KEY AUTOINCREMENT, session INTEGER NOT NULL, seq INTEGER NOT NULL, type TEXT NOT NULL,
    time INTEGER NOT NULL, surface TEXT NOT NULL, page INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL
  );
  CREATE INDEX documents_by_session ON documents (session, seq);
  CREATE VIRTUAL TABLE terms USING fts5 (body, content = '', contentless_delete = 1, tokenize = 'ascii');
  INSERT INTO terms (terms, rank) VALUES ('hashsize', 33554432), ('automerge', 8);
  PRAGMA user_version = ${INDEX_VERSION};`

/** Ids and types are stored as JSON, because SQLite would cut one at a NUL or mangle a lone surrogate. */
export const stored = (text: string): string => JSON.stringify(text)
export const storedList = (texts: readonly string[]): string => JSON.stringify(texts.map(stored))

class OtherVersion extends Error {}

export const isDamage = (error: unknown): boolean =>
  error instanceof OtherVersion || resultCodeOf(error) === SQLITE.CORRUPT || resultCodeOf(error) === SQLITE.NOTADB

async function connect(path: string): Promise<Database> {
  const database = new Database(path)
  const setUp = (): void => {
    // An index is disposable, but must never be wrong, so a power cut may lose a commit and not half of one.
    database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON')
    database.exec('PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -16384')
    if (database.pragma('user_version') === 0)
      database.transaction(() => database.pragma('user_version') || database.exec(TABLES))
    if (database.pragma('user_version') !== INDEX_VERSION) throw new OtherVersion('the index is of another version')
  }
  try {
    await whenNotBusy(setUp, INDEX_WAIT_MS)
    return database
  } catch (error) {
    database.close()
    throw error
  }
}

/** The database of a search index: its file if that can be written, and otherwise a temporary one. */
export class FtsFile {
  readonly #path: string | undefined
  readonly #makeFolder: () => void
  #open: { database: Database; inode: number | undefined } | undefined

  constructor(path: string | undefined, makeFolder: () => void) {
    this.#path = path
    this.#makeFolder = makeFolder
  }

  /** Opens it again if the file was deleted or replaced meanwhile. */
  async database(): Promise<Database> {
    return (await this.existing()) ?? (await this.#openAnew())
  }

  /** As `database`, but it gives `undefined` rather than make an index, so that reading an empty store leaves no file. */
  async existing(): Promise<Database | undefined> {
    if (this.#open?.inode !== undefined && this.#open.inode !== this.#inode()) this.close()
    return this.#open?.database ?? (this.#inode() === undefined ? undefined : this.#openAnew())
  }

  /** Whether there are files of an index that the open database does not cover, because they could not be opened. */
  get hasUnopenedFiles(): boolean {
    return this.#open?.inode === undefined && this.#paths().some((path) => existsSync(path))
  }

  discard(): void {
    this.close()
    for (const path of this.#paths()) rmSync(path, { force: true })
  }

  close(): void {
    this.#open?.database.close()
    this.#open = undefined
  }

  #inode(): number | undefined {
    return this.#path && existsSync(this.#path) ? statSync(this.#path, { throwIfNoEntry: false })?.ino : undefined
  }

  #paths(): string[] {
    return this.#path ? ['', '-wal', '-shm'].map((suffix) => this.#path + suffix) : []
  }

  async #openAnew(): Promise<Database> {
    this.#open = (await this.#openFile()) ?? { database: await connect(''), inode: undefined }
    return this.#open.database
  }

  async #openFile(): Promise<{ database: Database; inode: number | undefined } | undefined> {
    if (!this.#path) return undefined
    try {
      this.#makeFolder()
      if (this.#inode() !== undefined) accessSync(this.#path, constants.W_OK)
      return { database: await connect(this.#path), inode: this.#inode() }
    } catch (error) {
      if (isDamage(error) || resultCodeOf(error) === SQLITE.BUSY) throw error
      return undefined
    }
  }
}
