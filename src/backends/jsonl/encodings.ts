// The two containers of a log's text. A unit is the least that can be decoded alone: a frame, or a line.
import { messageOf, refuse } from '../../events/errors.ts'
import { jsonIn } from '../../events/json.ts'
import { LF } from '../../events/lines.ts'
import { type Effort, zstd } from '../zstd.ts'
import { frameEnd, INCOMPLETE, MAGIC, MALFORMED } from './frames.ts'

export type Compression = 'zstd' | 'none'

/** What the bytes after the last good unit hold. */
export interface Remainder {
  /** How many of them are a last line that lacks only its LF. The rest is a torn tail. */
  readonly wholeLine: number
  /** Text that can still be read out of the torn tail. */
  readonly salvage?: Buffer
}

export interface Encoding {
  readonly fileName: string
  encode(text: Buffer, effort?: Effort): Buffer | Promise<Buffer>
  /** The length of the whole units at the start: the fewest that reach `atLeast`, or else all there are. */
  wholeUnits(bytes: Buffer, atLeast: number): number
  decode(units: Buffer): Buffer
  decodeInBackground(units: Buffer): Promise<Buffer>
  /** The text at the start of a file, of which `bytes` may be only a part. */
  decodeStart(bytes: Buffer): Buffer
  /** Refuses bytes that an interrupted append cannot have left. */
  judgeRemainder(bytes: Buffer): Remainder
}

function withoutFinalZeros(bytes: Buffer): Buffer {
  let end = bytes.length
  while (end > 0 && bytes[end - 1] === 0) end--
  return bytes.subarray(0, end)
}

/** No proper prefix of a JSON object is JSON. */
const isWholeLine = (bytes: Buffer): boolean => jsonIn(bytes.toString().trim() || '{}') !== undefined

const plain: Encoding = {
  fileName: 'session.jsonl',
  encode: (text) => text,
  wholeUnits: (bytes, atLeast) => bytes.indexOf(LF, atLeast - 1) + 1 || bytes.lastIndexOf(LF) + 1,
  decode: (units) => units,
  decodeInBackground: async (units) => units,
  decodeStart: (bytes) => withoutFinalZeros(bytes),
  judgeRemainder(bytes) {
    const line = withoutFinalZeros(bytes)
    return { wholeLine: isWholeLine(line) ? line.length : 0 }
  },
}

/** Why a whole frame does not decode, or `undefined` if it does. */
function faultOfFrame(frame: Buffer): string | undefined {
  const codec = zstd()
  try {
    codec.decompress(frame)
    return undefined
  } catch (error) {
    return messageOf(error)
  }
}

function findIntactFrame(bytes: Buffer, from: number): number | undefined {
  for (let start = bytes.indexOf(MAGIC, from); start >= 0; start = bytes.indexOf(MAGIC, start + 1)) {
    const end = frameEnd(bytes, start)
    if (end > 0 && !faultOfFrame(bytes.subarray(start, end))) return start
  }
  return undefined
}

export function salvageFrom(cutFrame: Buffer): Buffer | undefined {
  try {
    return zstd().decompressStart(cutFrame)
  } catch {
    return undefined
  }
}

const compressed: Encoding = {
  fileName: 'session.jsonl.zstd',
  encode: (text, effort) => zstd().compress(text, effort),
  wholeUnits(bytes, atLeast) {
    let length = 0
    for (let end = 0; length < atLeast && (end = frameEnd(bytes, length)) > 0;) length = end
    return length
  },
  decode: (units) => zstd().decompress(units),
  decodeInBackground: (units) => zstd().decompressInBackground(units),
  decodeStart(bytes) {
    const codec = zstd()
    const texts: Buffer[] = []
    try {
      for (let start = 0; start < bytes.length && !texts.at(-1)?.includes(LF);) {
        const end = frameEnd(bytes, start)
        if (end === MALFORMED) throw new Error('no Zstandard frame begins here')
        if (end === INCOMPLETE) return Buffer.concat([...texts, codec.decompressStart(bytes.subarray(start))])
        texts.push(codec.decompress(bytes.subarray(start, end)))
        start = end
      }
    } catch (error) {
      refuse(`the first frame cannot be decoded (${messageOf(error)})`)
    }
    return Buffer.concat(texts)
  },
  judgeRemainder(bytes) {
    const written = withoutFinalZeros(bytes)
    const end = frameEnd(bytes, 0)
    if (frameEnd(written, 0) !== INCOMPLETE) {
      if (end < 0) refuse('no valid Zstandard frame begins here')
      refuse(`the frame cannot be decoded (${faultOfFrame(bytes.subarray(0, end))})`)
    }
    const intact = findIntactFrame(bytes, 1)
    if (intact) refuse(`the frame is cut short or has a wrong length, and an intact one follows ${intact} bytes on`)
    // A frame that is all there has just failed its checksum, so none of its text can be believed.
    return { wholeLine: 0, salvage: end > 0 ? undefined : salvageFrom(written) }
  },
}

export const ENCODINGS: Record<Compression, Encoding> = { zstd: compressed, none: plain }

export const encodingOf = (path: string): Encoding => (/\.zstd?$/.test(path) ? compressed : plain)

/** Each unit with its text, up to the first that does not decode. */
export function* decodeEach(encoding: Encoding, units: Buffer): Generator<{ bytes: Buffer; text: Buffer }> {
  for (let at = 0; at < units.length;) {
    const bytes = units.subarray(at, (at += encoding.wholeUnits(units.subarray(at), 1)))
    let text: Buffer
    try {
      text = encoding.decode(bytes)
    } catch {
      return
    }
    yield { bytes, text }
  }
}
