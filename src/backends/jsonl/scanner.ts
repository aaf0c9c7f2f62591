import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { ScanOptions } from '../../contract/files.ts'
import { refuse, SessionTooLargeError, SessionValidationError } from '../../events/errors.ts'
import { heapCostOf } from '../../events/heap-guard.ts'
import { isBlank, LF, linesOf, parseRecord } from '../../events/lines.ts'
import { seqAfter, type StorageRecord } from '../../events/packed-rows.ts'
import type { TornTail } from '../../session/session.ts'
import { type DamagePlace, SessionPersistenceCorruptionError } from '../../contract/errors.ts'
import { BLOCK_BYTES, type BlockTable } from './block-table.ts'
import { decodeEach, type Encoding, encodingOf } from './encodings.ts'
import { readAt } from './file-system.ts'
import { locationOf } from './header-line.ts'

/** Blocks that other threads decode while this one parses. */
const READ_AHEAD = 4
const BLOCKS_BETWEEN_YIELDS = 8
/** These two bound the memory and time that a small file can cost. */
const LONGEST_LINE_BYTES = 96 * 1024 * 1024
const MOST_BLANK_LINES = 100_000
/** With `limitExpansion`, reading stops once the parsed events pass both this size and this multiple of the file's. */
const MOST_EXPANDED_BYTES = 256 * 1024 * 1024
const MOST_EXPANSION = 1000
/** Shorter lines count as their length, because measuring each would slow down every log. */
const MEASURED_LINE_BYTES = 256 * 1024

/** What is known of the part of a file that has been read. */
export interface Layout {
  readonly table: BlockTable
  /** Block 0 is the header alone, and no line is blank or unfinished, so other blocks can go into a fork as they are. */
  isTidy: boolean
  /** The last line has no LF. */
  needsNewline: boolean
}

export interface ScanResult {
  readonly tornTail: TornTail | undefined
  /** The whole records inside the torn tail. */
  readonly salvaged: StorageRecord[]
}

interface Piece {
  readonly bytes: Buffer
  /** `undefined` if some frame does not decode. */
  readonly text: Promise<Buffer | undefined>
}

/** Reads a file from the end of its layout on, and tells a torn tail from damage. */
export class Scanner {
  readonly #path: string
  readonly #fd: number
  readonly #size: number
  readonly #encoding: Encoding
  readonly #layout: Layout
  readonly #visit: (record: StorageRecord) => void
  readonly #signal: AbortSignal | undefined
  /** How many more bytes of parsed events are allowed. */
  #allowance: number
  #hasHeader: boolean
  #seq: number
  #blankLines = 0

  constructor(
    file: { path: string; fd: number; size: number },
    layout: Layout,
    visit: (record: StorageRecord) => void,
    { signal, limitExpansion }: ScanOptions,
  ) {
    this.#signal = signal
    this.#allowance = limitExpansion ? Math.max(MOST_EXPANDED_BYTES, file.size * MOST_EXPANSION) : Infinity
    this.#path = file.path
    this.#fd = file.fd
    this.#size = file.size
    this.#encoding = encodingOf(file.path)
    this.#layout = layout
    this.#visit = visit
    this.#hasHeader = layout.table.count > 0
    this.#seq = layout.table.endSeq
  }

  async scan(): Promise<ScanResult> {
    await this.#readWholeUnits()
    const { table } = this.#layout
    const rest = readAt(this.#fd, table.end, this.#size - table.end)
    const { wholeLine, salvage } =
      rest.length > 0 ? this.#at({ offset: table.end }, () => this.#encoding.judgeRemainder(rest)) : { wholeLine: 0 }
    if (wholeLine > 0) this.#readBlock(rest.subarray(0, wholeLine), rest.subarray(0, wholeLine))
    if (!this.#hasHeader) this.#at({ line: 1, offset: 0 }, () => refuse('the file ends inside its header'))
    const length = rest.length - wholeLine
    return { tornTail: length > 0 ? { offset: table.end, length } : undefined, salvaged: this.#salvage(salvage) }
  }

  async #readWholeUnits(): Promise<void> {
    const pieces = this.#pieces()
    const ahead: Piece[] = []
    // A line may span frames, and a block must not end inside one.
    let held: { bytes: Buffer; text: Buffer }[] = []
    let heldText = 0
    const readHeld = (): void => {
      const join = (parts: Buffer[]): Buffer => (parts.length === 1 ? parts[0]! : Buffer.concat(parts))
      if (held.length > 0) this.#readBlock(join(held.map(({ bytes }) => bytes)), join(held.map(({ text }) => text)))
      held = []
      heldText = 0
    }
    for (let count = 1; ; count++) {
      for (let next; ahead.length < READ_AHEAD && !(next = pieces.next()).done;) ahead.push(next.value)
      const piece = ahead.shift()
      if (!piece) break
      const text = await piece.text
      let length = 0
      for (const good of text ? [{ bytes: piece.bytes, text }] : decodeEach(this.#encoding, piece.bytes)) {
        held.push(good)
        length += good.bytes.length
        heldText += good.text.length
        if (good.text.at(-1) === LF) readHeld()
        else if (heldText > LONGEST_LINE_BYTES)
          this.#at({ offset: this.#layout.table.end }, () => refuse('a line is longer than the limit of 96 MiB'))
      }
      if (length < piece.bytes.length) break
      if (count % BLOCKS_BETWEEN_YIELDS === 0) await yieldToEventLoop()
      this.#signal?.throwIfAborted()
    }
    readHeld()
  }

  *#pieces(): Generator<Piece> {
    for (let offset = this.#layout.table.end; offset < this.#size;) {
      const bytes = this.#wholeUnitsAt(offset, offset === 0 ? 1 : BLOCK_BYTES)
      if (bytes.length === 0) return
      yield { bytes, text: this.#encoding.decodeInBackground(bytes).catch(() => undefined) }
      offset += bytes.length
    }
  }

  #wholeUnitsAt(offset: number, atLeast: number): Buffer {
    for (let window = atLeast + Math.max(atLeast / 4, 1024); ; window *= 4) {
      const bytes = readAt(this.#fd, offset, Math.min(window, this.#size - offset))
      const length = this.#encoding.wholeUnits(bytes, atLeast)
      if (length >= atLeast || bytes.length < window) return bytes.subarray(0, length)
    }
  }

  #readBlock(bytes: Buffer, text: Buffer): void {
    const layout = this.#layout
    const { table } = layout
    let lineNumber = table.endLine
    try {
      for (const line of linesOf(text)) {
        lineNumber++
        this.#blankLines = isBlank(line) ? this.#blankLines + 1 : 0
        if (this.#blankLines > MOST_BLANK_LINES) refuse('there are more than 100,000 blank lines in a row')
        if (this.#blankLines > 0) layout.isTidy = false
        else if (this.#hasHeader) this.#readRecord(line)
        else this.#hasHeader = true
      }
    } catch (error) {
      throw this.#damage({ line: lineNumber, seq: this.#seq }, error)
    }
    if (text.length > 0) layout.needsNewline = text.at(-1) !== LF
    if (layout.needsNewline || (table.count === 0 && lineNumber !== 1)) layout.isTidy = false
    table.add(bytes, this.#seq, lineNumber)
  }

  #readRecord(line: string): StorageRecord {
    if (this.#allowance !== Infinity) this.#spendAllowance(line)
    const record = parseRecord(line, this.#seq)
    this.#visit(record)
    this.#seq = seqAfter(record)
    return record
  }

  #spendAllowance(line: string): void {
    this.#allowance -= line.length < MEASURED_LINE_BYTES ? line.length : heapCostOf(line)
    if (this.#allowance >= 0) return
    throw new SessionTooLargeError(
      'it expands to over 256 MiB and 1,000 times its size, so a listing does not read it; "turnlog stats" with its id does',
    )
  }

  #salvage(text: Buffer | undefined): StorageRecord[] {
    const records: StorageRecord[] = []
    try {
      for (const line of linesOf(text?.subarray(0, text.lastIndexOf(LF) + 1) ?? Buffer.alloc(0))) {
        records.push(this.#readRecord(line))
      }
    } catch (error) {
      // No checksum covers this text, so a bad line only ends what is worth keeping.
      if (!(error instanceof SessionValidationError)) throw error
    }
    return records
  }

  #at<T>(place: DamagePlace, check: () => T): T {
    try {
      return check()
    } catch (error) {
      throw this.#damage({ ...place, seq: this.#seq }, error)
    }
  }

  #damage(place: DamagePlace, error: unknown): unknown {
    if (!(error instanceof SessionValidationError)) return error
    return new SessionPersistenceCorruptionError(locationOf(this.#path), place, error)
  }
}
