import type { SessionEvent } from '../events/event.ts'
import { deepFreeze } from '../events/json.ts'
import { expandRow, firstSeqOf, isPackedRow, seqAfter, type StorageRecord } from '../events/packed-rows.ts'
import { packChunkRuns, RecordList } from '../events/record-list.ts'
import { partitionPoint } from './partition-point.ts'

export interface RecordHint {
  /** The reader has no use for `assistant/chunk` events, so a source may leave them out instead of parsing them. */
  readonly skipChunks?: boolean
  /** The reader has no use for records of any other type, so a source may leave those out too. */
  readonly types?: ReadonlySet<string>
}

/** Events that are kept elsewhere and fetched on demand. */
export interface RecordSource {
  /** The records that hold the seqs in `[from, to)`, in order. A row at either end may reach outside the range. */
  records(from: number, to: number, hint?: RecordHint): Iterable<StorageRecord>
  /** A source on another machine serves only what has been fetched. */
  fetch?(from: number, to: number): Promise<void>
}

/** Adds the frozen events that some records hold to `events`. Of a row, only the seqs in `[from, to)` are taken. */
export function eventsIn(
  records: Iterable<StorageRecord>,
  from: number,
  to: number,
  events: SessionEvent[] = [],
): SessionEvent[] {
  for (const record of records) {
    if (isPackedRow(record)) expandRow(record, events, from, to)
    else events.push(deepFreeze(record))
  }
  return events
}

/** Adds the frozen events with a seq in `[from, to)` to `events`. */
export const readEvents = (source: RecordSource, from: number, to: number, events?: SessionEvent[]): SessionEvent[] =>
  eventsIn(source.records(from, to), from, to, events)

/** The records for exactly `[from, to)`: a row that reaches outside is cut. */
export function* exactRecords(
  source: RecordSource,
  from: number,
  to: number,
  hint?: RecordHint,
): Generator<StorageRecord> {
  for (const record of source.records(from, to, hint)) {
    const isCut = isPackedRow(record) && (record.seq0 < from || seqAfter(record) > to)
    if (isCut) yield* packChunkRuns(expandRow(record, [], from, to))
    else yield record
  }
}

/** As `RecordSource.records`, from a list in memory. */
export function* recordsIn(records: readonly StorageRecord[], from: number, to: number): Generator<StorageRecord> {
  if (from >= to) return
  let index = partitionPoint(records.length, (at) => seqAfter(records[at]!) <= from)
  for (; index < records.length && firstSeqOf(records[index]!) < to; index++) yield records[index]!
}

/** The first `length` events of a source. */
export interface LogPrefix {
  readonly source: RecordSource
  readonly length: number
}

/** A session's events: a prefix that is stored, and a tail that is in memory. */
export class EventLog implements RecordSource {
  #prefix: LogPrefix | undefined
  tail = new RecordList()

  constructor(prefix?: LogPrefix) {
    this.#prefix = prefix
  }

  get prefix(): LogPrefix | undefined {
    return this.#prefix
  }

  *records(from: number, to: number, hint?: RecordHint): Generator<StorageRecord> {
    const prefix = this.#prefix
    const { records } = this.tail
    const inPrefix = Math.min(to, prefix?.length ?? 0)
    if (prefix && from < inPrefix) {
      yield* inPrefix < to ? exactRecords(prefix.source, from, inPrefix, hint) : prefix.source.records(from, to, hint)
    }
    yield* recordsIn(records, from, to)
  }

  async fetch(from: number, to: number): Promise<void> {
    await this.#prefix?.source.fetch?.(from, Math.min(to, this.#prefix.length))
  }

  /** Drops from memory the events that `prefix` holds. It must end between two records. */
  rebase(prefix: LogPrefix): void {
    const rest = this.#tailBetween(prefix.length, Infinity)
    this.#prefix = prefix
    this.tail = rest
  }

  /** Brings the stored prefix into memory, so that the log no longer depends on where that is kept. */
  async loadPrefix(): Promise<void> {
    await this.fetch(0, Infinity)
    this.tail = this.#tailBetween(0, Infinity)
    this.#prefix = undefined
  }

  /** A log of the first `length` events, which shares this one's stored prefix and records. */
  fork(length: number): EventLog {
    const prefix = this.#prefix
    const child = new EventLog(prefix && { source: prefix.source, length: Math.min(prefix.length, length) })
    child.tail = this.#tailBetween(prefix?.length ?? 0, length)
    return child
  }

  #tailBetween(from: number, to: number): RecordList {
    this.tail.endRun()
    const list = new RecordList()
    for (const record of exactRecords(this, from, to)) list.add(record)
    return list
  }
}
