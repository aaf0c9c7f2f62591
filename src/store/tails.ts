import type { LogTail, TailReader, TailRequest } from '../contract/tail.ts'
import type { SessionEvent } from '../events/event.ts'
import { checkId } from '../events/header.ts'
import { firstSeqOf, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { lastTurnsOf, rangesBack, recordsIn } from '../session/last-turns.ts'
import type { Timeline } from '../session/timeline.ts'
import type { StoreCore } from './store-core.ts'

/** A session's last turns, whole. */
export interface Tail extends Pick<LogTail, 'header' | 'from' | 'records' | 'length'> {
  /** Whether its last turn is being written now. Known only if the tail reaches the end of the log. */
  readonly isRunning: boolean
}

function endsInTurn(records: readonly StorageRecord[]): boolean {
  const last = records.findLast(
    (record) => !isPackedRow(record) && (record.type === 'turn/start' || record.type === 'turn/end'),
  )
  return (last as SessionEvent | undefined)?.type === 'turn/start'
}

async function fromBackend(
  tails: TailReader,
  id: string,
  request: TailRequest,
): Promise<Tail & { hasCrashed: boolean }> {
  const { header, hasOwner, length, ...first } = await tails.readTail(id, request)
  const before = Math.min(request.before ?? length, length)
  let { from, records } = first
  if (before < length) records = records.filter((record) => firstSeqOf(record) < before)
  let found = lastTurnsOf({ from, records }, request.turns)
  while (!found) {
    const earlier = await tails.readTail(id, { ...request, before: from })
    records = earlier.records.filter((record) => firstSeqOf(record) < from).concat(records)
    from = earlier.from
    found = lastTurnsOf({ from, records }, request.turns)
  }
  const isOpen = before === length && endsInTurn(found.records)
  const isPastTheEnd = request.before !== undefined && request.before > length
  return { ...found, header, length, isRunning: isOpen && hasOwner, hasCrashed: !hasOwner && (isOpen || isPastTheEnd) }
}

/** The last turns before a seq of a log that is open. */
export async function tailOfTimeline(
  { log, state }: Timeline,
  { before = Infinity, turns, skipChunks }: TailRequest,
): Promise<Omit<Tail, 'header' | 'isRunning'>> {
  const length = state.seq
  let records: StorageRecord[] = []
  for (const [from, to] of rangesBack(Math.min(before, length), turns)) {
    await log.fetch(from, to)
    records = recordsIn(log, from, to, { skipChunks }).concat(records)
    const found = lastTurnsOf({ from, records }, turns)
    if (found) return { ...found, length }
  }
  return { from: 0, records, length }
}

function fromLog({ reader }: StoreCore, id: string, request: TailRequest): Promise<Tail> {
  return reader.withLog(id, async (stored) => {
    const { header, timeline, closers, hasOwner } = await reader.read(stored)
    const { state } = timeline.addOwn(closers)
    const isRunning = hasOwner && state.lifecycle.inTurn && (request.before ?? Infinity) >= state.seq
    return { ...(await tailOfTimeline(timeline, request)), header, isRunning }
  })
}

/** Reads the last turns before a seq, and none of the earlier ones. A crashed turn is closed in memory. */
export async function readTail(core: StoreCore, id: string, request: TailRequest): Promise<Tail> {
  const { tails } = core.backend
  checkId(id)
  core.pool.checkOpen()
  const tail = tails && (await fromBackend(tails, id, request))
  return tail && !tail.hasCrashed ? tail : fromLog(core, id, request)
}
