import { refuse } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { deepFreeze, type JsonValue } from '../events/json.ts'
import { expandRow, isPackedRow, type PackedRow, seqAfter, type StorageRecord } from '../events/packed-rows.ts'
import { snapshotJsonValue } from '../events/snapshot.ts'
import {
  isShown,
  type ProjectionRow,
  type ProjectionRows,
  type ProjectionSnapshot,
  type ProjectionUnit,
  servingRow,
  viewOf,
} from './unit.ts'

interface Cell {
  readonly unit: ProjectionUnit
  readonly types: ReadonlySet<string> | undefined
  /** The first event that the starting state did not cover. */
  readonly from: number
  state: unknown
}

export type UnitFailed = (unit: ProjectionUnit, error: unknown) => void

/** The states of some units over one log. A unit that throws is dropped, and the others go on. */
export class Fold {
  readonly units: readonly ProjectionUnit[]
  /** The next event that it needs. */
  next: number
  /** Called for each change of state. */
  onChange: ((unit: ProjectionUnit, state: unknown, seq: number) => void) | undefined
  #cells: Cell[] = []
  /** Nearly every event is a chunk, so its readers are kept apart. */
  #chunkCells: Cell[] = []
  readonly #failed: UnitFailed

  /** Each unit starts from its row, if that serves and lies before seq `limit`. */
  constructor(units: readonly ProjectionUnit[], failed: UnitFailed, rows: ProjectionRows = {}, limit = Infinity) {
    this.units = units
    this.#failed = failed
    for (const unit of units) {
      const served = servingRow(unit, rows)
      const row = served && served.seq < limit ? served : undefined
      try {
        const state = row ? snapshotJsonValue(row.val) : unit.init()
        this.#cells.push({ unit, types: unit.types && new Set(unit.types), from: row ? row.seq + 1 : 0, state })
      } catch (error) {
        failed(unit, error)
      }
    }
    this.next = Math.min(limit, ...this.#cells.map(({ from }) => from))
    this.#keep(this.#cells)
  }

  add(record: StorageRecord): void {
    if (isPackedRow(record)) this.#addRow(record)
    else this.addEvent(deepFreeze(record))
  }

  addEvent(event: SessionEvent): void {
    const { type, seq } = event
    if (seq < this.next) return
    const isChunk = type === 'assistant/chunk'
    const cells = isChunk ? this.#chunkCells : this.#cells
    this.next = seq + 1
    for (let index = 0; index < cells.length; index++) {
      const cell = cells[index]!
      if (seq >= cell.from && (isChunk || !cell.types || cell.types.has(type))) this.#apply(cell, event)
    }
  }

  stateOf(key: string): unknown {
    return this.#cells.find(({ unit }) => unit.key === key)?.state
  }

  snapshot(): ProjectionSnapshot {
    const values = this.#cells.flatMap(({ unit, state }) => {
      try {
        return isShown(unit) ? [[unit.key, viewOf(unit, state)]] : []
      } catch (error) {
        this.#failed(unit, error)
        return []
      }
    })
    return { asOfSeq: this.next - 1, values: Object.fromEntries(values) }
  }

  /** Copies of the states. One that is not JSON is refused, or with `skipOdd`, reported and left out. */
  rows({ skipOdd = false } = {}): ProjectionRows {
    const rows = this.#cells.flatMap(({ unit, state, from }): [string, ProjectionRow][] => {
      const val = snapshotJsonValue(state) as JsonValue | undefined
      if (val !== undefined) return [[unit.key, { ver: unit.stateVersion, seq: Math.max(from, this.next) - 1, val }]]
      const reason = `the state of projection ${JSON.stringify(unit.key)} is not plain JSON`
      if (!skipOdd) refuse(reason)
      this.#failed(unit, new Error(reason))
      return []
    })
    return Object.fromEntries(rows)
  }

  #addRow(row: PackedRow): void {
    let events: SessionEvent[] | undefined
    for (const cell of this.#chunkCells) {
      const from = Math.max(cell.from, this.next)
      if (cell.unit.applyRow && from <= row.seq0) this.#guard(cell, () => cell.unit.applyRow!(cell.state, row))
      else {
        events ??= expandRow(row)
        for (const event of events) if (event.seq >= from && !this.#apply(cell, event)) break
      }
    }
    this.next = Math.max(this.next, seqAfter(row))
  }

  #apply(cell: Cell, event: SessionEvent): boolean {
    const before = cell.state
    try {
      cell.state = cell.unit.apply(before, event)
    } catch (error) {
      this.#drop(cell, error)
      return false
    }
    if (this.onChange && !Object.is(cell.state, before)) this.onChange(cell.unit, cell.state, event.seq)
    return true
  }

  #guard(cell: Cell, nextState: () => unknown): void {
    try {
      cell.state = nextState()
    } catch (error) {
      this.#drop(cell, error)
    }
  }

  #drop(cell: Cell, error: unknown): void {
    this.#keep(this.#cells.filter((other) => other !== cell))
    this.#failed(cell.unit, error)
  }

  #keep(cells: Cell[]): void {
    this.#cells = cells
    this.#chunkCells = cells.filter(({ types, unit }) => (types ? types.has('assistant/chunk') : !unit.skipsChunks))
  }
}
