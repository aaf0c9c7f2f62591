import { basename, dirname } from 'node:path'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { SessionHeader } from '../../events/header.ts'
import { idOfFolderName } from './paths.ts'
import type { StoreFolders } from './store-folders.ts'

/** Scanning this many folders is cheap enough to repeat for every call. */
export const FEW_FOLDERS = 64
/** A larger scan is repeated at most this often, so that one session costs the same in a store of any size. */
const TRUSTED_MS = 5000
/** File systems keep coarse times, so a folder that changed this recently may change again under the same time. */
const CLOCK_TICK_MS = 20
const HEADERS_BETWEEN_YIELDS = 128

interface Project {
  changedAt: number | undefined
  /** Each folder's header, or `undefined` if it has no readable log. */
  readonly headers: Map<string, SessionHeader | undefined>
}

const idAt = (folder: string, header: SessionHeader | undefined): string =>
  header?.id ?? idOfFolderName(basename(folder))

/** Which folders hold which ids, whatever the folders are named. Its answers are candidates, for the caller to check. */
export class FolderIndex {
  readonly #folders: StoreFolders
  readonly #headerIn: (folder: string) => SessionHeader | undefined
  readonly #projects = new Map<string, Project>()
  readonly #byId = new Map<string, Set<string>>()
  readonly #children = new Map<string, SessionHeader>()
  readonly #withoutHeader = new Set<string>()
  #trustedUntil = 0

  constructor(folders: StoreFolders, headerIn: (folder: string) => SessionHeader | undefined) {
    this.#folders = folders
    this.#headerIn = headerIn
  }

  foldersOf(id: string): string[] {
    return [...(this.#byId.get(id) ?? [])]
  }

  children(): SessionHeader[] {
    return [...this.#children.values()]
  }

  foldersWithoutHeader(): string[] {
    return [...this.#withoutHeader]
  }

  set(folder: string, header: SessionHeader | undefined): void {
    this.delete(folder)
    const id = idAt(folder, header)
    this.#project(dirname(folder)).headers.set(folder, header)
    this.#byId.set(id, (this.#byId.get(id) ?? new Set<string>()).add(folder))
    if (!header) this.#withoutHeader.add(folder)
    else if (header.parentSession !== undefined) this.#children.set(folder, header)
  }

  delete(folder: string): void {
    const headers = this.#projects.get(dirname(folder))?.headers
    if (!headers?.has(folder)) return
    const id = idAt(folder, headers.get(folder))
    headers.delete(folder)
    this.#children.delete(folder)
    this.#withoutHeader.delete(folder)
    if (this.#byId.get(id)?.delete(folder) && this.#byId.get(id)?.size === 0) this.#byId.delete(id)
  }

  /** Makes the next `refresh` scan the store, however recent the last scan was. */
  expire(): void {
    this.#trustedUntil = 0
  }

  /** Reads the projects whose entries have changed, unless the last scan was both large and recent. */
  async refresh(): Promise<void> {
    if (Date.now() < this.#trustedUntil) return
    const names = new Set(this.#folders.projects())
    let cost = names.size
    for (const [name, { headers }] of this.#projects) {
      if (names.has(name)) continue
      for (const folder of headers.keys()) this.delete(folder)
      this.#projects.delete(name)
    }
    // A folder gets its log after it is made, which does not change the project's time.
    const unread = this.foldersWithoutHeader()
    for (const name of names) {
      const project = this.#project(name)
      const changedAt = this.#folders.changedAt(name)
      if (changedAt !== undefined && changedAt === project.changedAt) continue
      const isSettled = changedAt !== undefined && Date.now() - changedAt > CLOCK_TICK_MS
      const present = new Set(this.#folders.namesIn(name).map((each) => `${name}/${each}`))
      for (const folder of project.headers.keys()) if (!present.has(folder)) this.delete(folder)
      for (const folder of present) {
        if (project.headers.has(folder)) continue
        this.set(folder, undefined)
        unread.push(folder)
      }
      project.changedAt = isSettled ? changedAt : undefined
      cost += present.size
    }
    for (const [count, folder] of unread.entries()) {
      const header = this.#withoutHeader.has(folder) ? this.#headerIn(folder) : undefined
      if (header) this.set(folder, header)
      if (count % HEADERS_BETWEEN_YIELDS === HEADERS_BETWEEN_YIELDS - 1) await yieldToEventLoop()
    }
    if (cost + unread.length > FEW_FOLDERS) this.#trustedUntil = Date.now() + TRUSTED_MS
  }

  #project(name: string): Project {
    let project = this.#projects.get(name)
    if (!project) this.#projects.set(name, (project = { changedAt: undefined, headers: new Map() }))
    return project
  }
}
