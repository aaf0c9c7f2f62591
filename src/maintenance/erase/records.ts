import type { Envelope } from '../../events/event.ts'
import { asJson } from '../../events/json.ts'
import { isPackedRow, type StorageRecord } from '../../events/packed-rows.ts'
import { mapItems } from './content.ts'

export type Records = readonly StorageRecord[]

/** The log is loaded again before it is stored, which checks the new payload. */
export const withData = (record: StorageRecord, data: unknown): StorageRecord =>
  data === record.data ? record : ({ ...record, data } as StorageRecord)

/** Gives each event the payload that `map` returns. Records that do not change stay the same objects. */
export const mapPayloads = (records: Records, map: (event: Envelope, index: number) => unknown): Records =>
  mapItems(records, (record, index) => (isPackedRow(record) ? record : withData(record, map(record, index))))

/** Gives back the old record wherever the new one is stored as the same text, so that only real changes count. */
export const withRealChanges = (before: Records, after: Records): Records =>
  mapItems(before, (old, index) => {
    const record = after[index]!
    return record === old || JSON.stringify(record) === JSON.stringify(old) ? old : asJson(record)
  })

export const eventsAmong = (records: Records): Envelope[] =>
  records.flatMap((record) => (isPackedRow(record) ? [] : record))
