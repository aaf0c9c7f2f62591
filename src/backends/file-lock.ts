// Node has no call that locks a file, but its SQLite takes the kernel's lock on any database, even an empty one.
// A lock is therefore an exclusive transaction on an empty file. It writes nothing, and is never committed.
import { randomUUID } from 'node:crypto'
import fs from 'node:fs'
import { dirname, join, toNamespacedPath } from 'node:path'
import type { DatabaseSync } from 'node:sqlite'
import { codeOf } from '../events/errors.ts'
import { isWindows } from './platform.ts'
import { connect, createIfAbsent, isBusy, resultCodeOf, SQLITE } from './sqlite/driver.ts'
import { isOutOfDescriptors } from './system-errors.ts'

/** Linux's flag for a descriptor that only names a file. Closing any other kind would drop this process's lock on it. */
const O_PATH = 0o10000000
/** SQLite opens no path of more than 504 bytes, counted after it has followed symbolic links. */
const LONGEST_PATH = 400
/** A released file is given this time, so that a listing need not open it to learn that it has no owner. */
const RELEASED_TIME = 0
const TAKE = [
  // SQLite sets twenty pages aside for each connection.
  'PRAGMA page_size = 512',
  // This reads the file, and so fails at once if there is an owner.
  'PRAGMA journal_mode = MEMORY',
  // The wait is only for a probe, or a rival of the same instant.
  'PRAGMA busy_timeout = 10',
  'BEGIN EXCLUSIVE',
].join(';')

/** A file whose path is too long for SQLite is opened by a second name, which it has only for that moment. */
function connectTo(path: string, readOnly: boolean): DatabaseSync {
  if (isWindows() || Buffer.byteLength(path) <= LONGEST_PATH) return connect(toNamespacedPath(path), readOnly)
  let folder = dirname(path)
  while (Buffer.byteLength(folder) > LONGEST_PATH) folder = dirname(folder)
  const alias = join(folder, `.lock-${randomUUID()}`)
  fs.linkSync(path, alias)
  try {
    return connect(alias, readOnly)
  } finally {
    fs.unlinkSync(alias)
  }
}

/** SQLite does not say why it cannot open a file, so this has the system say it. */
function openLockFile(path: string, readOnly: boolean): DatabaseSync {
  try {
    return connectTo(path, readOnly)
  } catch (error) {
    if (resultCodeOf(error) === SQLITE.CANTOPEN) {
      fs.opendirSync(dirname(path)).closeSync()
      fs.accessSync(path)
    }
    throw error
  }
}

function tidy(work: () => void): void {
  try {
    work()
  } catch {
    // A lock file that stays as it was holds nothing.
  }
}

/** The kernel's lock on a file. It ends with the process, so a crash never leaves one behind. */
export class FileLock {
  /** Whoever moves the file's folder must change it. */
  path: string
  readonly #inode: number
  #connection: DatabaseSync | undefined

  private constructor(path: string, inode: number, connection: DatabaseSync) {
    this.path = path
    this.#inode = inode
    this.#connection = connection
  }

  /** `undefined` if someone holds it, or if its folder has just gone. Any text in the file goes to `onText`. */
  static tryTake(path: string, onText?: (text: string) => void): FileLock | undefined {
    try {
      return FileLock.#take(path)
    } catch (error) {
      if (isBusy(error) || codeOf(error) === 'ENOENT') return undefined
      if (resultCodeOf(error) !== SQLITE.NOTADB) throw error
    }
    // Nobody holds it, or SQLite could not have read it.
    const text = fs.readFileSync(path, 'latin1')
    if (text) onText?.(text)
    fs.truncateSync(path)
    return FileLock.tryTake(path)
  }

  static #take(path: string): FileLock | undefined {
    if (!fs.existsSync(path)) createIfAbsent(path)
    // On a file that it may only read, SQLite would begin the transaction without the lock.
    fs.accessSync(path, fs.constants.W_OK)
    // Linux gives a deleted file's inode to the next new one, unless a descriptor still names it.
    const pin = process.platform === 'linux' ? fs.openSync(path, O_PATH) : undefined
    let connection: DatabaseSync | undefined
    let lock: FileLock | undefined
    try {
      const { ino } = pin === undefined ? fs.statSync(path) : fs.fstatSync(pin)
      connection = openLockFile(path, false)
      connection.exec(TAKE)
      // A lock on a file that its last owner has removed would keep nobody out.
      if (fs.statSync(path).ino !== ino) return undefined
      fs.utimesSync(path, new Date(), new Date())
      return (lock = new FileLock(path, ino, connection))
    } finally {
      if (!lock) connection?.close()
      if (pin !== undefined) fs.closeSync(pin)
    }
  }

  /** Holds the lock shared for an instant. A file that cannot be opened is taken for no owner. */
  static isHeld(path: string): boolean {
    let connection: DatabaseSync | undefined
    try {
      if ((fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? RELEASED_TIME) === RELEASED_TIME) return false
      connection = openLockFile(path, true)
      connection.exec('PRAGMA schema_version')
      return false
    } catch (error) {
      if (isOutOfDescriptors(error)) throw error
      return isBusy(error)
    } finally {
      connection?.close()
    }
  }

  get isHeld(): boolean {
    return this.#connection !== undefined
  }

  release({ remove = false } = {}): void {
    if (!this.#connection) return
    tidy(() => {
      // If the folder was deleted and made again, the file at this path is another owner's.
      if (fs.statSync(this.path).ino !== this.#inode) return
      if (remove && !isWindows()) fs.unlinkSync(this.path)
      else fs.utimesSync(this.path, RELEASED_TIME, RELEASED_TIME)
    })
    this.#connection.close()
    this.#connection = undefined
    // Windows deletes no file that SQLite has open, so there it goes only if no other process has just opened it.
    if (remove && isWindows()) tidy(() => fs.unlinkSync(this.path))
  }
}
