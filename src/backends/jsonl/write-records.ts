import { encodeLines, LF, type LinePiece, linePieces } from '../../events/lines.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import type { Encoding } from './encodings.ts'
import { type FileSystem, writeAll } from './file-system.ts'
import type { Layout } from './scanner.ts'

/** A larger batch becomes several frames, so that reading one event never decodes much more than this. */
const FRAME_CHARACTERS = 128 * 1024
const FRAMES_IN_FLIGHT = 3

export interface WriteTarget {
  readonly disk: FileSystem
  readonly fd: number
  readonly encoding: Encoding
  readonly layout: Layout
  /** Called with the length of each write before it is tried. */
  readonly onWrite?: (length: number) => void
}

/** Appends the records, unsynced, and adds them to the layout. */
export async function writeRecords(target: WriteTarget, records: Iterable<StorageRecord>): Promise<void> {
  const { disk, fd, encoding, layout } = target
  const inFlight: [LinePiece, Buffer | Promise<Buffer>][] = []
  const writeOldest = async (): Promise<void> => {
    const [{ lines, endSeq }, encoded] = inFlight.shift()!
    const bytes = await encoded
    target.onWrite?.(bytes.length)
    await writeAll(disk, fd, bytes)
    layout.table.add(bytes, endSeq, layout.table.endLine + lines.length)
  }
  for (const piece of linePieces(records, FRAME_CHARACTERS)) {
    const text = encodeLines(piece)
    inFlight.push([piece, encoding.encode(layout.needsNewline ? Buffer.concat([Buffer.of(LF), text]) : text)])
    layout.needsNewline = false
    if (inFlight.length === FRAMES_IN_FLIGHT) await writeOldest()
  }
  while (inFlight.length > 0) await writeOldest()
}
