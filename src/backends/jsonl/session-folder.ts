import { readdirSync, type Stats } from 'node:fs'
import { basename, join } from 'node:path'
import { codeOf, SessionFormatUnsupportedError } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { LATEST_READABLE_VERSION } from '../../events/later-formats.ts'
import type { StoreProblem } from '../../contract/backend.ts'
import { problemFrom } from '../../store/problems.ts'
import type { SnapshotFiles } from './snapshot-files.ts'
import { isAbsent, revisionOf, statIfPresent } from './file-system.ts'
import { locationOf, unsupportedVersion } from './header-line.ts'
import { type FoundLog, peekAt } from './log-file.ts'
import { idFolderName, idOfFolderName, parseLogName, properFolder } from './paths.ts'
import { explain, isOutOfDescriptors } from '../system-errors.ts'

/** A folder whose log has a readable header. */
export interface ReadableFolder {
  /** From the root, as `project/name`. */
  readonly folder: string
  readonly fileName: string
  readonly header: SessionHeader
  readonly revision: string
  /** The parts of the revision that listing compares. Comparing them as text would take longer than the `stat`. */
  readonly file: Pick<Stats, 'ino' | 'size' | 'ctimeMs'>
  /** The folder's own change time, which moves when a file in it comes or goes. */
  readonly changedAt: number
  /** Other logs in the folder, which this one wins over. */
  readonly ignored: readonly string[]
  readonly error?: undefined
}

export interface UnreadableFolder {
  readonly folder: string
  readonly fileName: string
  readonly header?: undefined
  readonly error: unknown
}

export type SessionFolder = ReadableFolder | UnreadableFolder
export type InspectedFolder = (ReadableFolder & { readonly found: FoundLog }) | UnreadableFolder

/** The header decides. Without one, the folder's name is all there is. */
export const idOf = ({ header, folder }: SessionFolder): string => header?.id ?? idOfFolderName(basename(folder))

/** The log of a folder, or the reason why it cannot be read. */
export function logIn(folder: InspectedFolder): FoundLog {
  if (!folder.header) throw folder.error
  return folder.found
}

/** The log that a folder holds: the highest format version, and within it the compressed file. */
export function inspectFolder(root: string, folder: string, snapshots?: SnapshotFiles): InspectedFolder | undefined {
  const path = join(root, folder)
  let fileName = ''
  try {
    const stats = statIfPresent(path)
    if (!stats?.isDirectory()) return undefined
    const logs = readdirSync(path).flatMap((name) => {
      const log = parseLogName(name)
      const file = log && statIfPresent(join(path, name))
      return file?.isFile() ? [{ ...log!, isEmpty: file.size === 0 }] : []
    })
    logs.sort((a, b) => +a.isEmpty - +b.isEmpty || b.version - a.version || +b.isCompressed - +a.isCompressed)
    const [log, ...others] = logs
    if (!log) return undefined
    fileName = log.name
    if (log.version > LATEST_READABLE_VERSION) throw unsupportedVersion(log.version, join(path, fileName))
    const found = peekAt(join(path, fileName), snapshots)
    const { header, stats: file } = found
    if (header.version !== log.version) {
      throw new SessionFormatUnsupportedError(
        `its name says format ${log.version} and its header ${header.version}`,
        locationOf(found.path),
      )
    }
    // dsh leaves the older file behind when it converts a session, and that is no fault.
    const ignored = others.filter(({ version }) => version === log.version).map(({ name }) => name)
    return {
      folder,
      fileName,
      header,
      revision: revisionOf(file),
      file,
      changedAt: stats.ctimeMs,
      ignored,
      found,
    }
  } catch (error) {
    if (isOutOfDescriptors(error)) throw error
    if (isAbsent(error) || codeOf(error) === 'ENAMETOOLONG') return undefined
    return { folder, fileName, error: explain(error, `could not read ${join(path, fileName)}`) }
  }
}

export const isAtProperPath = (copy: SessionFolder): boolean =>
  !!copy.header && copy.folder === properFolder(copy.header)

/** Of several folders with one id, the one that is the session. */
export function chooseCopy<Copy extends SessionFolder>(copies: readonly Copy[]): Copy | undefined {
  if (copies.length < 2) return copies[0]
  const properFolders = copies.flatMap(({ header }) => (header ? [properFolder(header)] : []))
  // A damaged log at the proper path still wins, so that a stale copy never stands in for it unnoticed.
  const rank = (copy: SessionFolder): number => {
    if (isAtProperPath(copy)) return 4
    if (!copy.header) return properFolders.includes(copy.folder) ? 3 : 0
    return basename(copy.folder) === idFolderName(copy.header.id) ? 2 : 1
  }
  const sizeOf = (copy: SessionFolder): number => (copy.header ? copy.file.size : 0)
  return copies.toSorted((a, b) => rank(b) - rank(a) || sizeOf(b) - sizeOf(a) || (a.folder < b.folder ? -1 : 1))[0]
}

export const problemOf = (root: string, unreadable: UnreadableFolder): StoreProblem =>
  problemFrom(idOf(unreadable), unreadable.error, join(root, unreadable.folder, unreadable.fileName))
