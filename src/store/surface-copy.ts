// The copy of a surface that a snapshot keeps: lines of JSON arrays. They are ASCII, because decoding UTF-8 would take
// longer than parsing does.
import { unicodeEscape } from '../events/escapes.ts'
import { parseWithinHeap } from '../events/heap-guard.ts'
import { LF } from '../events/lines.ts'
import { readEvents, type RecordSource } from '../session/event-log.ts'
import type { SurfaceNode } from '../session/surface.ts'

const PIECE_CHARACTERS = 256 * 1024
/** A larger node fills blocks of its own, so it is read from the log about as fast, and only its seq is kept. */
const LARGEST_COPIED_NODE = 1024 * 1024
const DEEPEST_COPIED_NODE = 1000

function charactersIn(value: unknown, depth = 0): number {
  if (typeof value === 'string') return value.length
  if (typeof value !== 'object' || value === null) return 1
  if (depth > DEEPEST_COPIED_NODE) return Infinity
  let sum = 0
  for (const key in value) sum += charactersIn((value as Record<string, unknown>)[key], depth + 1)
  return sum
}

/** With `mayRefer`, the log can be read at once, so a large node need not be copied. */
export function* encodeSurface(load: () => readonly SurfaceNode[], mayRefer: boolean): Generator<Buffer> {
  let piece = ''
  for (const node of load()) {
    const kept = mayRefer && charactersIn(node.data) > LARGEST_COPIED_NODE ? node.seq : node
    piece += (piece ? ',' : '[') + JSON.stringify(kept).replace(/[\x80-\uffff]/g, unicodeEscape)
    if (piece.length < PIECE_CHARACTERS) continue
    yield Buffer.from(`${piece}]\n`, 'latin1')
    piece = ''
  }
  if (piece) yield Buffer.from(`${piece}]\n`, 'latin1')
}

export function decodeSurface(copy: Buffer, log: RecordSource): SurfaceNode[] {
  const pieces: (SurfaceNode | number)[][] = []
  for (let start = 0, end; (end = copy.indexOf(LF, start)) > 0; start = end + 1) {
    pieces.push(parseWithinHeap(copy.toString('latin1', start, end)) as (SurfaceNode | number)[])
  }
  return pieces.flat().map((node) => {
    if (typeof node !== 'number') return node
    const { seq, type, data } = readEvents(log, node, node + 1)[0] as SurfaceNode
    return { seq, type, data }
  })
}
