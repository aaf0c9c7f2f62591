import { fstatSync, type Stats, statSync } from 'node:fs'
import { crc32 } from 'node:zlib'
import { quote, type SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { isBlank, linesOf, linesWithoutChunks } from '../../events/lines.ts'
import { firstSeqOf, seqAfter, type StorageRecord } from '../../events/packed-rows.ts'
import type { RecordHint } from '../../session/event-log.ts'
import { partitionPoint } from '../../session/partition-point.ts'
import type { TornTail } from '../../session/session.ts'
import type { Checkpoint, CheckpointUpdate, StoredLog } from '../../store/backend.ts'
import { SessionPersistenceCorruptionError } from '../../store/errors.ts'
import { readRun } from './block-reader.ts'
import { type Block, BlockTable } from './block-table.ts'
import type { CheckpointFiles } from './checkpoint-files.ts'
import { decodeEach, type Encoding, encodingOf } from './encodings.ts'
import { revisionOf, statIfPresent, withFile, withFileAsync } from './file-system.ts'
import { locationOf, readHeader } from './header-line.ts'
import { type Layout, Scanner } from './scanner.ts'
import { explain } from '../system-errors.ts'

const HUGE_BLOCK_BYTES = 1024 * 1024

/** A log file with a readable header, at one instant. */
export interface FoundLog {
  readonly path: string
  readonly header: SessionHeader
  readonly stats: Stats
}

export function peekAt(path: string, checkpoints?: CheckpointFiles): FoundLog {
  const stats = checkpoints && statSync(path)
  const header = stats && checkpoints.headerAt(revisionOf(stats))
  return header
    ? { path, header, stats }
    : withFile(path, (fd) => ({ path, stats: fstatSync(fd), header: readHeader(fd, path) }))
}

const isHeader = (line: string): boolean => firstSeqOf(JSON.parse(line.trimStart())) === undefined

export const emptyLayout = (): Layout => ({ table: new BlockTable(), isTidy: true, needsNewline: false })

/** A log file for reading. It holds no descriptor, so it needs no closing and outlives its store. */
export class LogFile implements StoredLog {
  readonly header: SessionHeader
  readonly location: SessionLocation
  readonly encoding: Encoding
  hasOwner = false
  checkpoint: Checkpoint | undefined
  layout: Layout
  protected stats: Stats
  protected tornTail: TornTail | undefined
  protected salvaged: StorageRecord[] = []
  readonly #checkpoints: CheckpointFiles | undefined
  #hugeBlock: { readonly end: number; readonly lines: WeakRef<string[]> } | undefined

  constructor({ path, header, stats }: FoundLog, checkpoints?: CheckpointFiles, layout = emptyLayout()) {
    this.header = header
    this.location = locationOf(path)
    this.encoding = encodingOf(path)
    this.stats = stats
    this.layout = layout
    this.#checkpoints = checkpoints
  }

  get revision(): string {
    return revisionOf(this.stats)
  }

  get markedSeq(): number {
    return this.layout.table.endSeq
  }

  get size(): number {
    return this.layout.table.end
  }

  get mark(): string {
    return `${this.size}:${this.layout.table.checksum}`
  }

  *text(): Generator<string> {
    const { table } = this.layout
    for (let index = 0; index < table.count; index++) yield this.#textOfBlock(index).toString()
  }

  startsWith(mark: string): boolean {
    const { table } = this.layout
    const [size = Infinity, checksum] = mark.split(':').map(Number)
    if (!(size <= table.end)) return false
    const block = table.block(table.indexEndingAt(size))
    if (size === block.end) return checksum === block.checksum
    return checksum === crc32(this.readBlocks([block]).subarray(0, size - block.start), block.checksumBefore)
  }

  async loadCheckpoint(): Promise<this> {
    const saved = await this.#checkpoints?.load(this.location.path, this.revision)
    // A checkpoint that another process saved a moment ago may reach past the size that was seen.
    if (saved && saved.layout.table.end <= this.stats.size) Object.assign(this, saved)
    return this
  }

  async replay(visit: (record: StorageRecord) => void, signal?: AbortSignal): Promise<TornTail | undefined> {
    const { path } = this.location
    const { size } = this.stats
    if (this.size === size) return undefined
    try {
      const found = await withFileAsync(path, 'r', (fd) =>
        new Scanner({ path, fd, size }, this.layout, visit).scan(signal),
      )
      this.salvaged = found.salvaged
      return (this.tornTail = found.tornTail)
    } catch (error) {
      throw explain(error, `could not read ${path}`)
    }
  }

  async refresh(): Promise<boolean> {
    const stats = statIfPresent(this.location.path)
    if (stats?.ino !== this.stats.ino || stats.size < this.size) return false
    if (revisionOf(stats) === this.revision) return true
    this.stats = stats
    await this.replay(() => {})
    return true
  }

  *records(from: number, to: number, hint?: RecordHint): Generator<StorageRecord> {
    if (from >= to) return
    for (const record of this.#recordsFromBlockOf(from, to, hint?.skipChunks)) {
      if (firstSeqOf(record) >= to) return
      const next = seqAfter(record)
      if (next > from) yield record
      if (next >= to) return
    }
  }

  /** The bytes of neighbouring blocks, checked against what was read or written before. */
  readBlocks(run: readonly Block[]): Buffer {
    const { path } = this.location
    try {
      const bytes = withFile(path, (fd) => readRun(fd, run))
      if (bytes) return bytes
    } catch (error) {
      throw explain(error, `could not read the earlier events of session ${quote(this.header.id)}`)
    }
    const cause = new Error('these bytes have changed since the session was opened')
    throw new SessionPersistenceCorruptionError(this.location, { offset: run[0]!.start }, cause)
  }

  async saveCheckpoint(update: CheckpointUpdate): Promise<boolean> {
    const { layout } = this
    const coversFile = this.size === this.stats.size && update.seq === layout.table.endSeq && !layout.needsNewline
    if (!this.#checkpoints || !coversFile) return false
    await this.#checkpoints.save(this, layout, update)
    return true
  }

  *#recordsFromBlockOf(seq: number, to: number, skipChunks = false): Generator<StorageRecord> {
    const { table } = this.layout
    for (let index = table.indexOf(seq); index < table.count; index++) {
      if (index > 0 && table.block(index - 1).endSeq >= to) return
      const lines = this.#linesOfHugeBlock(index) ?? this.#linesOfBlock(index, skipChunks)
      const parse = (at: number): StorageRecord => JSON.parse(lines[at]!) as StorageRecord
      const startsInside = index === 0 || table.block(index - 1).endSeq < seq
      const first = startsInside ? partitionPoint(lines.length, (at) => seqAfter(parse(at)) <= seq) : 0
      for (let at = first; at < lines.length; at++) yield parse(at)
    }
    yield* this.salvaged
  }

  #textOfBlock(index: number): Buffer {
    const units = this.readBlocks([this.layout.table.block(index)])
    try {
      return this.encoding.decode(units)
    } catch {
      // Frames that are each within the limit of expansion can pass it together.
      return Buffer.concat(Array.from(decodeEach(this.encoding, units), ({ text }) => text))
    }
  }

  /** A log that was compressed in one piece is one block, which must not be decoded again for each range of it. */
  #linesOfHugeBlock(index: number): string[] | undefined {
    const { start, end } = this.layout.table.block(index)
    if (end - start < HUGE_BLOCK_BYTES) return undefined
    const kept = this.#hugeBlock?.end === end ? this.#hugeBlock.lines.deref() : undefined
    const lines = kept ?? this.#linesOfBlock(index, false)
    if (!kept) this.#hugeBlock = { end, lines: new WeakRef(lines) }
    return lines
  }

  #linesOfBlock(index: number, skipChunks: boolean): string[] {
    const { isTidy } = this.layout
    const text = this.#textOfBlock(index)
    const lines = skipChunks ? linesWithoutChunks(text) : [...linesOf(text)]
    if (isTidy) return lines
    // The header may share a block with events, as in a log that was compressed in one piece.
    const filled = lines.filter((line) => !isBlank(line))
    return filled[0] && isHeader(filled[0]) ? filled.slice(1) : filled
  }
}
