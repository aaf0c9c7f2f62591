import { isDeepStrictEqual } from 'node:util'
import { quote } from '../events/errors.ts'
import { checkWritableVersion, toStoredHeader } from '../events/header.ts'
import { toStoredForm } from '../events/packed-rows.ts'
import { startsWith } from '../session/compare.ts'
import { exactRecords } from '../session/event-log.ts'
import type { StoreProblem } from '../contract/backend.ts'
import type { Intent } from '../contract/journal.ts'
import type { LogLock } from '../contract/lock.ts'
import { SessionExistsError, SessionStateError } from '../contract/errors.ts'
import { loadLog } from '../store/loaded-log.ts'
import { problemFrom } from '../store/problems.ts'
import type { ReadLog } from '../store/reader.ts'
import type { WorkOptions } from '../store/progress.ts'
import { recordIntent } from '../store/record-intent.ts'
import type { StoreCore } from '../store/store-core.ts'
import { stamped } from '../store/wall/scope.ts'
import { hashesOf } from './blob-references.ts'
import { type BlobSource, carryBlobs } from './carry-blobs.ts'
import type { Store } from '../store/guard.ts'
import { finishIntents } from './intents.ts'

export type Log = Pick<ReadLog, 'header' | 'timeline'>

export interface CopyReport {
  /** New in the target, or longer than they were there. */
  readonly copied: string[]
  /** The target already had all their events. */
  readonly unchanged: string[]
  /** What could not be read, or is a different session in the target. */
  readonly problems: StoreProblem[]
}

/** Stores what the target lacks of a log. Resolves to whether there was anything. */
async function write(
  { header, timeline }: Log,
  lock: LogLock,
  carry: (willWrite: boolean) => Promise<void>,
): Promise<boolean> {
  const length = timeline.state.seq
  const records = (from: number): ReturnType<typeof toStoredForm> =>
    toStoredForm(exactRecords(timeline.log, from, length), true)
  await timeline.log.fetch(0, length)
  const stored = await lock.open()
  if (!stored) {
    await carry(true)
    await lock.create(header, { records })
    return true
  }

  const { timeline: present, tornTail } = await loadLog(stored)
  const isLonger = length > present.state.seq
  const isSame =
    isDeepStrictEqual(toStoredHeader(stored.header), toStoredHeader(header)) &&
    (await (isLonger ? startsWith(timeline, present) : startsWith(present, timeline)))
  if (!isSame)
    throw Object.assign(new SessionExistsError(header.id, 'stored'), {
      message: `the target has a different session ${quote(header.id)}, which was left as it is`,
    })
  await carry(isLonger)
  if (!isLonger) return false
  if (tornTail) await lock.file?.cutTornTail()
  await lock.append(records(present.state.seq))
  return true
}

/**
 * Stores a log that was read elsewhere, and reads it back to compare. Its blobs go first, so that it never lacks one.
 * `isSourceGone` tells whether the log was removed or replaced after it was read.
 */
export async function copyLog(
  source: Log,
  target: StoreCore,
  blobs: BlobSource = target.blobsOf(source.header),
  isSourceGone = async (): Promise<boolean> => false,
): Promise<{ isWritten: boolean; missingBlobs: number }> {
  const { timeline } = source
  const header = stamped(target.scope, source.header)
  const { id } = header
  let missingBlobs = 0
  let cleanUp: Intent | undefined
  const carry = async (willWrite: boolean): Promise<void> => {
    const hashes = await hashesOf(timeline)
    // If the events are never stored, the next maintenance removes their blobs again.
    if (willWrite && hashes.size > 0) cleanUp = await recordIntent(target, 'remove', header)
    missingBlobs = await carryBlobs(hashes, blobs, target, header)
    if (missingBlobs > 0 && (await isSourceGone()))
      throw new SessionStateError(`session ${quote(id)} was deleted or replaced while it was being copied`)
  }
  const readsBack = async (): Promise<boolean> => {
    const copy = await loadLog(await target.reader.open(id))
    await copy.snapshotter.save(copy.timeline.state.capture())
    // The copy is stored and loads, so it has not failed just because there is no longer a source to compare it with.
    return startsWith(copy.timeline, timeline).catch(
      async (error: unknown) => (await isSourceGone()) || Promise.reject(error),
    )
  }
  try {
    return await target.pool.withLock(id, { header }, async (lock) => {
      const isWritten = await write({ header, timeline }, lock, carry)
      if (cleanUp) await target.backend.journal.finish([cleanUp])
      if (isWritten && !(await readsBack()))
        throw new Error(`the copy of session ${quote(id)} does not read back equal`)
      return { isWritten, missingBlobs }
    })
  } catch (error) {
    // If this fails too, the intent stays for the next maintenance.
    if (cleanUp) await finishIntents(target).catch(() => {})
    throw error
  }
}

/** Copies sessions to another store, each whole or not at all. It never overwrites, so it is safe to run again. */
export async function copySessions(
  from: Store,
  to: Store,
  { ids, signal, onProgress }: WorkOptions & { readonly ids?: readonly string[] } = {},
): Promise<CopyReport> {
  await from.sessions.core.live.flushAll()
  const listing = ids ? undefined : await from.sessions.persistence.scan(signal)
  const all = ids ?? listing!.sessions.map(({ header }) => header.id)
  const report: CopyReport = {
    copied: [],
    unchanged: [],
    problems: listing?.problems.filter(({ kind }) => kind !== 'ignored') ?? [],
  }
  // A target that cannot be reached fails the whole copy, once.
  await to.sessions.persistence.scan(signal)
  for (const [done, id] of all.entries()) {
    onProgress?.({ done, total: all.length })
    try {
      const live = from.sessions.get(id)
      if (live) await from.sessions.flush(live)
      const { reader } = from.sessions.core
      const { isWritten, missingBlobs } = await reader.withLog(id, async (log) => {
        checkWritableVersion(log.header, log.location)
        const source = await reader.read(log, { signal, saveSnapshot: false })
        const { fingerprint } = source.history
        const blobs = from.sessions.core.blobsOf(source.header)
        return copyLog(source, to.sessions.core, blobs, async () => !(await reader.stillStartsWith(id, fingerprint)))
      })
      report[isWritten ? 'copied' : 'unchanged'].push(id)
      if (missingBlobs > 0)
        throw new Error(`session ${quote(id)} was copied without ${missingBlobs} of its files, which the source lacks`)
    } catch (error) {
      signal?.throwIfAborted()
      report.problems.push(problemFrom(id, error))
    }
  }
  return report
}
