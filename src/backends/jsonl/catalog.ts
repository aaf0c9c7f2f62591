import { readdirSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { codeOf, messageOf, quote } from '../../events/errors.ts'
import type { Listing, StoreProblem } from '../../store/backend.ts'
import { SessionStorageError } from '../../store/errors.ts'
import { makeFolders } from '../folders.ts'
import { CatalogFile } from './catalog-file.ts'
import type { CheckpointFiles } from './checkpoint-files.ts'
import { isAbsent, statIfPresent } from './file-system.ts'
import { BLOB_FOLDER, DERIVED_FOLDER, idFolderName } from './paths.ts'
import {
  chooseCopy,
  idOf,
  type InspectedFolder,
  inspectFolder,
  problemOf,
  type ReadableFolder,
  type SessionFolder,
} from './session-folder.ts'
import { isOutOfDescriptors } from '../system-errors.ts'

const FOLDERS_BETWEEN_YIELDS = 1024
const HEADERS_BETWEEN_YIELDS = 128

/** Which session is in which folder of a store. The folders are the truth; the catalog only saves reading them. */
export class Catalog {
  readonly #root: string
  readonly #file: CatalogFile
  #known: Map<string, ReadableFolder> | undefined
  #listed = new Map<string, SessionFolder>()
  /** For each project that was searched: its change time then, and its folders that are not named after their id. */
  readonly #searched = new Map<string, { changedAt: number; misnamed: ReadableFolder[] }>()

  constructor(root: string) {
    this.#root = root
    this.#file = new CatalogFile(root)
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

  /** The folder that holds a session. Only if none is named after it are the others searched. */
  async find(id: string, checkpoints?: CheckpointFiles): Promise<InspectedFolder | undefined> {
    const projects = this.projects()
    const inspect = (folders: string[]): InspectedFolder[] =>
      folders
        .flatMap((folder) => inspectFolder(this.#root, folder, checkpoints) ?? [])
        .filter((copy) => idOf(copy) === id)
    const name = idFolderName(id)
    const named = inspect(projects.map((project) => `${project}/${name}`).filter((folder) => this.#exists(folder)))
    const others = named.some(({ header }) => header) ? [] : await this.#misnamed(projects)
    const misnamed = others.filter(({ header }) => header.id === id).map(({ folder }) => folder)
    const found = chooseCopy([...named, ...inspect(misnamed)])
    if (found && this.#listed.has(id)) this.#listed.set(id, found)
    return found
  }

  /** Every folder that holds the session, copies included. */
  async foldersOf(id: string): Promise<string[]> {
    const projects = this.projects()
    const folders = [
      ...projects.map((project) => `${project}/${idFolderName(id)}`),
      ...(await this.#misnamed(projects)).map(({ folder }) => folder),
    ]
    return folders.filter((folder) => {
      const copy = inspectFolder(this.#root, folder)
      return copy && idOf(copy) === id
    })
  }

  /** Where a session of the last listing was last seen. */
  listedFolder(id: string): string | undefined {
    return this.#listed.get(id)?.folder
  }

  /** Makes a session's folder, as `makeFolders` does. */
  makeFolder(folder: string): string[] {
    const project = dirname(folder)
    const searched = this.#searched.get(project)
    const wasCurrent = searched && searched.changedAt === this.#changedAt(project)
    const changed = makeFolders(join(this.#root, folder))
    // Without this, each new session would make the next one search the whole project again.
    if (wasCurrent) searched.changedAt = this.#changedAt(project) ?? 0
    return changed
  }

  /** Notes a session that this process wrote, so that no listing has to open it. */
  async note(folder: string): Promise<void> {
    const inspected = inspectFolder(this.#root, folder)
    if (inspected?.header) await this.#file.add([inspected])
  }

  async list(signal?: AbortSignal): Promise<Listing> {
    const known = (this.#known ??= this.#file.read())
    const problems: StoreProblem[] = []
    const current = new Map<string, ReadableFolder>()
    const changed: ReadableFolder[] = []
    const copies: SessionFolder[] = []
    let kept = 0
    for (const project of this.projects()) {
      for (const name of this.#namesIn(project, problems)) {
        const folder = `${project}/${name}`
        const before = known.get(folder)
        const copy = before && this.#isUnchanged(before) ? before : inspectFolder(this.#root, folder)
        if (!copy) {
          if (/\.jsonl(\.zstd)?$/.test(name)) problems.push(this.#strayLog(folder))
          continue
        }
        if (copy.header) {
          current.set(folder, copy)
          if (before) kept++
          if (copy !== before && changed.push(copy) % HEADERS_BETWEEN_YIELDS === 0) await yieldToEventLoop()
        }
        if (copies.push(copy) % FOLDERS_BETWEEN_YIELDS > 0) continue
        await yieldToEventLoop()
        signal?.throwIfAborted()
      }
    }
    this.#known = current
    if (changed.length > 0) this.#searched.clear()
    await this.#file.update(current, changed, known.size - kept)
    return this.#choose(copies, problems)
  }

  #choose(copies: readonly SessionFolder[], problems: StoreProblem[]): Listing {
    const winners = new Map<string, SessionFolder>()
    const rivals = new Map<string, SessionFolder[]>()
    for (const copy of copies) {
      const id = idOf(copy)
      const first = winners.get(id)
      if (first) rivals.set(id, [...(rivals.get(id) ?? [first]), copy])
      else winners.set(id, copy)
      if (!copy.header) problems.push(problemOf(this.#root, copy))
      else if (copy.ignored.length > 0)
        problems.push(...copy.ignored.map((name) => this.#ignoredCopy(`${copy.folder}/${name}`, copy)))
    }
    for (const [id, all] of rivals) {
      const winner = chooseCopy(all)!
      winners.set(id, winner)
      for (const copy of all) {
        // Two paths to one file, through a symbolic link, are not two copies.
        const isSameFile = copy.header && winner.header && copy.revision === winner.revision
        if (copy.header && !isSameFile) problems.push(this.#ignoredCopy(`${copy.folder}/${copy.fileName}`, winner))
      }
    }
    this.#listed = winners
    const sessions: Listing['sessions'] = []
    for (const winner of winners.values())
      if (winner.header) sessions.push({ header: winner.header, revision: winner.revision })
    return { sessions, problems }
  }

  /** Renamed or copied folders. A project is read again only when its entries change, and a known folder is not opened. */
  async #misnamed(projects: readonly string[]): Promise<ReadableFolder[]> {
    const found: ReadableFolder[] = []
    const added: ReadableFolder[] = []
    for (const project of projects) {
      const changedAt = this.#changedAt(project) ?? 0
      let searched = this.#searched.get(project)
      if (searched?.changedAt !== changedAt) {
        const known = (this.#known ??= this.#file.read())
        searched = { changedAt, misnamed: [] }
        for (const name of this.#namesIn(project, [])) {
          const folder = `${project}/${name}`
          const copy = known.get(folder) ?? inspectFolder(this.#root, folder)
          if (!copy?.header) continue
          if (idFolderName(copy.header.id) !== basename(folder)) searched.misnamed.push(copy)
          if (known.has(folder)) continue
          known.set(folder, copy)
          if (added.push(copy) % HEADERS_BETWEEN_YIELDS === 0) await yieldToEventLoop()
        }
        this.#searched.set(project, searched)
      }
      found.push(...searched.misnamed)
    }
    if (added.length > 0) await this.#file.add(added)
    return found
  }

  #isUnchanged({ folder, fileName, changedAt, file }: ReadableFolder): boolean {
    if (this.#changedAt(folder) !== changedAt) return false
    const stats = this.#stat(`${folder}/${fileName}`)
    return stats?.ctimeMs === file.ctimeMs && stats.size === file.size && stats.ino === file.ino
  }

  #exists(folder: string): boolean {
    return this.#stat(folder) !== undefined
  }

  #changedAt(folder: string): number | undefined {
    return this.#stat(folder)?.ctimeMs
  }

  /** A project that we may not enter, such as lost+found, must not keep us from the others. */
  #stat(relative: string): ReturnType<typeof statIfPresent> {
    try {
      return statIfPresent(`${this.#root}/${relative}`)
    } catch (error) {
      if (['EACCES', 'ELOOP', 'ENAMETOOLONG'].includes(codeOf(error) as string)) return undefined
      throw error
    }
  }

  #namesIn(project: string, problems: StoreProblem[]): string[] {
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

  #ignoredCopy(relative: string, winner: SessionFolder): StoreProblem {
    const path = join(this.#root, relative)
    const sessionId = idOf(winner)
    const used = join(this.#root, winner.folder, winner.fileName)
    return { path, sessionId, kind: 'ignored', message: `${path} is ignored: session ${quote(sessionId)} is ${used}` }
  }

  #strayLog(relative: string): StoreProblem {
    const path = join(this.#root, relative)
    return { path, kind: 'ignored', message: `${path} is ignored: it is not the log of a session's folder` }
  }
}
