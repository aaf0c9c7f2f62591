// A packed row stands for a run of streamed deltas. Sessions keep deltas in this form in memory too.
import { refuse } from './errors.ts'
import type { Envelope, SessionEvent } from './event.ts'
import { type Fields, fieldsOf, hasExactly, isInt, isObject, isUint } from './json.ts'
import { isPlainObject } from './snapshot.ts'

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
/** A run is cut at this many characters, so that no line grows past what a reader can hold. */
const LONGEST_RUN_TEXT = 1 << 20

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

const isPlain = (value: unknown): value is Fields => isObject(value) && isPlainObject(value)
const isFinite = Number.isFinite as (value: unknown) => value is number
const isShortText = (value: unknown): value is string => typeof value === 'string' && value.length <= LONGEST_RUN_TEXT

function copyDelta(chunk: Fields): Delta | undefined {
  const { type, index } = chunk
  if (!isFinite(index)) return undefined
  if (type === 'text-delta' || type === 'reasoning-delta') {
    for (const key in chunk) if (key !== 'type' && key !== 'index' && key !== 'text') return undefined
    const { text } = chunk
    return isShortText(text) ? { type, index: index + 0, text } : undefined
  }
  if (type !== 'tool-call-delta') return undefined
  for (const key in chunk) {
    if (key !== 'type' && key !== 'index' && key !== 'id' && key !== 'name' && key !== 'argumentsDelta')
      return undefined
  }
  const { id, name, argumentsDelta } = chunk
  if (!isShortText(id) || !isShortText(argumentsDelta)) return undefined
  if (name === undefined) return { type, index: index + 0, id, argumentsDelta }
  return isShortText(name) ? { type, index: index + 0, id, name, argumentsDelta } : undefined
}

/** A frozen copy of an `assistant/chunk` payload that can be packed, else `undefined`. Adding 0 turns -0 into 0. */
export function snapshotDelta(data: unknown): DeltaData | undefined {
  if (!isPlain(data)) return undefined
  for (const key in data) if (key !== 'turn' && key !== 'step' && key !== 'chunk') return undefined
  const { turn, step, chunk } = data
  if (!isFinite(turn) || !isFinite(step) || !isPlain(chunk)) return undefined
  const delta = copyDelta(chunk)
  return delta && Object.freeze({ turn: turn + 0, step: step + 0, chunk: Object.freeze(delta) })
}

const ROW_TYPES = { 'text-delta': 'text-chunks', 'reasoning-delta': 'reasoning-chunks' } as const
const BARE_ENVELOPE = ['type', 'seq', 'time', 'data']

/** A list of records that packs deltas as they are added. */
export class RecordList {
  readonly records: StorageRecord[] = []
  /** The last row while it may still grow, with what the next delta must match. */
  #run: PackedRow | undefined
  #members: string[] = []
  #deltaType = ''
  #lastTime = 0
  #characters = 0

  /** Adds an event or a whole row as it is. */
  add(record: StorageRecord): void {
    this.#run = undefined
    this.records.push(record)
  }

  /** Adds an event, as part of a row if it is eligible. */
  pack(event: SessionEvent): void {
    const isBareChunk = event.type === 'assistant/chunk' && hasExactly(event as unknown, BARE_ENVELOPE)
    const delta = isBareChunk && isUint(event.seq) && isInt(event.time) ? snapshotDelta(event.data) : undefined
    if (delta) this.addDelta(event.seq, event.time, delta)
    else this.add(event)
  }

  addDelta(seq: number, time: number, data: DeltaData): void {
    const { chunk } = data
    const member = chunk.type === 'tool-call-delta' ? chunk.argumentsDelta : chunk.text
    const run = this.#run
    if (run !== undefined && this.#continues(run, seq, time, data)) {
      run.data.dt.push(time - this.#lastTime)
      this.#members.push(member)
      this.#characters += member.length + 1
    } else {
      this.#members = [member]
      this.#characters = member.length
      this.#deltaType = chunk.type
      this.#run = startRow(seq, time, data, this.#members)
      this.records.push(this.#run)
    }
    this.#lastTime = time
  }

  /** Ends the current run, after which no record added so far will change. */
  endRun(): void {
    this.#run = undefined
  }

  #continues(run: PackedRow, seq: number, time: number, { turn, step, chunk }: DeltaData): boolean {
    const { data } = run
    if (chunk.type !== this.#deltaType || chunk.index !== data.index) return false
    if (turn !== data.turn || step !== data.step || seq !== run.seq0 + this.#members.length) return false
    if (chunk.type === 'tool-call-delta' && run.type === 'tool-call-chunks') {
      if (chunk.id !== run.data.id || chunk.name !== run.data.name) return false
    }
    return isInt(time - this.#lastTime) && this.#characters < LONGEST_RUN_TEXT
  }
}

function startRow(seq0: number, time0: number, { turn, step, chunk }: DeltaData, members: string[]): PackedRow {
  const { index } = chunk
  if (chunk.type !== 'tool-call-delta') {
    return { type: ROW_TYPES[chunk.type], seq0, time0, data: { turn, step, index, dt: [], texts: members } }
  }
  const { id, name } = chunk
  const data =
    name === undefined
      ? { turn, step, index, dt: [], id, args: members }
      : { turn, step, index, dt: [], id, name, args: members }
  return { type: 'tool-call-chunks', seq0, time0, data }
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

/** Turns each run of three or more deltas into one row. */
export function packChunkRuns(events: Iterable<SessionEvent>): StorageRecord[] {
  const list = new RecordList()
  for (const event of events) list.pack(event)
  return [...toStoredForm(list.records, true)]
}

const ROW_KEYS = ['type', 'seq0', 'time0', 'data']
const TEXT_KEYS = ['turn', 'step', 'index', 'dt', 'texts']
const TOOL_KEYS = ['turn', 'step', 'index', 'dt', 'id', 'args']
const OPTIONAL_TOOL_KEYS = ['name']

function isValidRow(row: unknown): boolean {
  if (!hasExactly(row, ROW_KEYS) || !isUint(row.seq0) || !isInt(row.time0)) return false
  const { data } = row
  const isTool = row.type === 'tool-call-chunks'
  if (!hasExactly(data, isTool ? TOOL_KEYS : TEXT_KEYS, isTool ? OPTIONAL_TOOL_KEYS : undefined)) return false
  if (typeof data.turn !== 'number' || typeof data.step !== 'number' || typeof data.index !== 'number') return false
  if (isTool && (typeof data.id !== 'string' || (data.name !== undefined && typeof data.name !== 'string')))
    return false
  const { dt } = data
  const members = isTool ? data.args : data.texts
  if (!Array.isArray(members) || !Array.isArray(dt) || members.length !== dt.length + 1) return false
  for (const member of members) if (typeof member !== 'string') return false
  let time = row.time0
  for (const gap of dt) if (!isInt(gap) || !isInt((time += gap))) return false
  return isInt(row.seq0 + dt.length)
}

export function checkRow(row: Envelope | PackedRow): void {
  if (!isValidRow(row)) refuse(`the packed row of type ${row.type} is malformed`)
}

/** The events that one parsed line stands for. Throws if it is a malformed row. */
export function decodeStorageRecord(record: unknown): SessionEvent[] {
  if (!isRowType(fieldsOf(record).type)) return [record as SessionEvent]
  checkRow(record as PackedRow)
  return expandRow(record as PackedRow)
}
