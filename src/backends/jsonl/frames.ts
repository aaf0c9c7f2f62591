// Finds the ends of Zstandard frames by walking their headers (RFC 8878, section 3.1.1), without decoding them.

export const MAGIC = Buffer.from([0x28, 0xb5, 0x2f, 0xfd])
export const INCOMPLETE = -1
export const MALFORMED = -2

const MAGIC_NUMBER = MAGIC.readUInt32LE()
const SKIPPABLE_MAGIC = 0x184d2a5
const DICTIONARY_ID_BYTES = [0, 1, 2, 4] as const
const RLE_BLOCK = 1
const RESERVED_BLOCK = 3

/** The end of the frame that begins at `start`, or `INCOMPLETE` if the bytes run out first, or `MALFORMED`. */
export function frameEnd(bytes: Buffer, start: number): number {
  const { length } = bytes
  if (start + 4 > length) return INCOMPLETE
  const magic = bytes.readUInt32LE(start)
  if (magic >>> 4 === SKIPPABLE_MAGIC) {
    // The parallel compressor pzstd puts one before each frame.
    const end = start + 8 > length ? Infinity : start + 8 + bytes.readUInt32LE(start + 4)
    return end > length ? MALFORMED : end
  }
  if (magic !== MAGIC_NUMBER) return MALFORMED
  if (start + 5 > length) return INCOMPLETE

  const descriptor = bytes[start + 4]!
  if (descriptor & 0x18) return MALFORMED
  const isSingleSegment = (descriptor & 0x20) !== 0
  const sizeFlag = descriptor >> 6
  const contentSizeBytes = sizeFlag === 0 ? Number(isSingleSegment) : 1 << sizeFlag
  let at = start + 5 + Number(!isSingleSegment) + DICTIONARY_ID_BYTES[descriptor & 3]! + contentSizeBytes

  for (let isLast = false; !isLast;) {
    if (at + 3 > length) return INCOMPLETE
    const header = bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16)
    const type = (header >> 1) & 3
    if (type === RESERVED_BLOCK) return MALFORMED
    isLast = (header & 1) !== 0
    at += 3 + (type === RLE_BLOCK ? 1 : header >> 3)
  }
  if (descriptor & 0x04) at += 4
  return at > length ? INCOMPLETE : at
}
