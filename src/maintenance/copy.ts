import { isDeepStrictEqual } from 'node:util'
import { quote } from '../events/errors.ts'
import { checkWritableVersion } from '../events/header.ts'
import { toStoredForm } from '../events/packed-rows.ts'
import { startsWith } from '../session/compare.ts'
import { exactRecords } from '../session/event-log.ts'
import type { Claim, StoreProblem } from '../store/backend.ts'
import { SessionExistsError } from '../store/errors.ts'
import { loadLog } from '../store/loaded-log.ts'
import { problemFrom } from '../store/problems.ts'
import type { ReadLog } from '../store/reader.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { WorkOptions } from '../store/progress.ts'
import { type BlobSource, carryBlobs, hashesOf } from './carry-blobs.ts'

export type Log = Pick<ReadLog, 'header' | 'timeline'>

export interface CopyReport {
  /** New in the target, or longer than they were there. */
  readonly copied: string[]
  /** The target already had all their events. */
  readonly unchanged: string[]
  /** What could not be read, or is a different session in the target. */
  readonly problems: StoreProblem[]
}

async function write({ header, timeline }: Log, claim: Claim, carry: () => Promise<void>): Promise<boolean> {
  const length = timeline.state.seq
  const records = (from: number): ReturnType<typeof toStoredForm> =>
    toStoredForm(exactRecords(timeline.log, from, length), true)
  await timeline.log.fetch(0, length)
  if (!claim.log)
    return carry()
      .then(() => claim.create(header, { records }))
      .then(() => true)

  const { timeline: present, tornTail } = await loadLog(claim.log)
  const isLonger = length > present.state.seq
  const isSame =
    isDeepStrictEqual(claim.log.header, header) &&
    (await (isLonger ? startsWith(timeline, present) : startsWith(present, timeline)))
  if (!isSame)
    throw Object.assign(new SessionExistsError(header.id, 'stored'), {
      message: `the target has a different session ${quote(header.id)}, which was left as it is`,
    })
  await carry()
  if (!isLonger) return false
  if (tornTail) await claim.log.cutTornTail()
  await claim.log.append(records(present.state.seq))
  return true
}

/** Stores a log that was read elsewhere, and reads it back to compare. Its blobs go first, so that it never lacks one. */
export async function copyLog(
  source: Log,
  target: SessionStore,
  blobs: BlobSource = target.blobs,
): Promise<{ isWritten: boolean; missingBlobs: number }> {
  const { id } = source.header
  let missingBlobs = 0
  const carry = async (): Promise<void> =>
    void (missingBlobs = await carryBlobs(await hashesOf(source.timeline), blobs, target.blobs, id))
  const isWritten = await target.withClaim(id, { header: source.header }, (claim) => write(source, claim, carry))
  if (!isWritten) return { isWritten, missingBlobs }
  const copy = await target.reader.read(id)
  if (!(await startsWith(copy.timeline, source.timeline)))
    throw new Error(`the copy of session ${quote(id)} does not read back equal`)
  return { isWritten, missingBlobs }
}

/** Copies sessions to another store, each whole or not at all. It never overwrites, so it is safe to run again. */
export async function copySessions(
  from: { readonly sessions: SessionStore },
  to: { readonly sessions: SessionStore },
  { ids, signal, onProgress }: WorkOptions & { readonly ids?: readonly string[] } = {},
): Promise<CopyReport> {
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
      const source = await from.sessions.reader.read(id, { signal, checkpoint: false })
      checkWritableVersion(source.header, source.history.log.location)
      const { isWritten, missingBlobs } = await copyLog(source, to.sessions, from.sessions.blobs)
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
