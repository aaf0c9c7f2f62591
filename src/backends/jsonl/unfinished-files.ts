import fs from 'node:fs'
import { join } from 'node:path'
import type { UnfinishedTurn, UnfinishedTurnIndex } from '../../contract/unfinished-turns.ts'
import { hashOf } from '../../store/hash.ts'
import { FILE_MODE } from '../folders.ts'
import { checksummed, makeFoldersFor, readChecksummed } from './derived-files.ts'
import { isAbsent } from './file-system.ts'
import { DERIVED_FOLDER } from './paths.ts'

const prefixOf = (id: string): string => `${hashOf(id).slice(0, 32)}-`

/** One small file for each unfinished turn. Its name tells the session and the turn apart, so its content never changes. */
export class UnfinishedFiles implements UnfinishedTurnIndex {
  readonly #root: string
  readonly #folder: string
  #known = new Map<string, UnfinishedTurn>()

  constructor(root: string) {
    this.#root = root
    this.#folder = join(root, DERIVED_FOLDER, 'unfinished')
  }

  async list(): Promise<UnfinishedTurn[]> {
    const entries = this.#names().flatMap((name): [string, UnfinishedTurn][] => {
      const turn = this.#known.get(name) ?? readChecksummed(join(this.#folder, name)).values[0]
      return turn ? [[name, turn as UnfinishedTurn]] : []
    })
    this.#known = new Map(entries)
    return [...this.#known.values()]
  }

  /** Call it before the turn's first batch is written. A failure only means that no watcher will find the turn. */
  add(id: string, turn: number): void {
    const path = this.#pathOf(id, turn)
    try {
      makeFoldersFor(this.#root, path)
      fs.writeFileSync(path, checksummed({ id, turn }), { mode: FILE_MODE })
    } catch {
      // The log's own write, which comes next, reports a disk that is full or read-only.
    }
  }

  /** A file that stays is harmless, because a watcher checks the log. */
  remove(id: string, turn: number): void {
    const path = this.#pathOf(id, turn)
    try {
      if (fs.existsSync(path)) fs.unlinkSync(path)
    } catch {
      // The batch has been stored, so it must not be reported as failed.
    }
  }

  removeAll(id: string): void {
    const prefix = prefixOf(id)
    for (const name of this.#names()) if (name.startsWith(prefix)) fs.rmSync(join(this.#folder, name), { force: true })
  }

  #pathOf(id: string, turn: number): string {
    return join(this.#folder, prefixOf(id) + turn)
  }

  #names(): string[] {
    try {
      return fs.readdirSync(this.#folder)
    } catch (error) {
      if (isAbsent(error)) return []
      throw error
    }
  }
}
