import { SessionValidationError } from '../events/errors.ts'
import type { StoreReader } from '../store/reader.ts'
import { keepRecent } from '../store/recent.ts'
import { OutlinePending } from './outlines.ts'
import { WatchedLog } from './watched-log.ts'

const MOST_OPEN = 16

/** The logs that were looked at last. */
export class OpenLogs {
  readonly #reader: StoreReader
  readonly #files: ReadonlyMap<string, string>
  readonly #open = new Map<string, Promise<WatchedLog>>()

  /** `files` gives the paths of the sessions that are not in the store. */
  constructor(reader: StoreReader, files: ReadonlyMap<string, string>) {
    this.#reader = reader
    this.#files = files
  }

  /** A log that fails is opened anew the next time, because it may have been repaired or rewritten. */
  async with<T>(id: string, use: (log: WatchedLog) => T | Promise<T>): Promise<T> {
    const log = keepRecent(this.#open, id, this.#open.get(id) ?? this.#watch(id), MOST_OPEN)
    try {
      return await use(await log)
    } catch (error) {
      if (!(error instanceof OutlinePending || error instanceof SessionValidationError)) this.#open.delete(id)
      throw error
    }
  }

  async #watch(id: string): Promise<WatchedLog> {
    const file = this.#files.get(id)
    const ref = file === undefined ? id : { file }
    return new WatchedLog(this.#reader, ref, await this.#reader.open(ref))
  }
}
