import type { ScannedFile, ScanOptions } from '../../contract/files.ts'
import type { StoredLog } from '../../contract/log.ts'
import type { SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { LaterFormatReader } from '../../events/later-formats.ts'
import { checkEnvelope } from '../../events/load-checks.ts'
import { isPackedRow, seqAfter, type StorageRecord } from '../../events/packed-rows.ts'
import { recordsIn } from '../../session/event-log.ts'
import type { TornTail } from '../../session/session.ts'
import { isAtRevision } from './derived-files.ts'
import { type FoundLog, LogFile } from './log-file.ts'

/** A log in one of dsh's later formats, read whole and served as format 0. It is never written. */
export class LaterLog implements StoredLog, ScannedFile {
  readonly file: ScannedFile = this
  readonly incompatibility = undefined
  readonly header: SessionHeader
  readonly location: SessionLocation
  readonly revision: string
  readonly hasOwner = false
  readonly size = 0
  readonly #file: LogFile
  readonly #records: StorageRecord[] = []

  constructor(found: FoundLog) {
    this.#file = new LogFile(found)
    this.header = found.header
    this.location = this.#file.location
    this.revision = this.#file.revision
  }

  get length(): number {
    const last = this.#records.at(-1)
    return last ? seqAfter(last) : 0
  }

  scan(visit: (record: StorageRecord) => void, options?: ScanOptions): Promise<TornTail | undefined> {
    const reader = new LaterFormatReader()
    const convert = (stored: StorageRecord): void => {
      if (!isPackedRow(stored)) checkEnvelope(stored)
      const record = isPackedRow(stored) ? stored : (reader.convert(stored) as StorageRecord)
      visit(record)
      this.#records.push(record)
    }
    return this.#file.scan(convert, options)
  }

  records(from: number, to: number): Iterable<StorageRecord> {
    return recordsIn(this.#records, from, to)
  }

  text(): Iterable<string> {
    return this.#file.text()
  }

  async refresh(): Promise<boolean> {
    return isAtRevision(this)
  }
}
