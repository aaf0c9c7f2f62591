// A packed row stands for a run of streamed deltas. Sessions keep deltas in this form in memory too.
import type { SessionEvent } from './event.ts'

export type Delta =
  | { type: 'text-delta' | 'reasoning-delta'; index: number; text: string }
  | { type: 'tool-call-delta'; index: number; id: string; name?: string; argumentsDelta: string }

export interface DeltaData {
  readonly turn: number
  readonly step: number
  readonly chunk: Delta
}

interface Row<Type, Members> {
  readonly type: Type
  readonly seq0: number
  readonly time0: number
  readonly data: {
    readonly turn: number
    readonly step: number
    readonly index: number
    readonly dt: number[]
  } & Members
}

export type PackedRow =
  | Row<'text-chunks' | 'reasoning-chunks', { readonly texts: string[] }>
  | Row<'tool-call-chunks', { readonly id: string; readonly name?: string; readonly args: string[] }>

/** One line of a log after the header. */
export type StorageRecord = SessionEvent | PackedRow

const SHORTEST_STORED_RUN = 3
export const isRowType = (type: unknown): boolean =>
  type === 'text-chunks' || type === 'reasoning-chunks' || type === 'tool-call-chunks'

export const isPackedRow = (record: { readonly type: string }): record is PackedRow => isRowType(record.type)

export const membersOf = (row: PackedRow): string[] =>
  row.type === 'tool-call-chunks' ? row.data.args : row.data.texts

export const firstSeqOf = (record: StorageRecord): number => (isPackedRow(record) ? record.seq0 : record.seq)

/** The seq that follows the record. */
export const seqAfter = (record: StorageRecord): number =>
  isPackedRow(record) ? record.seq0 + record.data.dt.length + 1 : record.seq + 1

export function lastTimeOf(record: StorageRecord): number {
  if (!isPackedRow(record)) return record.time
  let time = record.time0
  for (const gap of record.data.dt) time += gap
  return time
}

function deltaOf(row: PackedRow, member: string): Delta {
  const { index } = row.data
  if (row.type !== 'tool-call-chunks') {
    return { type: row.type === 'text-chunks' ? 'text-delta' : 'reasoning-delta', index, text: member }
  }
  const { id, name } = row.data
  return name === undefined
    ? { type: 'tool-call-delta', index, id, argumentsDelta: member }
    : { type: 'tool-call-delta', index, id, name, argumentsDelta: member }
}

/** Adds the row's events with a seq in `[from, to)` to `events`, frozen. */
export function expandRow(row: PackedRow, events: SessionEvent[] = [], from = 0, to = Infinity): SessionEvent[] {
  const { turn, step, dt } = row.data
  const members = membersOf(row)
  let time = row.time0
  for (let k = 0, seq = row.seq0; k < members.length && seq < to; time += dt[k++] ?? 0, seq++) {
    if (seq < from) continue
    const data = Object.freeze({ turn, step, chunk: Object.freeze(deltaOf(row, members[k]!)) })
    events.push(Object.freeze({ type: 'assistant/chunk', seq, time, data }))
  }
  return events
}

/** Records as they are stored: a run that is too short to pay for a row, or any run without `pack`, as events. */
export function* toStoredForm(records: Iterable<StorageRecord>, pack: boolean): Generator<StorageRecord> {
  for (const record of records) {
    if (!isPackedRow(record) || (pack && membersOf(record).length >= SHORTEST_STORED_RUN)) yield record
    else yield* expandRow(record)
  }
}
