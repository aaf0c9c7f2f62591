import type { StoredLog } from '../contract/log.ts'
import type { Envelope, SurfaceEvent } from '../events/event.ts'
import { upgradeEvent, type UpgradeContext } from '../events/older-shapes.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { readEvents, type RecordHint, type RecordSource } from '../session/event-log.ts'
import { messageIn } from '../session/surface.ts'

/** A stored log's records in today's shapes. They passed the checks of loading when the log was first replayed. */
export class History implements RecordSource {
  /** The writer replaces it after each append. */
  log: StoredLog
  /** If so, the stored bytes mean something else under another id, and a fork cannot copy them. */
  hasOlderShapes: boolean

  constructor(log: StoredLog, hasOlderShapes = false) {
    this.log = log
    this.hasOlderShapes = hasOlderShapes
  }

  records(from: number, to: number, hint?: RecordHint): Iterable<StorageRecord> {
    const records = this.log.records(from, to, hint)
    return this.hasOlderShapes ? this.#upgraded(records) : records
  }

  async fetch(from: number, to: number): Promise<void> {
    await this.log.remote?.fetch(from, to)
  }

  /** Identifies the events that the log has now. Derived data records it. */
  get fingerprint(): string {
    return this.log.fingerprints?.fingerprint ?? this.log.revision
  }

  /** Whether what was derived from the log when it had this fingerprint still holds. */
  startsWith(fingerprint: string): boolean | Promise<boolean> {
    return this.log.fingerprints?.startsWith(fingerprint) ?? fingerprint === this.log.revision
  }

  *#upgraded(records: Iterable<StorageRecord>): Generator<StorageRecord> {
    const context: UpgradeContext = {
      sessionId: this.log.header.id,
      messageIdAt: (seq) => messageIn(readEvents(this, seq, seq + 1)[0] as SurfaceEvent).id,
    }
    for (const record of records) {
      yield isPackedRow(record) ? record : (upgradeEvent(record as Envelope, context) as StorageRecord)
    }
  }
}
