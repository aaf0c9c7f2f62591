import { fstatSync, type Stats, statSync } from 'node:fs'
import { crc32 } from 'node:zlib'
import type { ScannedFile, ScanOptions } from '../../contract/files.ts'
import type { PrefixFingerprints } from '../../contract/fingerprints.ts'
import type { StoredLog } from '../../contract/log.ts'
import type { ResumeSnapshot, ResumeSnapshots, SnapshotUpdate } from '../../contract/snapshots.ts'
import { quote, type SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { checkHeapHolds, parseWithinHeap } from '../../events/heap-guard.ts'
import { isBlank, LF, linesOf, linesWithoutChunks } from '../../events/lines.ts'
import { firstSeqOf, seqAfter, type StorageRecord } from '../../events/packed-rows.ts'
import type { RecordHint } from '../../session/event-log.ts'
import { partitionPoint } from '../../session/partition-point.ts'
import type { TornTail } from '../../session/session.ts'
import { SessionPersistenceCorruptionError } from '../../contract/errors.ts'
import { readRun } from './block-reader.ts'
import { type Block, BlockTable } from './block-table.ts'
import type { SnapshotFiles } from './snapshot-files.ts'
import { isAtRevision } from './derived-files.ts'
import { decodeEach, type Encoding, encodingOf, ENCODINGS } from './encodings.ts'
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

export function peekAt(path: string, snapshots?: SnapshotFiles): FoundLog {
  const stats = snapshots && statSync(path)
  const header = stats && snapshots.headerAt(revisionOf(stats))
  return header
    ? { path, header, stats }
    : withFile(path, (fd) => ({ path, stats: fstatSync(fd), header: readHeader(fd, path) }))
}

const isHeader = (line: string): boolean => firstSeqOf(parseWithinHeap(line.trimStart()) as StorageRecord) === undefined

export const emptyLayout = (): Layout => ({ table: new BlockTable(), isTidy: true, needsNewline: false })

/** A log file for reading. It holds no descriptor, so it needs no closing and outlives its store. */
export class LogFile implements StoredLog, ScannedFile, PrefixFingerprints, ResumeSnapshots {
  readonly file: ScannedFile = this
  readonly fingerprints: PrefixFingerprints = this
  readonly snapshots: ResumeSnapshots = this
  readonly header: SessionHeader
  readonly location: SessionLocation
  readonly encoding: Encoding
  hasOwner = false
  snapshot: ResumeSnapshot | undefined
  layout: Layout
  protected stats: Stats
  protected tornTail: TornTail | undefined
  protected salvaged: StorageRecord[] = []
  readonly #snapshotFiles: SnapshotFiles | undefined
  #hugeBlock: { readonly end: number; readonly lines: WeakRef<string[]> } | undefined

  constructor({ path, header, stats }: FoundLog, snapshots?: SnapshotFiles, layout = emptyLayout()) {
    this.header = header
    this.location = locationOf(path)
    this.encoding = encodingOf(path)
    this.stats = stats
    this.layout = layout
    this.#snapshotFiles = snapshots
  }

  get revision(): string {
    return revisionOf(this.stats)
  }

  get length(): number {
    return this.layout.table.endSeq
  }

  get size(): number {
    return this.layout.table.end
  }

  get fingerprint(): string {
    return `${this.size}:${this.layout.table.checksum}`
  }

  *text(): Generator<string, undefined> {
    const { table } = this.layout
    for (let index = 0; index < table.count; index++)
      for (const text of this.#textsOfBlock(index)) yield text.toString()
  }

  get incompatibility(): string | undefined {
    const { table, isTidy, needsNewline } = this.layout
    if (table.count === 0) return undefined
    if (this.encoding !== ENCODINGS.none && table.block(0).endLine > 1)
      return 'it was compressed in one piece, and dsh needs the header in a frame of its own'
    if (this.text().next().value?.startsWith('\ufeff')) return 'it begins with a byte order mark, which dsh refuses'
    return isTidy || needsNewline ? undefined : 'it has blank lines, which dsh refuses'
  }

  startsWith(fingerprint: string): boolean {
    const { table } = this.layout
    const [size = Infinity, checksum] = fingerprint.split(':').map(Number)
    if (!(size <= table.end)) return false
    const block = table.block(table.indexEndingAt(size))
    if (size === block.end) return checksum === block.checksum
    return checksum === crc32(this.readBlocks([block]).subarray(0, size - block.start), block.checksumBefore)
  }

  async loadSnapshot(): Promise<this> {
    const saved = await this.#snapshotFiles?.load(this.location.path, this.revision)
    // A snapshot that another process saved a moment ago may reach past the size that was seen.
    if (saved && saved.layout.table.end <= this.stats.size) Object.assign(this, saved)
    return this
  }

  async scan(visit: (record: StorageRecord) => void, options: ScanOptions = {}): Promise<TornTail | undefined> {
    const { path } = this.location
    const { size, ino } = this.stats
    if (this.size === size) return undefined
    try {
      const found = await withFileAsync(path, 'r', (fd) => {
        if (fstatSync(fd).ino !== ino) throw this.#changedAt(0)
        return new Scanner({ path, fd, size }, this.layout, visit, options).scan()
      })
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
    await this.scan(() => {})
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
    throw this.#changedAt(run[0]!.start)
  }

  async saveSnapshot(update: SnapshotUpdate): Promise<boolean> {
    const { layout } = this
    const coversFile = this.size === this.stats.size && update.seq === layout.table.endSeq && !layout.needsNewline
    if (!this.#snapshotFiles || !coversFile || !this.isStillStored()) return false
    await this.#snapshotFiles.save(this, layout, update, () => this.isStillStored())
    return true
  }

  /** A reader has no lock, so the log may have been removed since it was opened. */
  protected isStillStored(): boolean {
    return isAtRevision(this)
  }

  #changedAt(offset: number): Error {
    const cause = new Error('these bytes have changed since the session was opened')
    return new SessionPersistenceCorruptionError(this.location, { offset }, cause)
  }

  *#recordsFromBlockOf(seq: number, to: number, skipChunks = false): Generator<StorageRecord> {
    const { table } = this.layout
    for (let index = table.indexOf(seq); index < table.count; index++) {
      if (index > 0 && table.block(index - 1).endSeq >= to) return
      const startsInside = index === 0 || table.block(index - 1).endSeq < seq
      for (const lines of this.#linesOfBlock(index, skipChunks)) {
        const parse = (at: number): StorageRecord => parseWithinHeap(lines[at]!) as StorageRecord
        const first = startsInside ? partitionPoint(lines.length, (at) => seqAfter(parse(at)) <= seq) : 0
        for (let at = first; at < lines.length; at++) yield parse(at)
      }
    }
    yield* this.salvaged
  }

  /** Usually one text. Frames that expand too far together are decoded in turn, each up to the end of a line. */
  *#textsOfBlock(index: number): Generator<Buffer> {
    const units = this.readBlocks([this.layout.table.block(index)])
    let whole: Buffer
    try {
      whole = this.encoding.decode(units)
    } catch {
      const held: Buffer[] = []
      for (const { text } of decodeEach(this.encoding, units))
        if (held.push(text) && text.at(-1) === LF) yield Buffer.concat(held.splice(0))
      whole = Buffer.concat(held)
    }
    yield whole
  }

  /** A log that was compressed in one piece is one huge block, which must not be decoded again for each range of it. */
  *#linesOfBlock(index: number, skipChunks: boolean): Generator<string[]> {
    const { start, end } = this.layout.table.block(index)
    if (end - start < HUGE_BLOCK_BYTES) {
      for (const text of this.#textsOfBlock(index)) yield this.#linesIn(text, skipChunks)
      return
    }
    const kept = this.#hugeBlock?.end === end ? this.#hugeBlock.lines.deref() : undefined
    const lines = kept ?? [...this.#textsOfBlock(index)].flatMap((text) => this.#linesIn(text, false))
    if (!kept) this.#hugeBlock = { end, lines: new WeakRef(lines) }
    yield lines
  }

  #linesIn(text: Buffer, skipChunks: boolean): string[] {
    if (text.length > HUGE_BLOCK_BYTES) checkHeapHolds(text.length * 2)
    const lines = skipChunks ? linesWithoutChunks(text) : [...linesOf(text)]
    if (this.layout.isTidy) return lines
    // The header may share a block with events, as in a log that was compressed in one piece.
    const filled = lines.filter((line) => !isBlank(line))
    return filled[0] && isHeader(filled[0]) ? filled.slice(1) : filled
  }
}
