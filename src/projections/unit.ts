import type { SessionEvent } from '../events/event.ts'
import type { JsonValue } from '../events/json.ts'
import type { PackedRow } from '../events/packed-rows.ts'

interface Schema {
  parse(value: unknown): unknown
}

/** A value that is folded from a session's events. Its state must be plain JSON. */
export interface ProjectionUnit<State = unknown> {
  readonly key: string
  /** Raise it when the state's shape or meaning changes. Cached states of another version are folded again. */
  readonly stateVersion: number
  /** The types that `apply` is given. Without it, it gets every event, and every stored chunk must be unpacked. */
  readonly types?: readonly string[]
  /** @internal For a unit with no `types` that needs every event but the chunks. */
  readonly skipsChunks?: boolean
  init(): State
  /** Pure and synchronous. It returns the same state for an event that changes nothing. */
  apply(state: State, event: SessionEvent): State
  /** Takes a stored run of deltas at once, for a unit that reads chunks. */
  applyRow?(state: State, row: PackedRow): State
  /** What a snapshot shows. A unit with neither `view` nor `wire` is cached, but not shown. */
  view?(state: State): unknown
  /** Checks the view. */
  readonly schema?: Schema
  /** Checks a cached state. */
  readonly stateSchema?: Schema
  readonly wire?: { readonly viewSchema?: Schema; view(state: State): unknown }
}

/** The views of the units, by key. Merge your own unit's key in. */
export interface ProjectionValues {
  [key: string]: unknown
}

export interface ProjectionSnapshot {
  /** The last event that the values cover, or -1. */
  readonly asOfSeq: number
  readonly values: Partial<ProjectionValues>
}

export interface ProjectionRow {
  readonly ver: number
  readonly seq: number
  readonly val: JsonValue
}
export type ProjectionRows = Readonly<Record<string, ProjectionRow>>

export const isShown = (unit: ProjectionUnit): boolean => unit.wire !== undefined || unit.view !== undefined

export function viewOf(unit: ProjectionUnit, state: unknown): unknown {
  const view = unit.wire ? unit.wire.view(state) : unit.view?.(state)
  const schema = unit.wire ? unit.wire.viewSchema : unit.schema
  return schema ? schema.parse(view) : view
}

/** The unit's row, if it is of the unit's version and passes its schema. */
export function servingRow(unit: ProjectionUnit, rows: ProjectionRows): ProjectionRow | undefined {
  const row = Object.hasOwn(rows, unit.key) ? rows[unit.key] : undefined
  if (row?.ver !== unit.stateVersion) return undefined
  try {
    return unit.stateSchema ? { ...row, val: unit.stateSchema.parse(row.val) as JsonValue } : row
  } catch {
    return undefined
  }
}
