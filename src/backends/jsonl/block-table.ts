import { crc32 } from 'node:zlib'
import { partitionPoint } from '../../session/partition-point.ts'

/** About how much is read and decoded to get at one event. */
export const BLOCK_BYTES = 64 * 1024
const FIELDS = 4

/** Whole lines of a log, in whole frames if it is compressed. */
export interface Block {
  readonly start: number
  readonly end: number
  /** The seq that follows the block. */
  readonly endSeq: number
  /** Of the file up to the block's start, and up to its end. */
  readonly checksumBefore: number
  readonly checksum: number
  /** The number of its last line. */
  readonly endLine: number
}

/** Which bytes of a log hold which events. The header is block 0, and only the last block ever changes. */
export class BlockTable {
  /** The end, end seq, checksum and last line of each block in turn. */
  readonly numbers: number[]

  constructor(numbers: number[] = []) {
    this.numbers = numbers
  }

  get count(): number {
    return this.numbers.length / FIELDS
  }

  get end(): number {
    return this.numbers.at(-FIELDS) ?? 0
  }

  get endSeq(): number {
    return this.numbers.at(1 - FIELDS) ?? 0
  }

  get checksum(): number {
    return this.numbers.at(2 - FIELDS) ?? 0
  }

  get endLine(): number {
    return this.numbers.at(3 - FIELDS) ?? 0
  }

  /** How many of `numbers` will never change. */
  get fixedLength(): number {
    return Math.max(0, this.numbers.length - FIELDS)
  }

  block(index: number): Block {
    const { numbers } = this
    const at = index * FIELDS
    return {
      start: numbers[at - FIELDS] ?? 0,
      end: numbers[at]!,
      endSeq: numbers[at + 1]!,
      checksumBefore: numbers[at - FIELDS + 2] ?? 0,
      checksum: numbers[at + 2]!,
      endLine: numbers[at + 3]!,
    }
  }

  /** The block that holds a seq, or `count` if none does. */
  indexOf(seq: number): number {
    return partitionPoint(this.count, (index) => this.numbers[index * FIELDS + 1]! <= seq)
  }

  /** The block that holds the byte before an offset. */
  indexEndingAt(offset: number): number {
    return partitionPoint(this.count, (index) => this.numbers[index * FIELDS]! < offset)
  }

  /** Takes the next bytes of the log into the last block, or into a new one if that is full. */
  add(bytes: Buffer, endSeq: number, endLine: number): void {
    const { numbers, count, end, checksum } = this
    if (count < 2 || end - this.block(count - 1).start >= BLOCK_BYTES) numbers.push(0, 0, 0, 0)
    const at = numbers.length - FIELDS
    numbers[at] = end + bytes.length
    numbers[at + 1] = endSeq
    numbers[at + 2] = crc32(bytes, checksum)
    numbers[at + 3] = endLine
  }

  /** Returns a function that forgets what is added from now on. */
  savepoint(): () => void {
    const { fixedLength } = this
    const last = this.numbers.slice(fixedLength)
    return () => void this.numbers.splice(fixedLength, Infinity, ...last)
  }
}
