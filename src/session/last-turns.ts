import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { exactRecords, type RecordHint, type RecordSource } from './event-log.ts'

/** A first guess at a turn's length. Each further look back goes twice as far. */
const EVENTS_IN_A_TURN = 64

export interface Turns {
  /** The seq of a `turn/start`, or 0. */
  readonly from: number
  readonly records: StorageRecord[]
}

/** The ranges of seqs in which to look for the last turns before a seq, the latest first. */
export function* rangesBack(before: number, turns: number): Generator<[from: number, to: number]> {
  for (let to = before, span = turns * EVENTS_IN_A_TURN; to > 0; to -= span, span *= 2)
    yield [Math.max(0, to - span), to]
}

export const recordsIn = (source: RecordSource, from: number, to: number, hint: RecordHint): StorageRecord[] =>
  Array.from(hint.skipChunks ? source.records(from, to, hint) : exactRecords(source, from, to))

/** The last turns of some records that begin at seq `from`, or `undefined` if more must be read to have them. */
export function lastTurnsOf({ from, records }: Turns, turns: number): Turns | undefined {
  for (let index = records.length - 1, left = turns; index >= 0; index--) {
    const record = records[index]!
    if (isPackedRow(record) || record.type !== 'turn/start' || --left > 0) continue
    return { from: record.seq, records: index === 0 ? records : records.slice(index) }
  }
  return from === 0 ? { from, records } : undefined
}

/** The last turns before a seq, of a log that is at hand. */
export function lastTurns(source: RecordSource, before: number, turns: number): Turns {
  let records: StorageRecord[] = []
  for (const [from, to] of rangesBack(before, turns)) {
    records = recordsIn(source, from, to, {}).concat(records)
    const found = lastTurnsOf({ from, records }, turns)
    if (found) return found
  }
  return { from: 0, records }
}
