// Where a session lives: <root>/<project>/<id>/session.jsonl.zstd, named exactly as dsh names it.
import type { SessionHeader } from '../../events/header.ts'

export const LOCK_FILE = 'turnlog.lock'
export const WRITER_FILE = 'turnlog.writer'
export const DERIVED_FOLDER = '.turnlog'
export const BLOB_FOLDER = '.blobs'
export const MAX_NAME_LENGTH = 255

const escapeUnit = (unit: string): string => `~${unit.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`
const escape = (text: string): string => text.replace(/[^A-Za-z0-9._-]/g, escapeUnit)

export const idFolderName = (id: string): string =>
  id === '.' || id === '..' ? id.replace(/\./g, escapeUnit) : escape(id)

/** Windows keeps these names for devices, with any extension, and most of its programs drop a final dot. */
export const isReservedOnWindows = (name: string): boolean => /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|\.$/i.test(name)

export const idOfFolderName = (name: string): string =>
  name.replace(/~([0-9A-F]{4})/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))

export function projectFolderName(cwd: string | undefined): string {
  if (cwd === undefined) return '_no-cwd'
  const name = escape(cwd.replace(/[/\\:]+/g, '-')).replace(/^-+/, '')
  return `--${(name || 'root').slice(0, 251)}--`
}

/** The session's folder, from the root. */
export const properFolder = ({ id, cwd }: SessionHeader): string => `${projectFolderName(cwd)}/${idFolderName(id)}`

export interface LogName {
  readonly name: string
  readonly version: number
  readonly isCompressed: boolean
}

export function parseLogName(name: string): LogName | undefined {
  const match = /^session(?:\.v([1-9]\d*))?\.jsonl(\.zstd)?$/.exec(name)
  return match ? { name, version: Number(match[1] ?? 0), isCompressed: match[2] !== undefined } : undefined
}

/** A log that is still being created or rewritten. */
export const isTemporaryName = (name: string): boolean =>
  /^(tmp-[0-9a-f]{12}-session\..*|session\..*\.[0-9a-f]{12}\.tmp)$/.test(name)

/** Holds all that is derived from one session alone. */
export const derivedFolder = (root: string, id: string): string =>
  `${root}/${DERIVED_FOLDER}/sessions/${idFolderName(id)}`
