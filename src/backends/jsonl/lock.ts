import { closeSync, constants, fstatSync, openSync, readFileSync, rmdirSync, unlinkSync, writeSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname } from 'node:path'
import { codeOf } from '../../events/errors.ts'
import { FILE_MODE, statIfPresent, withFile } from './file-system.ts'
import { LOCK_FILE } from './paths.ts'
import { isOutOfDescriptors } from './system-errors.ts'

interface KernelLocks {
  tryLock(fd: number, options?: { shared: boolean }): boolean
  unlock(fd: number): void
}

const kernel = createRequire(import.meta.url)('fs-native-extensions') as KernelLocks

const OWNED = 'owned'

function tryLock(fd: number, shared: boolean): boolean {
  try {
    return kernel.tryLock(fd, { shared })
  } catch (error) {
    // Windows says so where other systems say EAGAIN.
    if (codeOf(error) === 'EBUSY') return false
    throw error
  }
}

/** The kernel's lock on a session's folder. It ends with the process, so a crash never leaves one behind. */
export class FolderLock {
  readonly folder: string
  #fd: number | undefined
  #hasWritten = false

  private constructor(folder: string, fd: number) {
    this.folder = folder
    this.#fd = fd
  }

  /** `undefined` if someone holds it, or if the folder has just gone. */
  static tryTake(folder: string): FolderLock | undefined {
    const path = `${folder}/${LOCK_FILE}`
    let fd: number | undefined
    let lock: FolderLock | undefined
    try {
      fd = openSync(path, constants.O_RDWR | constants.O_CREAT, FILE_MODE)
      // A lock on a file that its last owner has removed would keep nobody out.
      if (tryLock(fd, false) && fstatSync(fd).ino === statIfPresent(path)?.ino) lock = new FolderLock(folder, fd)
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error
    } finally {
      if (!lock && fd !== undefined) closeSync(fd)
    }
    return lock
  }

  /** Holds the lock shared for an instant. A lock file that cannot be opened is taken for no owner. */
  static isHeld(folder: string): boolean {
    const path = `${folder}/${LOCK_FILE}`
    try {
      return !!statIfPresent(path) && withFile(path, (fd) => !tryLock(fd, true))
    } catch (error) {
      if (isOutOfDescriptors(error)) throw error
      return false
    }
  }

  /**
   * Whether turnlog was the last to write a log. Its lock file holds the log's size at the last release, and says
   * `owned` from an owner's first write on, so an owner that died counts too.
   */
  static vouchesFor(logPath: string, size: number): boolean {
    const path = `${dirname(logPath)}/${LOCK_FILE}`
    const note = statIfPresent(path) && readFileSync(path, 'latin1').trim()
    return note === String(size) || note === OWNED
  }

  /** Call it before writing the log. */
  noteWriting(): void {
    if (!this.#hasWritten) this.#note(OWNED)
    this.#hasWritten = true
  }

  release(logSize?: number): void {
    if (this.#fd === undefined) return
    if (this.#hasWritten) this.#note(String(logSize))
    // A child process that is being spawned shares the descriptor for a moment, and closing alone would not unlock.
    kernel.unlock(this.#fd)
    closeSync(this.#fd)
    this.#fd = undefined
  }

  /** For a session that was never stored. */
  releaseAndRemove(): void {
    try {
      unlinkSync(`${this.folder}/${LOCK_FILE}`)
      rmdirSync(this.folder)
    } catch {
      // Someone else is already using the folder, and a folder with no log is ignored anyway.
    }
    this.release()
  }

  #note(text: string): void {
    try {
      writeSync(this.#fd!, text.padEnd(16), 0)
    } catch {
      // Without the note, a command only asks for --force.
    }
  }
}
