import { readFileSync } from 'node:fs'
import { isBlank, linesOf } from '../../events/lines.ts'
import type { SalvagedPart } from '../../contract/files.ts'
import { ExpansionLimitError } from '../zstd.ts'
import { type Encoding, encodingOf, ENCODINGS, salvageFrom } from './encodings.ts'
import { MAGIC } from './frames.ts'

/** The text of each stretch of intact frames, and the stretches between. */
function* stretchesOf(bytes: Buffer, encoding: Encoding): Generator<Buffer | SalvagedPart> {
  if (encoding === ENCODINGS.none) return yield bytes
  let texts: Buffer[] = []
  let damageFrom: number | undefined
  const damageUpTo = (end: number): SalvagedPart[] =>
    damageFrom === undefined ? [] : [{ offset: damageFrom, damagedBytes: end - damageFrom }]
  for (let at = 0; at < bytes.length;) {
    const length = encoding.wholeUnits(bytes.subarray(at), 1)
    let text: Buffer | undefined
    try {
      text = length > 0 ? encoding.decode(bytes.subarray(at, at + length)) : undefined
    } catch (error) {
      // Such a frame is not damaged, and must not be dropped as if it were.
      if (error instanceof ExpansionLimitError) throw error
    }
    if (text) {
      yield* damageUpTo(at)
      damageFrom = undefined
      texts.push(text)
      at += length
    } else {
      damageFrom ??= at
      const next = bytes.indexOf(MAGIC, at + 1)
      at = next < 0 ? bytes.length : next
    }
    if (text && text.at(-1) !== 0x0a && at < bytes.length) continue
    yield Buffer.concat(texts)
    texts = []
  }
  yield* damageUpTo(bytes.length)
}

/** Every line of a log that lies in intact bytes, whatever stands between them. */
export function* salvage(path: string): Generator<SalvagedPart> {
  let line = 0
  for (const stretch of stretchesOf(readFileSync(path), encodingOf(path))) {
    if (!Buffer.isBuffer(stretch)) yield stretch
    else for (const text of linesOf(stretch)) if (++line && !isBlank(text)) yield { line, text: text.trimStart() }
  }
}

/** The name of a copy does not end as its log's does, so the bytes tell the encoding. */
export function readableLines(path: string): string[] {
  const bytes = readFileSync(path)
  const textsOf = (stretch: Buffer | SalvagedPart): Buffer[] => {
    if (Buffer.isBuffer(stretch)) return [stretch]
    if (!('offset' in stretch)) return []
    const damaged = bytes.subarray(stretch.offset, stretch.offset + stretch.damagedBytes)
    return [damaged, salvageFrom(damaged) ?? Buffer.alloc(0)]
  }
  const stretches = stretchesOf(bytes, bytes.includes(MAGIC) ? ENCODINGS.zstd : ENCODINGS.none)
  return [...stretches].flatMap(textsOf).flatMap((text) => [...linesOf(text)])
}
