import { readFileSync, rmdirSync } from 'node:fs'
import { dirname } from 'node:path'
import { FileLock } from '../file-lock.ts'
import { statIfPresent } from './file-system.ts'
import { LOCK_FILE } from './paths.ts'

const OWNED = 'owned'

/**
 * The lock on a session's folder. Its file also tells whether turnlog was the last to write the log: it says `owned`
 * from an owner's first write, and holds the log's size after the release.
 */
export class FolderLock {
  readonly folder: string
  readonly #lock: FileLock
  #hasWritten = false

  private constructor(folder: string, lock: FileLock) {
    this.folder = folder
    this.#lock = lock
  }

  static tryTake(folder: string): FolderLock | undefined {
    const lock = FileLock.tryTake(`${folder}/${LOCK_FILE}`)
    return lock && new FolderLock(folder, lock)
  }

  static isHeld(folder: string): boolean {
    return FileLock.isHeld(`${folder}/${LOCK_FILE}`)
  }

  /** Whether turnlog was the last to write this log. */
  static wasLastWriterOf(logPath: string, size: number): boolean {
    const path = `${dirname(logPath)}/${LOCK_FILE}`
    const content = statIfPresent(path) && readFileSync(path, 'latin1').trim()
    return content === String(size) || content === OWNED
  }

  get isHeld(): boolean {
    return this.#lock.isHeld
  }

  /** Call it before writing the log. */
  recordWriting(): void {
    if (!this.#hasWritten) this.#record(OWNED)
    this.#hasWritten = true
  }

  release(logSize?: number): void {
    if (this.#hasWritten) this.#record(String(logSize))
    this.#lock.release()
  }

  /** For a folder that holds no log. */
  releaseAndRemove(): void {
    this.#lock.release({ remove: true })
    try {
      rmdirSync(this.folder)
    } catch {
      // Someone else is already using the folder, and a folder with no log is ignored anyway.
    }
  }

  #record(text: string): void {
    try {
      this.#lock.write(text.padEnd(16))
    } catch {
      // Without this record, a command only asks for --force.
    }
  }
}
