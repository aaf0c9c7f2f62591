import { quote } from '../events/errors.ts'
import { checkWritableVersion, createHeader, type SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { packChunkRuns } from '../events/record-list.ts'
import { startsWith } from '../session/compare.ts'
import { readEvents } from '../session/event-log.ts'
import type { Timeline } from '../session/timeline.ts'
import type { StoredLog, StoreProblem, UpkeepClaim } from '../store/backend.ts'
import { SessionLockedError } from '../store/errors.ts'
import { loadLog } from '../store/loaded-log.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { type ChangeOptions, checkNotInForeignUse, type Store } from './guard.ts'

const EVENTS_AT_ONCE = 20_000
/** A log that would shrink less is left alone, so that a second vacuum changes nothing. */
const LEAST_GAIN = 0.05

/** With each run of deltas in one row, however it was batched. */
export function* repacked({ log, state }: Timeline): Generator<StorageRecord> {
  for (let from = 0; from < state.seq; from += EVENTS_AT_ONCE)
    yield* packChunkRuns(readEvents(log, from, Math.min(state.seq, from + EVENTS_AT_ONCE)))
}

export async function checkReadsBack(written: StoredLog, timeline: Timeline): Promise<true> {
  if (await startsWith((await loadLog(written)).timeline, timeline)) return true
  throw new Error(`the new log of session ${quote(written.header.id)} does not read back equal, so the old one stays`)
}

/** Writes a log anew with the same events. A torn tail is not carried over, so then the original is kept. */
async function rewrite(
  { sessions }: Store,
  id: string,
  claim: UpkeepClaim,
  change: Partial<SessionHeader>,
  isWorthIt: (before: number, after: number) => boolean,
): Promise<SessionHeader> {
  const old = await sessions.reader.open(id)
  checkWritableVersion(old.header, old.location)
  const { timeline, tornTail } = await loadLog(old)
  await timeline.log.fetch(0, timeline.state.seq)
  const header = { ...old.header, ...change }
  const accept = async (written: StoredLog): Promise<boolean> =>
    (await checkReadsBack(written, timeline)) && isWorthIt(old.size, written.size)
  await claim.replace({ header, records: repacked(timeline), keepOriginal: tornTail !== undefined, accept })
  return header
}

/** Gives a session another working directory. */
export async function moveSession(
  store: Store,
  id: string,
  cwd: string,
  options: ChangeOptions = {},
): Promise<SessionHeader> {
  createHeader(id, { cwd })
  return store.sessions.withUpkeep(id, async (claim) => {
    checkNotInForeignUse(id, claim, options)
    const header = await rewrite(store, id, claim, { cwd }, () => true)
    await claim.relocate?.(header)
    return header
  })
}

export interface VacuumReport {
  /** Stored bytes, of the sessions that were looked at. */
  bytesBefore: number
  bytesAfter: number
  /** Sessions that are running, or in a later format. */
  readonly skipped: string[]
  readonly problems: StoreProblem[]
}

/** Repacks idle logs into large frames or rows, with equal events. */
export async function vacuum(
  store: Store,
  options: WorkOptions & ChangeOptions & { readonly ids?: readonly string[] } = {},
): Promise<VacuumReport> {
  const { sessions } = store
  const ids = options.ids ?? (await sessions.persistence.scan(options.signal)).sessions.map(({ header }) => header.id)
  const report: VacuumReport = { bytesBefore: 0, bytesAfter: 0, skipped: [], problems: [] }
  const sizeOf = async (id: string): Promise<number> => (await sessions.reader.read(id)).history.log.size
  for (const [done, id] of ids.entries()) {
    options.signal?.throwIfAborted()
    options.onProgress?.({ done, total: ids.length })
    try {
      if ((await sessions.reader.peek(id)).header.version > 0) {
        report.skipped.push(id)
        continue
      }
      const before = await sessions.withUpkeep(id, async (claim) => {
        checkNotInForeignUse(id, claim, options)
        const size = await sizeOf(id)
        await rewrite(store, id, claim, {}, (old, written) => written < old * (1 - LEAST_GAIN))
        return size
      })
      report.bytesAfter += await sizeOf(id)
      report.bytesBefore += before
    } catch (error) {
      if (error instanceof SessionLockedError) report.skipped.push(id)
      else report.problems.push(problemFrom(id, error))
    }
  }
  await sessions.workshop.scrub?.()
  return report
}
