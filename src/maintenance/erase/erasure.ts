// One call's erasure, over any number of sessions.
import type { StoreProblem } from '../../contract/backend.ts'
import { SessionLockedError, SessionNotFoundError } from '../../contract/errors.ts'
import type { Intent } from '../../contract/journal.ts'
import { messageOf, quote, TurnlogError } from '../../events/errors.ts'
import { checkOptions } from '../../events/options.ts'
import { problemFrom } from '../../store/problems.ts'
import type { WorkOptions } from '../../store/progress.ts'
import type { StoreCore } from '../../store/store-core.ts'
import type { ChangeOptions } from '../../store/guard.ts'
import { finishIntents } from '../intents.ts'
import { type Eraser, eraseUnderLock, planErasure, type SessionErasure } from './session.ts'

export interface EraseOptions extends WorkOptions, ChangeOptions {
  /** Only report what would change. */
  readonly dryRun?: boolean
  /** How long to wait for each session that is running. Default: 10 s. */
  readonly lockWaitMs?: number
}

export interface ErasureReport {
  readonly changed: SessionErasure[]
  /** A sentence for each place that may still hold the text, and that erasing cannot reach. */
  readonly unreached: string[]
  /** Sessions that have the text, or could not be searched, and are as they were. */
  readonly problems: StoreProblem[]
}

/** The text is gone from the sessions in `report.changed`, and may remain in those in `report.problems`. */
export class ErasureIncompleteError extends TurnlogError {
  override readonly name = 'ErasureIncompleteError'
  readonly report: ErasureReport

  constructor(report: ErasureReport) {
    const [first, ...others] = report.problems
    const more = others.length > 0 ? ` (and ${others.length} more)` : ''
    super(`not everything was erased, so run this again: ${first?.message}${more}`)
    this.report = report
  }
}

const DEFAULT_WAIT_MS = 10_000

export function checkEraseOptions(name: string, options: EraseOptions): void {
  checkOptions(name, options, ['dryRun', 'force', 'lockWaitMs', 'signal', 'onProgress'])
}

const outOfReach = ({ backend }: StoreCore): string[] => [
  'A summary, a title or an answer that says it in other words, or that has only a part of it.',
  'What was already sent: to providers, to telemetry, and to pages that are open.',
  'Backups, exports and copies of the store.',
  ...(backend.identity.startsWith('postgres')
    ? ["PostgreSQL's dead rows and write-ahead log, until the server vacuums and recycles them."]
    : []),
]

/** A rename or a label whose sender was killed may still be waiting for the session's owner. */
async function removeLetters(core: StoreCore, eraser: Eraser, ids: ReadonlySet<string>): Promise<void> {
  const { mailbox } = core.backend
  const letters = ((await mailbox?.letters()) ?? []).filter(
    ({ sessionId, body }) => ids.has(sessionId) && eraser.isIn(body),
  )
  if (letters.length > 0) await mailbox?.remove(letters.map(({ token }) => token))
}

/** A killed run may have left a clean log whose other copies wait for its lock, which on PostgreSQL outlives the run. */
async function finish(
  core: StoreCore,
  own: readonly Intent[],
  ids: ReadonlySet<string>,
  lockWaitMs: number,
): Promise<void> {
  const isPromised = ({ kind, sessionId }: Intent): boolean => kind === 'erase' && ids.has(sessionId)
  const promised = new Set((await core.backend.journal.pending()).filter(isPromised).map(({ token }) => token))
  await finishIntents(core, own, ({ token }) => (promised.has(token) ? lockWaitMs : undefined))
  const left =
    promised.size > own.length && (await core.backend.journal.pending()).find(({ token }) => promised.has(token))
  if (left) throw new SessionLockedError(left.sessionId)
}

/** `listIds` is asked again after each round that changed something, because a fork may have been made meanwhile. */
export async function runErasure(
  core: StoreCore,
  eraser: Eraser,
  listIds: () => Promise<readonly string[]>,
  { dryRun, force, lockWaitMs = DEFAULT_WAIT_MS, signal, onProgress }: EraseOptions,
  lastIds: readonly string[] = [],
): Promise<ErasureReport> {
  const report: ErasureReport = { changed: [], unreached: [], problems: [] }
  const intents: Intent[] = []
  const seen = new Set<string>()

  async function eraseFrom(id: string): Promise<void> {
    const planned = await planErasure(core, eraser, id)
    const done =
      planned.change && !dryRun ? await eraseUnderLock(core, eraser, id, { force, signal, lockWaitMs }) : undefined
    const { change, unreached = [] } = done ?? planned
    if (done?.intent) intents.push(done.intent)
    if (change) report.changed.push(change)
    for (const place of unreached) report.unreached.push(`In session ${quote(id)}: ${place}`)
  }

  for (let changedBefore = -1; changedBefore < intents.length && !signal?.aborted;) {
    changedBefore = intents.length
    const ids = (await listIds()).filter((id) => !seen.has(id))
    const total = seen.size + ids.length
    for (const id of ids.sort((a, b) => lastIds.lastIndexOf(a) - lastIds.lastIndexOf(b))) {
      if (signal?.aborted) break
      onProgress?.({ done: seen.size, total })
      seen.add(id)
      await eraseFrom(id).catch((error: unknown) => {
        if (!(error instanceof SessionNotFoundError)) report.problems.push(problemFrom(id, error))
      })
    }
  }
  if (!dryRun) {
    await removeLetters(core, eraser, seen)
    await finish(core, intents, seen, lockWaitMs).catch((error: unknown) => {
      const message = `the logs are clean, but copies of their text may remain: ${messageOf(error)}`
      report.problems.push({ path: core.backend.identity, kind: 'unreadable', message })
    })
  }
  signal?.throwIfAborted()
  report.unreached.push(...outOfReach(core))
  if (report.problems.length > 0) throw new ErasureIncompleteError(report)
  return report
}
