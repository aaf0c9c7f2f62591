// Packs deltas into rows as they come.
import type { SessionEvent } from './event.ts'
import { type Fields, hasExactly, isInt, isObject, isUint } from './json.ts'
import { type Delta, type DeltaData, type PackedRow, type StorageRecord, toStoredForm } from './packed-rows.ts'
import { isPlainObject } from './snapshot.ts'

/** A run is cut at this many characters, so that no line grows past what a reader can hold. */
const LONGEST_RUN_TEXT = 1 << 20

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

/** Turns each run of three or more deltas into one row. */
export function packChunkRuns(events: Iterable<SessionEvent>): StorageRecord[] {
  const list = new RecordList()
  for (const event of events) list.pack(event)
  return [...toStoredForm(list.records, true)]
}
