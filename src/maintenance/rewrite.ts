import { dirname } from 'node:path'
import type { StoreProblem } from '../contract/backend.ts'
import type { LogLock, Replacement } from '../contract/lock.ts'
import type { StoredLog } from '../contract/log.ts'
import { quote } from '../events/errors.ts'
import { createHeader, type SessionHeader, toStoredHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { packChunkRuns } from '../events/record-list.ts'
import { startsWith } from '../session/compare.ts'
import { readEvents } from '../session/event-log.ts'
import type { Timeline } from '../session/timeline.ts'
import { SessionLockedError, SessionNotFoundError } from '../contract/errors.ts'
import { type LoadedLog, loadLog } from '../store/loaded-log.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { recordIntent } from '../store/record-intent.ts'
import type { StoreCore } from '../store/store-core.ts'
import { type ChangeOptions, checkNotInForeignUse, type Store } from '../store/guard.ts'
import { finishIntents } from './intents.ts'

const EVENTS_AT_ONCE = 20_000
/** A log that would shrink less is left alone, so that a second vacuum changes nothing. */
const LEAST_GAIN = 0.05

/** With each run of deltas in one row, however it was batched. */
export function* repacked({ log, state }: Timeline): Generator<StorageRecord> {
  for (let from = 0; from < state.seq; from += EVENTS_AT_ONCE)
    yield* packChunkRuns(readEvents(log, from, Math.min(state.seq, from + EVENTS_AT_ONCE)))
}

export async function checkReadsBack(written: StoredLog, timeline: Timeline): Promise<void> {
  if (await startsWith((await loadLog(written)).timeline, timeline)) return
  throw new Error(`the new log of session ${quote(written.header.id)} does not read back equal, so the old one stays`)
}

/** The log under a lock, read whole. */
export async function loadLocked(lock: LogLock, id: string): Promise<LoadedLog> {
  const log = await lock.open()
  if (!log) throw new SessionNotFoundError(id)
  const loaded = await loadLog(log)
  await loaded.history.fetch(0, loaded.timeline.state.seq)
  return loaded
}

/** The same events under a header. A torn tail is not carried over, so then the original is kept. */
export const sameEvents = ({ timeline, tornTail }: LoadedLog, header: SessionHeader): Replacement => ({
  header,
  records: repacked(timeline),
  verify: (written) => checkReadsBack(written, timeline),
  onOriginalKept: tornTail && (() => {}),
})

/** Whether a log file lies in another folder than its header gives it, which makes dsh refuse the whole store. */
export function isMisplaced({ backend }: StoreCore, { header, location }: StoredLog): boolean {
  const proper = backend.files?.locate(header)
  return proper !== undefined && dirname(proper.path) !== dirname(location.path)
}

/** Gives a session another working directory. */
export async function moveSession(
  store: Store,
  id: string,
  cwd: string,
  options: ChangeOptions = {},
): Promise<SessionHeader> {
  const { core } = store.sessions
  createHeader(id, { cwd })
  const { header, intent } = await core.pool.withLock(id, {}, async (lock) => {
    checkNotInForeignUse(id, lock, options)
    const old = await loadLocked(lock, id)
    const moved = toStoredHeader({ ...old.history.log.header, cwd })
    const begun = lock.file && (await recordIntent(core, 'move', moved))
    await lock.replace(sameEvents(old, moved))
    await lock.file?.relocate(moved)
    return { header: moved, intent: begun }
  })
  await finishIntents(core, intent && [intent])
  return header
}

export interface VacuumReport {
  /** Stored bytes, of the sessions that were looked at. */
  bytesBefore: number
  bytesAfter: number
  /** Sessions that are running, or in a later format. */
  readonly skipped: string[]
  readonly problems: StoreProblem[]
}

/** Resolves to the log's size before and after. */
function vacuumSession(core: StoreCore, id: string, options: ChangeOptions): Promise<[before: number, after: number]> {
  return core.pool.withLock(id, {}, async (lock) => {
    checkNotInForeignUse(id, lock, options)
    const old = await loadLocked(lock, id)
    const { log } = old.history
    let sizeAfter = log.size
    const isWorthwhile = (size: number): boolean => {
      if (size >= log.size * (1 - LEAST_GAIN) && log.file?.incompatibility === undefined) return false
      sizeAfter = size
      return true
    }
    await lock.replace({ ...sameEvents(old, log.header), isWorthwhile })
    if (isMisplaced(core, log)) await lock.file?.relocate(log.header)
    return [log.size, sizeAfter]
  })
}

/** Repacks idle logs into large frames or rows, with equal events. It also finishes any maintenance that was killed. */
export async function vacuum(
  store: Store,
  options: WorkOptions & ChangeOptions & { readonly ids?: readonly string[] } = {},
): Promise<VacuumReport> {
  const { core } = store.sessions
  const ids = options.ids ?? (await core.persistence.scan(options.signal)).sessions.map(({ header }) => header.id)
  const report: VacuumReport = { bytesBefore: 0, bytesAfter: 0, skipped: [], problems: [] }
  await finishIntents(core)
  for (const [done, id] of ids.entries()) {
    options.signal?.throwIfAborted()
    options.onProgress?.({ done, total: ids.length })
    try {
      if ((await core.reader.peek(id)).header.version > 0) {
        report.skipped.push(id)
        continue
      }
      const [before, after] = await vacuumSession(core, id, options)
      report.bytesBefore += before
      report.bytesAfter += after
      // The new log has no snapshot yet, and reading it saves one.
      if (after !== before) await core.reader.read(id)
    } catch (error) {
      if (error instanceof SessionLockedError) report.skipped.push(id)
      else if (options.ids || !(error instanceof SessionNotFoundError)) report.problems.push(problemFrom(id, error))
    }
  }
  await core.backend.scrub([])
  return report
}
