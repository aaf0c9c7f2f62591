import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { crc32 } from 'node:zlib'
import type { Block, BlockTable } from './block-table.ts'
import { readAt } from './file-system.ts'

const RUN_BYTES = 1024 * 1024
const RUNS_BETWEEN_YIELDS = 8

/** Neighbouring blocks, which are read with one call. */
export function* blockRuns(table: BlockTable, first: number, end: number): Generator<Block[]> {
  for (let index = first; index < end;) {
    const run = [table.block(index++)]
    while (index < end && run.at(-1)!.end - run[0]!.start < RUN_BYTES) run.push(table.block(index++))
    yield run
  }
}

/** The bytes of neighbouring blocks, or `undefined` if they are not what they were. */
export function readRun(fd: number, run: readonly Block[], scratch?: Buffer): Buffer | undefined {
  const offset = run[0]!.start
  const length = run.at(-1)!.end - offset
  const bytes = readAt(fd, offset, length, scratch && scratch.length >= length ? scratch : undefined)
  const isSame = ({ start, end, checksumBefore, checksum }: Block): boolean =>
    crc32(bytes.subarray(start - offset, end - offset), checksumBefore) === checksum
  return bytes.length === length && run.every(isSame) ? bytes : undefined
}

/** Whether the file still begins with the bytes that the table describes. */
export async function matchesTable(fd: number, table: BlockTable): Promise<boolean> {
  const scratch = Buffer.allocUnsafe(Math.min(table.end, 2 * RUN_BYTES))
  let runs = 0
  for (const run of blockRuns(table, 0, table.count)) {
    if (!readRun(fd, run, scratch)) return false
    if (++runs % RUNS_BETWEEN_YIELDS === 0) await yieldToEventLoop()
  }
  return true
}
