// Records as lines of JSON: the text of a log, whatever container or database holds it.
import { messageOf, quote, refuse } from './errors.ts'
import { checkHeapHolds, parseWithinHeap } from './heap-guard.ts'
import { fieldsOf, isObject } from './json.ts'
import { isRowType, type PackedRow, seqAfter, type StorageRecord } from './packed-rows.ts'
import { checkRow } from './row-checks.ts'

export const LF = 0x0a
/** Bytes become a string this many at a time, because a log can be longer than the longest string. */
const DECODE_BYTES = 1 << 22

export const isBlank = (line: string): boolean => line.charCodeAt(0) !== 0x7b && line.trim() === ''

/** The lines of UTF-8 text, without their LF. */
export function* linesOf(bytes: Buffer): Generator<string> {
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf(LF, start + DECODE_BYTES) + 1 || bytes.length
    if (end - start > 2 * DECODE_BYTES) checkHeapHolds((end - start) * 2)
    const lines = bytes.toString('utf8', start, end).split('\n')
    if (lines.at(-1) === '') lines.pop()
    yield* lines
    start = end
  }
}

const CHUNK_START = /^\{"type":"(assistant\/chunk|(text|reasoning|tool-call)-chunks)"/

const TYPE_START = '{"type":"'

/** The type of a line that begins as we write them, without parsing it. */
export const typeOfLine = (line: string): string | undefined =>
  line.startsWith(TYPE_START) ? line.slice(TYPE_START.length, line.indexOf('"', TYPE_START.length)) : undefined

export const isChunkLine = (line: string): boolean => CHUNK_START.test(line)

/** As `linesOf`, less the lines that begin as chunks and rows are written. Those are never decoded. */
export function linesWithoutChunks(bytes: Buffer): string[] {
  const lines: string[] = []
  for (let start = 0; start < bytes.length;) {
    const found = bytes.indexOf(LF, start)
    const end = found < 0 ? bytes.length : found
    if (!isChunkLine(bytes.toString('latin1', start, start + 27))) lines.push(bytes.toString('utf8', start, end))
    start = end + 1
  }
  return lines
}

export function parseLine(line: string): unknown {
  try {
    return parseWithinHeap(line)
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error
    return refuse(`the line is not JSON (${messageOf(error)})`)
  }
}

/** The record on a line, which must carry the next seq. An event's other fields are checked on loading. */
export const parseRecord = (line: string, nextSeq: number): StorageRecord => checkRecord(parseLine(line), nextSeq)

export function checkRecord(record: unknown, nextSeq: number): StorageRecord {
  if (!isObject(record)) refuse('the line is not a JSON object')
  const isRow = isRowType(record.type)
  if (isRow) checkRow(record as unknown as PackedRow)
  const seq = isRow ? record.seq0 : record.seq
  if (seq === nextSeq) return record as unknown as StorageRecord
  const hint = typeof seq !== 'number' ? '' : seq < nextSeq ? ', so events are repeated' : ', so events are missing'
  return refuse(`the line has seq ${quote(seq)} where ${nextSeq} must come${hint}`)
}

/** `JSON.parse` reads any depth and `JSON.stringify` does not, so another program's log can hold what cannot be written. */
export function toJson(value: unknown): string {
  try {
    return JSON.stringify(value)
  } catch (error) {
    if (!(error instanceof RangeError) || !error.message.includes('call stack')) throw error
    return refuse(`event ${quote(fieldsOf(value).seq)} is nested deeper than the limit of 1,000 levels`)
  }
}

export interface LinePiece {
  readonly lines: string[]
  readonly characters: number
  /** The seq that follows the piece. */
  readonly endSeq: number
}

/** Records as JSON, in pieces of about `size` characters. */
export function* linePieces(records: Iterable<StorageRecord>, size: number): Generator<LinePiece> {
  let lines: string[] = []
  let characters = 0
  let endSeq = 0
  for (const record of records) {
    const line = toJson(record)
    lines.push(line)
    characters += line.length + 1
    endSeq = seqAfter(record)
    if (characters < size) continue
    yield { lines, characters, endSeq }
    lines = []
    characters = 0
  }
  if (lines.length > 0) yield { lines, characters, endSeq }
}

/** Line by line, because one wide character in a joined string would slow down the encoding of all of it. */
export function encodeLines({ lines, characters }: LinePiece): Buffer {
  const bytes = Buffer.allocUnsafe(characters * 3)
  let length = 0
  for (const line of lines) {
    length += bytes.write(line, length)
    bytes[length++] = LF
  }
  return bytes.subarray(0, length)
}
