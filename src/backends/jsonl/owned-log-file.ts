import { closeSync, constants, fstatSync, openSync } from 'node:fs'
import { dirname } from 'node:path'
import { crc32 } from 'node:zlib'
import { messageOf, quote } from '../../events/errors.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import type { TornTail } from '../../session/session.ts'
import { SessionOwnershipLostError } from '../../contract/errors.ts'
import { matchesTable } from './block-reader.ts'
import type { SnapshotFiles } from './snapshot-files.ts'
import { type FileSystem, isAbsent, readAt, syncFolder, withFileAsync, writeAll } from './file-system.ts'
import type { FolderLock } from './folder-lock.ts'
import { type FoundLog, LogFile } from './log-file.ts'
import type { Layout } from './scanner.ts'
import { explain } from '../system-errors.ts'
import { writeRecords } from './write-records.ts'

/** A log file whose lock this process holds. It is opened by name for each write, which shows it is still there. */
export class OwnedLogFile extends LogFile {
  readonly #disk: FileSystem
  readonly #lock: FolderLock

  constructor(disk: FileSystem, lock: FolderLock, found: FoundLog, snapshots: SnapshotFiles, layout?: Layout) {
    super(found, snapshots, layout)
    this.#disk = disk
    this.#lock = lock
  }

  append(records: Iterable<StorageRecord>): Promise<void> {
    return this.#change((fd) => this.#appendTo(fd, records))
  }

  cutTornTail(): Promise<TornTail> {
    return this.#change(async (fd) => {
      const { offset, length } = this.tornTail!
      const keptAt = await this.#keepAside(readAt(fd, offset, length), offset)
      await this.#cutTo(fd, offset)
      if (this.salvaged.length > 0) await this.#appendTo(fd, this.salvaged)
      this.salvaged = []
      this.tornTail = undefined
      return { offset, length, keptAt }
    })
  }

  protected override isStillStored(): boolean {
    return this.#lock.isHeld
  }

  async #change<T>(work: (fd: number) => Promise<T>): Promise<T> {
    let fd: number | undefined
    try {
      fd = openSync(this.location.path, constants.O_RDWR | constants.O_APPEND)
      const { ino, size, ctimeMs } = fstatSync(fd)
      if (size !== this.stats.size)
        throw this.#lost(`another program made its log ${size} bytes long, not ${this.stats.size}`)
      // A touch, a backup's hard link or a move within the store changes no byte, and does no harm.
      const looksSame = ino === this.stats.ino && ctimeMs === this.stats.ctimeMs
      if (!looksSame && !(await matchesTable(fd, this.layout.table))) throw this.#lost('another program edited its log')
      this.#lock.recordWriting()
      return await work(fd)
    } catch (error) {
      if (fd === undefined && isAbsent(error)) throw this.#lost(`${this.location.path} was moved or deleted`)
      throw explain(error, `could not store session ${quote(this.header.id)}`)
    } finally {
      if (fd !== undefined) closeSync(fd)
    }
  }

  async #appendTo(fd: number, records: Iterable<StorageRecord>): Promise<void> {
    const { layout, encoding } = this
    const { needsNewline } = layout
    const forgetBlocks = layout.table.savepoint()
    const start = this.size
    let reach = start
    try {
      await writeRecords({ disk: this.#disk, fd, encoding, layout, onWrite: (length) => (reach += length) }, records)
      await this.#disk.sync(fd)
    } catch (error) {
      forgetBlocks()
      layout.needsNewline = needsNewline
      await this.#rollBack(fd, start, reach, error)
      throw error
    }
    const stats = fstatSync(fd)
    if (stats.nlink === 0) throw this.#lost(`${this.location.path} was deleted`)
    if (stats.size !== reach) throw this.#lost('another program wrote to its log at the same time')
    this.stats = stats
  }

  /** The retry then writes the bytes anew, so no later sync is trusted for bytes whose sync failed. */
  async #rollBack(fd: number, size: number, reach: number, failure: unknown): Promise<void> {
    try {
      if (fstatSync(fd).size > reach) throw new Error('another program has written after it')
      await this.#cutTo(fd, size)
    } catch (error) {
      throw this.#lost(`a write failed (${messageOf(failure)}) and could not be undone (${messageOf(error)})`, failure)
    }
  }

  /** Windows cannot truncate through a descriptor that appends. */
  async #cutTo(appending: number, size: number): Promise<void> {
    await withFileAsync(this.location.path, 'r+', async (fd) => {
      if (fstatSync(fd).ino !== fstatSync(appending).ino) throw this.#lost('another program replaced its log')
      await this.#disk.truncate(fd, size)
      await this.#disk.sync(fd)
    })
    this.stats = fstatSync(appending)
  }

  /** The name follows from the bytes, so a repair that is interrupted and run again leaves one copy. */
  async #keepAside(bytes: Buffer, offset: number): Promise<string> {
    const path = `${this.location.path}.torn-${offset}-${crc32(bytes).toString(16).padStart(8, '0')}`
    await withFileAsync(path, 'w', async (fd) => {
      await writeAll(this.#disk, fd, bytes)
      await this.#disk.sync(fd)
    })
    await syncFolder(this.#disk, dirname(path))
    return path
  }

  #lost(reason: string, cause?: unknown): SessionOwnershipLostError {
    return new SessionOwnershipLostError(this.header.id, reason, cause)
  }
}
