// Zstandard from node:zlib. Node 20 has none, and there the optional package zstd-napi stands in.
import zlib from 'node:zlib'
import { codeOf } from '../events/errors.ts'
import { loadStandIn } from './platform.ts'

const MIB = 1024 * 1024
/** Room for the largest event, or for a long log that was compressed in one piece, but not for a small file that explodes. */
const mostTextOf = (frames: Buffer): number => Math.min(Math.max(96 * MIB, frames.length * 100), 1024 * MIB)
/** Several pieces are decoded ahead at once, so each gets less. One that needs more is decoded on its own. */
const MOST_BACKGROUND_TEXT = 8 * MIB
const THOROUGH_LEVEL = 9
/** Below this, handing the work to another thread costs more than doing it. */
const BACKGROUND_BYTES = 32 * 1024

/** On batches of a few kilobytes, higher levels take half as long again and save under 1%. */
const LEVEL = 1

export class ExpansionLimitError extends Error {
  constructor() {
    super(
      'a frame expands past the limit of 96 MiB or 100 times its size, and 1 GiB at most; "zstd -d" gives a plain log',
    )
  }
}

/** `thorough` is for text that is written once and kept. */
export type Effort = { readonly thorough: boolean }

export interface Zstd {
  /** One frame with a checksum. */
  compress(text: Buffer, effort?: Effort): Buffer | Promise<Buffer>
  /** The text of whole frames. */
  decompress(frames: Buffer): Buffer
  /** As `decompress`, on another thread if there is one. */
  decompressInBackground(frames: Buffer): Promise<Buffer>
  /** As much text as can be had from the start of a frame. */
  decompressStart(cutFrame: Buffer): Buffer
}

const outputChunk = (input: Buffer): number => Math.min(Math.max(input.length * 4, 1024), 1 << 24)

function builtIn(): Zstd {
  const params = { [zlib.constants.ZSTD_c_checksumFlag]: 1, [zlib.constants.ZSTD_c_compressionLevel]: LEVEL }
  type Decoded = { buffer: Buffer; engine: { bytesWritten: number } }

  const decode = (input: Buffer, options: zlib.ZstdOptions): Decoded => {
    try {
      return zlib.zstdDecompressSync(input, { ...options, info: true }) as unknown as Decoded
    } catch (error) {
      throw codeOf(error) === 'ERR_BUFFER_TOO_LARGE' ? new ExpansionLimitError() : error
    }
  }

  /** Some releases stop after one frame and others do not, so this goes on from wherever the decoder stopped. */
  const finish = (frames: Buffer, first: Decoded): Buffer => {
    const texts = [first.buffer]
    let room = mostTextOf(frames) - first.buffer.length
    for (let offset = first.engine.bytesWritten; offset < frames.length;) {
      const { buffer, engine } = decode(frames.subarray(offset), { chunkSize: 4000, maxOutputLength: room || 1 })
      texts.push(buffer)
      room -= buffer.length
      offset += engine.bytesWritten || Infinity
    }
    return texts.length === 1 ? first.buffer : Buffer.concat(texts)
  }

  const optionsFor = (input: Buffer): zlib.ZstdOptions => ({
    chunkSize: outputChunk(input),
    maxOutputLength: mostTextOf(input),
  })
  const decompress = (frames: Buffer): Buffer => finish(frames, decode(frames, optionsFor(frames)))

  return {
    compress(text, effort) {
      const level = effort?.thorough ? { ...params, [zlib.constants.ZSTD_c_compressionLevel]: THOROUGH_LEVEL } : params
      const options = { params: level, pledgedSrcSize: text.length, chunkSize: text.length + 64 }
      if (text.length < BACKGROUND_BYTES) return zlib.zstdCompressSync(text, options)
      return new Promise((resolve, reject) =>
        zlib.zstdCompress(text, options, (error, frame) => (error ? reject(error) : resolve(frame))),
      )
    },
    decompress,
    async decompressInBackground(frames) {
      if (frames.length < BACKGROUND_BYTES)
        return finish(frames, decode(frames, { ...optionsFor(frames), maxOutputLength: MOST_BACKGROUND_TEXT }))
      const first = await new Promise<Decoded>((resolve, reject) =>
        zlib.zstdDecompress(
          frames,
          { ...optionsFor(frames), maxOutputLength: MOST_BACKGROUND_TEXT, info: true },
          (error, decoded) => (error ? reject(error) : resolve(decoded as unknown as Decoded)),
        ),
      )
      return finish(frames, first)
    },
    decompressStart: (cutFrame) =>
      decode(cutFrame, { ...optionsFor(cutFrame), finishFlush: zlib.constants.ZSTD_e_flush }).buffer,
  }
}

/** The part of zstd-napi's binding that is used here. Its own types are absent wherever it is not installed. */
interface Binding {
  CCtx: new () => { setParameter(key: number, value: number): void; compress2(to: Buffer, from: Buffer): number }
  DCtx: new () => { reset(how: number): void; decompressStream(to: Buffer, from: Buffer): [number, number, number] }
  CParameter: { checksumFlag: number; compressionLevel: number }
  ResetDirective: { sessionOnly: number }
  compressBound(size: number): number
}

function standIn(): Zstd | Error {
  const binding = loadStandIn<Binding>('zstd-napi/binding.js', 'Zstandard', 'zstd-napi@0.0.13')
  if (binding instanceof Error) return binding
  const encoder = new binding.CCtx()
  const decoder = new binding.DCtx()
  encoder.setParameter(binding.CParameter.checksumFlag, 1)

  const decompress = (frames: Buffer, most = mostTextOf(frames)): Buffer => {
    decoder.reset(binding.ResetDirective.sessionOnly)
    let text = Buffer.allocUnsafe(outputChunk(frames))
    for (let read = 0, written = 0; ;) {
      const [, produced, consumed] = decoder.decompressStream(text.subarray(written), frames.subarray(read))
      read += consumed
      written += produced
      if (written > most) throw new ExpansionLimitError()
      if (written === text.length) text = Buffer.concat([text], Math.min(written * 2, most + 1))
      else if (read === frames.length) return text.subarray(0, written)
    }
  }

  return {
    compress(text, effort) {
      encoder.setParameter(binding.CParameter.compressionLevel, effort?.thorough ? THOROUGH_LEVEL : LEVEL)
      const frame = Buffer.allocUnsafe(binding.compressBound(text.length))
      return frame.subarray(0, encoder.compress2(frame, text))
    },
    decompress,
    decompressInBackground: async (frames) => decompress(frames, MOST_BACKGROUND_TEXT),
    decompressStart: decompress,
  }
}

// Chosen on import, because a process that is out of descriptors could not load the stand-in later.
const chosen = typeof zlib.zstdCompressSync === 'function' ? builtIn() : standIn()

/** Throws if there is no Zstandard, which plain logs do not need. */
export function zstd(): Zstd {
  if (chosen instanceof Error) throw chosen
  return chosen
}
