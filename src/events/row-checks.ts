// What a stored row must satisfy before it is believed.
import { refuse } from './errors.ts'
import type { Envelope, SessionEvent } from './event.ts'
import { fieldsOf, hasExactly, isInt, isUint } from './json.ts'
import { type PackedRow, isRowType, expandRow } from './packed-rows.ts'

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
