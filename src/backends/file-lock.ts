import { closeSync, constants, existsSync, fstatSync, openSync, statSync, unlinkSync, writeSync } from 'node:fs'
import { createRequire } from 'node:module'
import { codeOf } from '../events/errors.ts'
import { FILE_MODE } from './folders.ts'
import { isOutOfDescriptors } from './system-errors.ts'

interface KernelLocks {
  tryLock(fd: number, options?: { shared: boolean }): boolean
  unlock(fd: number): void
}

const kernel = createRequire(import.meta.url)('fs-native-extensions') as KernelLocks

function tryLock(fd: number, shared: boolean): boolean {
  try {
    return kernel.tryLock(fd, { shared })
  } catch (error) {
    // Windows says so where other systems say EAGAIN.
    if (codeOf(error) === 'EBUSY') return false
    throw error
  }
}

/** The kernel's lock on a file. It ends with the process, so a crash never leaves one behind. */
export class FileLock {
  readonly #path: string
  #fd: number | undefined

  private constructor(path: string, fd: number) {
    this.#path = path
    this.#fd = fd
  }

  /** `undefined` if someone holds it, or if its folder has just gone. */
  static tryTake(path: string): FileLock | undefined {
    let fd: number | undefined
    let lock: FileLock | undefined
    try {
      fd = openSync(path, constants.O_RDWR | constants.O_CREAT, FILE_MODE)
      // A lock on a file that its last owner has removed would keep nobody out.
      if (tryLock(fd, false) && fstatSync(fd).ino === statSync(path).ino) lock = new FileLock(path, fd)
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error
    } finally {
      if (!lock && fd !== undefined) closeSync(fd)
    }
    return lock
  }

  /** Holds the lock shared for an instant. A file that cannot be opened is taken for no owner. */
  static isHeld(path: string): boolean {
    let fd: number | undefined
    try {
      return existsSync(path) && !tryLock((fd = openSync(path, 'r')), true)
    } catch (error) {
      if (isOutOfDescriptors(error)) throw error
      return false
    } finally {
      if (fd !== undefined) closeSync(fd)
    }
  }

  get isHeld(): boolean {
    return this.#fd !== undefined
  }

  write(text: string): void {
    if (this.#fd !== undefined) writeSync(this.#fd, text, 0)
  }

  release({ remove = false } = {}): void {
    if (this.#fd === undefined) return
    try {
      if (remove) unlinkSync(this.#path)
    } catch {
      // A lock file that stays behind holds nothing.
    }
    // A child process that is being spawned shares the descriptor for a moment, and closing alone would not unlock.
    kernel.unlock(this.#fd)
    closeSync(this.#fd)
    this.#fd = undefined
  }
}
