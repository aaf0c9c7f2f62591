import { appendFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { Listing, StoreProblem } from '../../contract/backend.ts'
import { quote } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { FILE_MODE } from '../folders.ts'
import { CatalogFile } from './catalog-file.ts'
import { makeFoldersFor } from './derived-files.ts'
import { revisionOf, statIfPresent } from './file-system.ts'
import { addHint, hintedProjects, removeHints } from './folder-hints.ts'
import { FEW_FOLDERS, FolderIndex } from './folder-index.ts'
import { DERIVED_FOLDER, idFolderName } from './paths.ts'
import {
  chooseCopy,
  idOf,
  type InspectedFolder,
  inspectFolder,
  problemOf,
  type ReadableFolder,
  type SessionFolder,
} from './session-folder.ts'
import type { SnapshotFiles } from './snapshot-files.ts'
import { StoreFolders } from './store-folders.ts'

const FOLDERS_BETWEEN_YIELDS = 1024
const HEADERS_BETWEEN_YIELDS = 128

export interface FindOptions {
  readonly snapshots?: SnapshotFiles
  /** The id is expected to be new, so a store with many projects is not searched project by project. */
  readonly isLikelyNew?: boolean
}

/** Which session is in which folder of a store. The folders are the truth; the catalog only saves reading them. */
export class FolderCatalog {
  readonly #root: string
  readonly #folders: StoreFolders
  readonly #file: CatalogFile
  readonly #index: FolderIndex
  /** The rows of the catalog file, and those that have been read since. */
  #known: Map<string, ReadableFolder> | undefined
  #unsaved: ReadableFolder[] = []
  #listed = new Map<string, SessionFolder>()
  #projectCount = 0
  /** A file that grows by a byte for each fork or subagent, and how it stood when the index last read them. */
  readonly #childCounter: string
  #childCount: string | undefined

  constructor(root: string) {
    this.#root = root
    this.#childCounter = `${root}/${DERIVED_FOLDER}/children`
    this.#folders = new StoreFolders(root)
    this.#file = new CatalogFile(root)
    this.#index = new FolderIndex(this.#folders, (folder) => this.#headerIn(folder))
  }

  /** The folder that holds a session. Only if none is named after it are the others searched. */
  async find(id: string, { snapshots, isLikelyNew }: FindOptions = {}): Promise<InspectedFolder | undefined> {
    const tried = new Set<string>()
    const copies: InspectedFolder[] = []
    const isAmong = (folders: readonly string[]): boolean => {
      for (const folder of folders) {
        const copy = !tried.has(folder) && inspectFolder(this.#root, folder, snapshots)
        if (copy && idOf(copy) === id) copies.push(copy)
        tried.add(folder)
      }
      return copies.some(({ header }) => header)
    }
    const hasManyProjects = this.#projectCount > FEW_FOLDERS
    const isFound =
      isAmong(this.namedFolders(id)) ||
      (hasManyProjects && !isLikelyNew && isAmong(this.namedFolders(id, { inEveryProject: true })))
    if (!isFound) isAmong((await this.#currentIndex()).foldersOf(id))
    const found = chooseCopy(copies)
    if (found && this.#listed.has(id)) this.#listed.set(id, found)
    return found
  }

  /** The folders that exist and are named after an id. With many projects, only those that are hinted or indexed. */
  namedFolders(id: string, { inEveryProject = false } = {}): string[] {
    const isQuick = this.#projectCount > FEW_FOLDERS && !inEveryProject
    const projects = isQuick ? hintedProjects(this.#root, id) : this.#projects()
    const named = projects.map((project) => `${project}/${idFolderName(id)}`)
    return [...named, ...(isQuick ? this.#index.foldersOf(id) : [])].filter((folder) => this.#folders.stat(folder))
  }

  /** Every folder that holds the session, copies included. */
  async foldersOf(id: string): Promise<string[]> {
    const folders = new Set([...(await this.#currentIndex()).foldersOf(id), ...this.namedFolders(id)])
    return [...folders].filter((folder) => {
      const copy = inspectFolder(this.#root, folder)
      return copy && idOf(copy) === id
    })
  }

  async children({ mayLag = false } = {}): Promise<SessionHeader[]> {
    if (mayLag) {
      const announced = statIfPresent(this.#childCounter)
      const count = announced && revisionOf(announced)
      if (count !== this.#childCount) this.#index.expire()
      const index = await this.#currentIndex()
      this.#childCount = count
      return index.children()
    }
    const { sessions } = await this.list()
    return sessions.flatMap(({ header }) => (header.parentSession === undefined ? [] : [header]))
  }

  async foldersWithoutHeader(): Promise<string[]> {
    return (await this.#currentIndex()).foldersWithoutHeader()
  }

  /** Where a session of the last listing was last seen. */
  listedFolder(id: string): string | undefined {
    return this.#listed.get(id)?.folder
  }

  /**
   * Records that this process is putting a session in a folder. Returns false if other processes may not learn of it.
   * Hints are written well before any process relies on them, because each counts the projects at its own times.
   */
  announce(folder: string, header: SessionHeader): boolean {
    this.#index.set(folder, header)
    if (this.#projectCount <= FEW_FOLDERS / 2) this.#projects()
    return this.#projectCount <= FEW_FOLDERS / 2 || addHint(this.#root, header.id, dirname(folder))
  }

  /** Tells every process that a session with a parent has been stored, so that deleting the parent finds it. */
  announceChild(): void {
    try {
      makeFoldersFor(this.#root, this.#childCounter)
      appendFileSync(this.#childCounter, '.', { mode: FILE_MODE })
    } catch {
      // They then find it within seconds, as they do another program's.
    }
  }

  /** Adds a session that this process wrote to the catalog file, so that no listing has to open it. */
  async record(folder: string): Promise<void> {
    const inspected = inspectFolder(this.#root, folder)
    if (inspected?.header) await this.#file.add([inspected])
  }

  /** Forgets a folder that was moved or removed. */
  forgetFolder(folder: string): void {
    this.#index.delete(folder)
    this.#known?.delete(folder)
  }

  /** Leaves no trace of sessions that were removed. */
  erase(ids: readonly string[]): void {
    for (const id of ids) removeHints(this.#root, id)
    this.#file.erase(ids)
  }

  async list(signal?: AbortSignal): Promise<Listing> {
    const known = (this.#known ??= this.#file.read())
    const problems: StoreProblem[] = []
    const current = new Map<string, ReadableFolder>()
    const changed: ReadableFolder[] = []
    const copies: SessionFolder[] = []
    let kept = 0
    for (const project of this.#projects()) {
      for (const name of this.#folders.namesIn(project, problems)) {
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
    if (changed.length > 0) this.#index.expire()
    for (const { folder, header } of changed) if (known.has(folder)) this.#index.set(folder, header)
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

  #projects(): string[] {
    const projects = this.#folders.projects()
    // From now on the index stands in for the projects, so it must not be older than the hints of other processes.
    if (this.#projectCount <= FEW_FOLDERS && projects.length > FEW_FOLDERS) this.#index.expire()
    this.#projectCount = projects.length
    return projects
  }

  async #currentIndex(): Promise<FolderIndex> {
    await this.#index.refresh()
    if (this.#unsaved.length > 0) await this.#file.add(this.#unsaved.splice(0))
    return this.#index
  }

  #headerIn(folder: string): SessionHeader | undefined {
    const known = (this.#known ??= this.#file.read())
    const copy = known.get(folder) ?? inspectFolder(this.#root, folder)
    if (copy?.header && !known.has(folder)) {
      known.set(folder, copy)
      this.#unsaved.push(copy)
    }
    return copy?.header
  }

  #isUnchanged({ folder, fileName, changedAt, file }: ReadableFolder): boolean {
    if (this.#folders.changedAt(folder) !== changedAt) return false
    const stats = this.#folders.stat(`${folder}/${fileName}`)
    return stats?.ctimeMs === file.ctimeMs && stats.size === file.size && stats.ino === file.ino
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
