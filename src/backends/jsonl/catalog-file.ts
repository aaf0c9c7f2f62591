import { closeSync, constants } from 'node:fs'
import type { SessionHeader } from '../../events/header.ts'
import { EMPTY_EXTENT, extend, openDerived, readChecksummed, checksummed, rewriteChecksummed } from './derived-files.ts'
import { writeAt } from './file-system.ts'
import { DERIVED_FOLDER } from './paths.ts'
import type { ReadableFolder } from './session-folder.ts'

type Row = [
  folder: string,
  fileName: string,
  revision: string,
  ino: number,
  size: number,
  fileChangedAt: number,
  folderChangedAt: number,
  header: SessionHeader,
  ignored: readonly string[],
]

function toRow({ folder, fileName, revision, file, changedAt, header, ignored }: ReadableFolder): Row {
  return [folder, fileName, revision, file.ino, file.size, file.ctimeMs, changedAt, header, ignored]
}

/** By index, because destructuring an array is slow in code that runs once. */
const fromRow = (row: Row): ReadableFolder => ({
  folder: row[0],
  fileName: row[1],
  revision: row[2],
  file: { ino: row[3], size: row[4], ctimeMs: row[5] },
  changedAt: row[6],
  header: Object.freeze(row[7]),
  ignored: row[8],
})

/** Small enough that erasing one session rewrites little of the file. */
const ROWS_PER_RECORD = 256

const recordsOf = (folders: readonly ReadableFolder[]): Buffer[] =>
  Array.from({ length: Math.ceil(folders.length / ROWS_PER_RECORD) }, (_, index) =>
    checksummed(folders.slice(index * ROWS_PER_RECORD, (index + 1) * ROWS_PER_RECORD).map(toRow)),
  )

/** The headers seen so far, so that listing opens only the logs that changed. Later rows replace earlier ones. */
export class CatalogFile {
  readonly #root: string
  readonly #path: string
  /** Rows and records that a rewrite would get rid of. */
  #waste = 0

  constructor(root: string) {
    this.#root = root
    this.#path = `${root}/${DERIVED_FOLDER}/catalog-1`
  }

  read(): Map<string, ReadableFolder> {
    const folders = new Map<string, ReadableFolder>()
    const { values, isWhole } = readChecksummed(this.#path)
    let rows = 0
    for (const record of values as Row[][]) {
      record.forEach((row) => folders.set(row[0], fromRow(row)))
      rows += record.length
    }
    this.#waste = isWhole ? rows - folders.size + values.length - Math.ceil(rows / ROWS_PER_RECORD) : Infinity
    return folders
  }

  /** Adds rows, and never rejects. Another process may be adding its own. */
  async add(changed: readonly ReadableFolder[]): Promise<void> {
    try {
      const bytes = Buffer.concat(recordsOf(changed))
      const fd = openDerived(this.#root, this.#path, constants.O_APPEND)
      try {
        await writeAt(fd, bytes, null)
      } finally {
        closeSync(fd)
      }
    } catch {
      // A store that cannot be written is listed from its logs each time.
    }
  }

  /** Removes the rows of these sessions, in place. */
  erase(ids: readonly string[]): void {
    const erased = new Set(ids)
    const needles = ids.length > 16 ? ['"id":'] : ids.map((id) => `"id":${JSON.stringify(id)}`)
    rewriteChecksummed(this.#path, (json) =>
      needles.some((needle) => json.includes(needle))
        ? (JSON.parse(json.toString()) as Row[]).filter((row) => !erased.has(row[7].id))
        : undefined,
    )
  }

  /** Brings the file up to date, by adding to it unless too much of it is waste. It never rejects. */
  async update(
    all: ReadonlyMap<string, ReadableFolder>,
    changed: readonly ReadableFolder[],
    removed: number,
  ): Promise<void> {
    this.#waste += changed.length
    if (removed === 0 && this.#waste <= 8 + all.size / 8) return changed.length > 0 ? this.add(changed) : undefined
    if (removed === 0 && all.size === 0) return
    this.#waste = 0
    await extend(
      this.#root,
      this.#path,
      EMPTY_EXTENT,
      all.size > 0 ? recordsOf([...all.values()]) : [checksummed([])],
    ).catch(() => {})
  }
}
