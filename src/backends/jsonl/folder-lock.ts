import fs from 'node:fs'
import { dirname } from 'node:path'
import { FileLock } from '../file-lock.ts'
import { FILE_MODE } from '../folders.ts'
import { isWindows } from '../platform.ts'
import { statIfPresent } from './file-system.ts'
import { LOCK_FILE, WRITER_FILE } from './paths.ts'

const OWNED = 'owned'
/** Each record is as long as the last, because writing over a file is cheaper than truncating it. */
const RECORD_LENGTH = 16

function writeRecord(folder: string, text: string): void {
  try {
    const fd = fs.openSync(`${folder}/${WRITER_FILE}`, fs.constants.O_WRONLY | fs.constants.O_CREAT, FILE_MODE)
    try {
      fs.writeSync(fd, text.padEnd(RECORD_LENGTH))
    } finally {
      fs.closeSync(fd)
    }
  } catch {
    // Without this record, a command only asks for --force.
  }
}

/** Release 0.1.0 kept the record in the lock file. */
const lockOn = (folder: string): FileLock | undefined =>
  FileLock.tryTake(`${folder}/${LOCK_FILE}`, (text) => writeRecord(folder, text.slice(0, RECORD_LENGTH)))

/**
 * The lock on a session's folder, and a record beside it of whether turnlog was the last to write the log. That says
 * `owned` from an owner's first write, and holds the log's size after the release.
 */
export class FolderLock {
  #folder: string
  readonly #lock: FileLock
  #hasWritten = false

  private constructor(folder: string, lock: FileLock) {
    this.#folder = folder
    this.#lock = lock
  }

  static tryTake(folder: string): FolderLock | undefined {
    const lock = lockOn(folder)
    return lock && new FolderLock(folder, lock)
  }

  static isHeld(folder: string): boolean {
    return FileLock.isHeld(`${folder}/${LOCK_FILE}`)
  }

  /** Whether turnlog was the last to write this log. The caller must have its lock. */
  static wasLastWriterOf(logPath: string, size: number): boolean {
    const path = `${dirname(logPath)}/${WRITER_FILE}`
    const content = statIfPresent(path) && fs.readFileSync(path, 'latin1').trim()
    return content === String(size) || content === OWNED
  }

  get folder(): string {
    return this.#folder
  }

  get isHeld(): boolean {
    return this.#lock.isHeld
  }

  /** Call it before writing the log. */
  recordWriting(): void {
    if (!this.#hasWritten) writeRecord(this.#folder, OWNED)
    this.#hasWritten = true
  }

  /** Windows renames no folder that has an open file. There the lock is released first, so this must be its last use. */
  async moveTo(folder: string, logSize: number | undefined, rename: () => Promise<void>): Promise<void> {
    if (isWindows()) this.release(logSize)
    await rename()
    this.#folder = folder
    this.#lock.path = `${folder}/${LOCK_FILE}`
  }

  release(logSize?: number): void {
    if (this.#hasWritten && this.isHeld) writeRecord(this.#folder, String(logSize))
    this.#lock.release()
  }

  /** For a folder that holds no log. */
  releaseAndRemove(): void {
    try {
      try {
        if (this.isHeld) fs.rmSync(`${this.#folder}/${WRITER_FILE}`, { force: true })
      } finally {
        this.#lock.release({ remove: true })
      }
      fs.rmdirSync(this.#folder)
    } catch {
      // Someone else is already using the folder, and a folder with no log is ignored anyway.
    }
  }
}
