// Erases from one session: its log is replaced in one step, after the intent that clears the other copies is durable.
import type { Intent } from '../../contract/journal.ts'
import type { LogLock } from '../../contract/lock.ts'
import { quote, SessionFormatUnsupportedError } from '../../events/errors.ts'
import type { Envelope } from '../../events/event.ts'
import type { SessionHeader } from '../../events/header.ts'
import { isObject, jsonIn } from '../../events/json.ts'
import { firstSeqOf, type StorageRecord, toStoredForm } from '../../events/packed-rows.ts'
import { ERASURE_EVENT } from '../../events/vocabulary.ts'
import { exactRecords } from '../../session/event-log.ts'
import { foldRecords, type Timeline } from '../../session/timeline.ts'
import { hashesIn } from '../../store/blobs.ts'
import { type ChangeOptions, checkNotInForeignUse } from '../../store/guard.ts'
import type { LoadedLog } from '../../store/loaded-log.ts'
import type { WaitOptions } from '../../store/lock-wait.ts'
import { recordIntent } from '../../store/record-intent.ts'
import type { StoreCore } from '../../store/store-core.ts'
import { handOverBlobs } from '../intents.ts'
import { loadLocked } from '../rewrite.ts'
import { withReferencesResolved, withSoundReferences } from './page-copies.ts'
import { type Records, withRealChanges } from './records.ts'
import { withoutSignatures } from './signatures.ts'

export interface ErasedRecords {
  readonly records: Records
  /** Blobs that the records now refer to. */
  readonly added?: readonly Buffer[]
  /** Sentences on what stays in this session. */
  readonly unreached?: readonly string[]
}

/** What one call erases, from any number of sessions. */
export interface Eraser {
  readonly kind: 'text' | 'message'
  erase(records: Records, header: SessionHeader): Promise<ErasedRecords>
  /** For bytes that cannot be read as events. */
  isIn(text: string): boolean
}

export interface SessionErasure {
  readonly id: string
  /** The events that changed. A run of deltas is named by its first. */
  readonly seqs: number[]
  /** How many blobs the session no longer refers to. */
  readonly blobs: number
  /** The files beside its log that were deleted. */
  readonly files: string[]
}

export interface Plan extends ErasedRecords {
  readonly change: SessionErasure | undefined
  readonly needsRewrite: boolean
  readonly droppedBlobs: ReadonlySet<string>
}

export async function recordsOf({ log, state }: Timeline): Promise<Records> {
  await log.fetch(0, state.seq)
  return [...exactRecords(log, 0, state.seq)]
}

/** Such a file may be damaged, so it is searched both as text and as whatever events can be read from it. */
async function holdsIt(eraser: Eraser, header: SessionHeader, lines: readonly string[]): Promise<boolean> {
  if (lines.some((line) => eraser.isIn(line))) return true
  const isRecord = (value: unknown): value is StorageRecord =>
    isObject(value) && isObject(value.data) && typeof value.type === 'string'
  const records = lines.map(jsonIn).filter(isRecord)
  try {
    return withRealChanges(records, (await eraser.erase(records, header)).records) !== records
  } catch {
    // Records that make no sense cannot be shown to be free of it.
    return true
  }
}

async function planFor(core: StoreCore, eraser: Eraser, { history, timeline, tornTail }: LoadedLog): Promise<Plan> {
  const { header, location } = history.log
  const before = await recordsOf(timeline)
  const whole = withReferencesResolved(before)
  const erased = await eraser.erase(whole, header)
  const unsigned = withoutSignatures(whole, withRealChanges(whole, erased.records))
  const records = withRealChanges(before, withSoundReferences(before, unsigned))
  const seqs = records.flatMap((record, index) => (record === before[index] ? [] : firstSeqOf(record)))
  const kept = seqs.length > 0 ? hashesIn(records) : undefined
  const droppedBlobs = new Set(kept && [...hashesIn(before)].filter((hash) => !kept.has(hash)))

  const { files } = core.backend
  // Part of a damaged file cannot be searched, so every copy of a log that had the text goes.
  const mustGo = async (path: string): Promise<boolean> =>
    seqs.length > 0 || holdsIt(eraser, header, files?.readableLines(path) ?? [])
  const copies: string[] = []
  for (const path of (await files?.copiesOf(header.id)) ?? []) if (await mustGo(path)) copies.push(path)
  const needsRewrite = tornTail ? await mustGo(location.path) : seqs.length > 0
  const change = { id: header.id, seqs, blobs: droppedBlobs.size, files: copies }
  return {
    ...erased,
    records,
    droppedBlobs,
    needsRewrite,
    change: needsRewrite || copies.length > 0 ? change : undefined,
  }
}

/** Reads without the lock, so that a session which does not have the text is never disturbed. */
export function planErasure(core: StoreCore, eraser: Eraser, id: string): Promise<Plan> {
  return core.reader.withLog(id, async (log) => {
    const plan = await planFor(core, eraser, await core.reader.read(log, { saveSnapshot: false }))
    if (!plan.change || log.header.version === 0) return plan
    const advice = `session ${quote(id)} has the text, in a format that is never written; import it, and delete this one`
    throw new SessionFormatUnsupportedError(advice, log.location)
  })
}

/** A crashed turn is closed first, at its own time, so that erasing does not make it look recent enough to continue. */
async function replaceLog(
  lock: LogLock,
  { history, timeline }: LoadedLog,
  records: Records,
  data: unknown,
): Promise<void> {
  const { header } = history.log
  const closers = timeline.state.closers()
  const seq = timeline.state.seq + closers.length
  const erasure: Envelope = { type: ERASURE_EVENT, seq, time: Date.now(), data, ignorable: true }
  const all = [...records, ...closers, erasure as StorageRecord]
  // This throws if the new log would not load.
  foldRecords({ records: () => all }, seq + 1, header.id)
  await lock.replace({ header, records: toStoredForm(all, true) })
}

/** Gives the intent, which is for `finishIntents`, if there was anything to erase. */
export function eraseUnderLock(
  core: StoreCore,
  eraser: Eraser,
  id: string,
  { force, signal, lockWaitMs }: ChangeOptions & WaitOptions,
): Promise<Plan & { readonly intent?: Intent }> {
  return core.pool.withLock(id, { signal, lockWaitMs }, async (lock) => {
    checkNotInForeignUse(id, lock, { force })
    const loaded = await loadLocked(lock, id)
    const { header } = loaded.history.log
    const plan = await planFor(core, eraser, loaded)
    if (!plan.change) return plan
    const intent = await recordIntent(core, 'erase', header)
    // The copies go first: once the log is clean, a second run could no longer tell that they have to.
    await lock.file?.removeCopies(plan.change.files)
    for (const bytes of plan.added ?? []) await core.blobsOf(header).put(id, bytes)
    if (plan.needsRewrite) await replaceLog(lock, loaded, plan.records, { kind: eraser.kind, seqs: plan.change.seqs })
    await core.backend.cache.clear(id)
    await handOverBlobs(core.root, intent, async (held) => held.filter((hash) => !plan.droppedBlobs.has(hash)))
    return { ...plan, intent }
  })
}
