// Sorts what was salvaged into the histories that were written: one, unless two writers went their own ways.
import { isDeepStrictEqual } from 'node:util'
import type { Envelope } from '../events/event.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import { checkEnvelope } from '../events/load-checks.ts'
import { decodeStorageRecord } from '../events/row-checks.ts'
import { partitionPoint } from '../session/partition-point.ts'
import type { SalvagedPart } from '../contract/files.ts'

export interface Branch {
  /** In ascending order of seq, perhaps with gaps. */
  readonly events: Envelope[]
  /** The first seq at which it differs from another branch. */
  partsAt: number
}

export interface Sorted {
  readonly header: Fields | undefined
  /** The first is the session, and each other is a second writer's. */
  readonly branches: Branch[]
  readonly notes: string[]
  /** Whether bytes that held no record came after the last event. */
  readonly endsInDamage: boolean
}

/** Where a record begins, as every known writer orders its keys. Inside a string these quotes would be escaped. */
// oxlint-disable-next-line no-control-regex
const RECORD_START = /\0+|(?=\{"type":"[^"]{1,200}","seq0?":)/

function parse(text: string): Envelope[] | Fields | undefined {
  try {
    const value: unknown = JSON.parse(text)
    if (fieldsOf(value).type === 'session') return value as Fields
    const events = decodeStorageRecord(value)
    for (const event of events) checkEnvelope(event)
    return events
  } catch {
    return undefined
  }
}

/** What resuming writes by itself, which holds nothing that anyone said. */
function isFromResuming({ type, data }: Envelope): boolean {
  const { message, reason } = fieldsOf(data)
  if (type === 'tool/result') return String(fieldsOf(message).id).startsWith('interrupted-tool-result-')
  return (
    type === 'session/end-seed' ||
    type === 'step/end' ||
    (type === 'turn/end' && fieldsOf(reason).kind === 'interrupted')
  )
}

const nextSeqOf = ({ events }: Branch): number => (events.at(-1)?.seq ?? -1) + 1
const endsInMarker = ({ events }: Branch): boolean => events.at(-1)?.type === 'session/end-seed'
const indexOf = ({ events }: Branch, seq: number): number =>
  partitionPoint(events.length, (index) => events[index]!.seq < seq)

function holds(branch: Branch, event: Envelope): boolean {
  const other = branch.events[indexOf(branch, event.seq)]
  return other === event || (other !== undefined && isDeepStrictEqual({ ...other, time: 0 }, { ...event, time: 0 }))
}

class Sorter {
  readonly branches: Branch[] = [{ events: [], partsAt: Infinity }]
  repeats = 0
  #current = this.branches[0]!

  add(event: Envelope): void {
    const { seq } = event
    const current = this.#current
    // Whoever opened the log twice and wrote nothing more is not the writer that goes on after the second marker.
    const others = endsInMarker(current) ? this.branches.filter((branch) => !endsInMarker(branch)) : this.branches
    const continued = [current, ...others].find((branch) => nextSeqOf(branch) === seq)
    if (continued !== current && this.branches.some((branch) => holds(branch, event))) return void this.repeats++
    if (continued || seq > nextSeqOf(current)) return void (this.#current = continued ?? current).events.push(event)
    const index = indexOf(current, seq)
    // A batch that was written again may fill the gap that its first, damaged copy left.
    if (current.events[index]!.seq > seq) return void current.events.splice(index, 0, event)
    current.partsAt = Math.min(current.partsAt, seq)
    this.branches.push((this.#current = { events: [...current.events.slice(0, index), event], partsAt: seq }))
  }
}

export function sortSalvage(parts: Iterable<SalvagedPart>): Sorted {
  const sorter = new Sorter()
  const notes: string[] = []
  let header: Fields | undefined
  let endsInDamage = false
  const take = (parsed: Envelope[] | Fields): void => {
    if (!Array.isArray(parsed)) header ??= parsed
    else for (const event of parsed) sorter.add(event)
    endsInDamage = false
  }
  const passOver = (note: string): void => {
    notes.push(note)
    endsInDamage = true
  }
  for (const part of parts) {
    if (!('text' in part)) {
      passOver(`passed over ${part.damagedBytes} damaged bytes at byte ${part.offset}`)
      continue
    }
    const whole = parse(part.text)
    for (const piece of whole ? [] : part.text.split(RECORD_START)) {
      const parsed = parse(piece)
      if (parsed) take(parsed)
      else
        passOver(`passed over ${piece ? `${piece.length} characters that are no record` : 'NULs'} on line ${part.line}`)
    }
    if (whole) take(whole)
  }
  if (sorter.repeats > 0) notes.push(`dropped ${sorter.repeats} events that were stored twice`)

  const { branches } = sorter
  // From the last, so that of two which say the same the first stays.
  for (const branch of branches.toReversed()) {
    const said = branch.events.filter((event) => !isFromResuming(event))
    const fuller = branches.find((other) => other !== branch && said.every((event) => holds(other, event)))
    if (!fuller) continue
    branches.splice(branches.indexOf(branch), 1)
    const own = branch.events.filter((event) => !holds(fuller, event))
    notes.push(`dropped ${own.length} events that a second process wrote on resuming, from seq ${own[0]?.seq}`)
  }
  return { header, branches, notes, endsInDamage }
}
