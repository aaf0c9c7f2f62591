import { constants } from 'node:fs'
import type { SessionHeader } from '../../events/header.ts'
import { EMPTY_EXTENT, extend, openDerived, readSealed, seal } from './derived-files.ts'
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
    const { values, isWhole } = readSealed(this.#path)
    let rows = 0
    for (const record of values as Row[][]) {
      record.forEach((row) => folders.set(row[0], fromRow(row)))
      rows += record.length
    }
    this.#waste = isWhole ? rows - folders.size + values.length : Infinity
    return folders
  }

  /** Adds rows, and never rejects. Another process may be adding its own. */
  async add(changed: readonly ReadableFolder[]): Promise<void> {
    try {
      const file = await openDerived(this.#root, this.#path, constants.O_APPEND)
      await file.write(seal(changed.map(toRow))).finally(() => file.close())
    } catch {
      // A store that cannot be written is listed from its logs each time.
    }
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
    await extend(this.#root, this.#path, EMPTY_EXTENT, [seal(Array.from(all.values(), toRow))]).catch(() => {})
  }
}
