import { readdirSync, type Stats } from 'node:fs'
import { join } from 'node:path'
import type { StoreProblem } from '../../contract/backend.ts'
import { SessionStorageError } from '../../contract/errors.ts'
import { codeOf, messageOf } from '../../events/errors.ts'
import { isOutOfDescriptors } from '../system-errors.ts'
import { isAbsent, statIfPresent } from './file-system.ts'
import { BLOB_FOLDER, DERIVED_FOLDER } from './paths.ts'

/** Reads the two levels of a store's folders. Paths are relative to the root. */
export class StoreFolders {
  readonly #root: string

  constructor(root: string) {
    this.#root = root
  }

  projects(): string[] {
    try {
      return readdirSync(this.#root).filter((name) => name !== DERIVED_FOLDER && name !== BLOB_FOLDER)
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return []
      if (codeOf(error) !== 'ENOTDIR') throw error
      const advice = '. Give a folder, or sqlite:PATH for a database; a log file goes in place of a session id.'
      throw new SessionStorageError(`${this.#root} is not a folder`, error, advice)
    }
  }

  namesIn(project: string, problems: StoreProblem[] = []): string[] {
    const path = join(this.#root, project)
    try {
      return readdirSync(path)
    } catch (error) {
      if (isOutOfDescriptors(error)) throw error
      if (!isAbsent(error))
        problems.push({ path, kind: 'unreadable', message: `could not read ${path}: ${messageOf(error)}` })
      return []
    }
  }

  changedAt(folder: string): number | undefined {
    return this.stat(folder)?.ctimeMs
  }

  /** A project that we may not enter, such as lost+found, must not keep us from the others. */
  stat(relative: string): Stats | undefined {
    try {
      return statIfPresent(`${this.#root}/${relative}`)
    } catch (error) {
      if (['EACCES', 'ELOOP', 'ENAMETOOLONG'].includes(codeOf(error) as string)) return undefined
      throw error
    }
  }
}
