import type { StoreProblem } from '../contract/backend.ts'
import { SessionLockedError, SessionNotFoundError, SessionStorageError } from '../contract/errors.ts'
import type { Intent } from '../contract/journal.ts'
import { messageOf, quote } from '../events/errors.ts'
import { checkOptions } from '../events/options.ts'
import { createHeader, type SessionHeader } from '../events/header.ts'
import { ownerOf } from '../store/blobs.ts'
import { tenantKeyOf } from '../store/wall/scope.ts'
import type { SessionQuery } from '../query/query.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { recordIntent } from '../store/record-intent.ts'
import { subagentFinder } from '../store/relatives.ts'
import type { StoreCore } from '../store/store-core.ts'
import { type ChangeOptions, checkNotInForeignUse, type Store } from '../store/guard.ts'
import { finishIntents, removeUnderLock } from './intents.ts'

export interface RemovalReport {
  /** Gone, with every copy of their text that the store made. */
  readonly removed: string[]
  /** Those of `removed` that went because they are subagents of another. */
  readonly subagents: string[]
  /** Sessions that stay, and hold events which they inherited from a removed one. */
  readonly forks: string[]
  readonly problems: StoreProblem[]
}

export type RemovalOptions = WorkOptions & ChangeOptions

export const REMOVAL_OPTIONS = ['force', 'signal', 'onProgress']

/** Gives a function that finds the forks of some sessions, as the store stands now. */
export async function forkFinder({ backend }: StoreCore): Promise<(ids: readonly string[]) => string[]> {
  const children = new Map<unknown, string[]>()
  for (const { id, parentSession, seedLength } of await backend.catalog.children({ mayLag: true }))
    if (seedLength && !children.get(parentSession)?.push(id)) children.set(parentSession, [id])
  return (ids) => {
    const line = new Set(ids)
    // A set is iterated to its growing end, so forks of forks are found too.
    for (const parent of line) for (const child of children.get(parent) ?? []) line.add(child)
    return [...line].slice(ids.length)
  }
}

/** Removes a log, unless it has changed since `revision`. What is outside the log is left to `finishIntents`. */
function removeLog(
  core: StoreCore,
  id: string,
  revision: string | undefined,
  options: RemovalOptions,
  removeSubagents?: (parent: Pick<SessionHeader, 'id' | 'tenant'>) => Promise<void>,
): Promise<Intent | undefined> {
  const { catalog } = core.backend
  return core.pool.withLock(id, {}, async (lock) => {
    if (!(await catalog.has(id))) throw new SessionNotFoundError(id)
    // A log that cannot be read can still be removed.
    const stored = await catalog
      .peek(id)
      .catch((error: unknown) =>
        revision === undefined && !core.scope && !(error instanceof SessionStorageError)
          ? undefined
          : Promise.reject(error),
      )
    if (revision !== undefined && stored?.revision !== revision) return undefined
    checkNotInForeignUse(id, lock, options)
    const header = { id, tenant: stored?.header.tenant }
    // They go first, so that after a kill or a refusal the same call still finds them by their parent.
    await removeSubagents?.(header)
    const intent = await recordIntent(core, 'remove', header)
    await removeUnderLock(core, lock, intent)
    return intent
  })
}

/** Blobs may have been put for a session that was then never stored. Resolves to `undefined` if there are none. */
async function removeUploads(core: StoreCore, id: string): Promise<Intent | undefined> {
  const { blobs, catalog } = core.backend
  const header = createHeader(id, { tenant: core.scope?.tenant })
  if (!(await blobs?.referencesOf(ownerOf(id, tenantKeyOf(header.tenant))))?.length || (await catalog.has(id)))
    return undefined
  return core.pool.withLock(id, { header }, async (lock) => {
    if (await catalog.has(id)) return undefined
    const intent = await recordIntent(core, 'remove', header)
    await removeUnderLock(core, lock, intent)
    return intent
  })
}

const unfinished = (id: string, error: unknown): StoreProblem => ({
  ...problemFrom(id, error),
  message: `session ${quote(id)} was deleted, but copies of its text may remain: ${messageOf(error)}. Run this again.`,
})

/** `chosen` gives each id the revision at which it may be removed, or `undefined` for any. */
async function removeChosen(
  core: StoreCore,
  chosen: ReadonlyMap<string, string | undefined>,
  options: RemovalOptions,
): Promise<RemovalReport> {
  core.pool.checkOpen()
  await core.live.flushAll()
  // Forks are looked for first, because the line to one may run through a session that is about to go.
  const forksOf = await forkFinder(core)
  const subagentsOf = await subagentFinder(core)
  const leftByOthers = await pendingRemovals(core)
  const intents: Intent[] = []
  const gone: string[] = []
  const subagents = new Set<string>()
  const problems: StoreProblem[] = []

  async function removeSubagents(parent: Pick<SessionHeader, 'id' | 'tenant'>): Promise<void> {
    for (const id of subagentsOf(parent)) {
      const intent = await removeLog(core, id, chosen.get(id), options).catch((error: unknown) =>
        error instanceof SessionNotFoundError ? null : Promise.reject(error),
      )
      if (intent === undefined) throw new SessionLockedError(id, 'a writer that used it meanwhile')
      if (intent && intents.push(intent) && gone.push(id)) subagents.add(id)
    }
  }

  for (const [done, [id, revision]] of [...chosen].entries()) {
    if (options.signal?.aborted) break
    if (subagents.has(id)) continue
    options.onProgress?.({ done, total: chosen.size })
    try {
      const intent = await removeLog(core, id, revision, options, removeSubagents).catch(async (error: unknown) => {
        const mayHaveUploads = error instanceof SessionNotFoundError && revision === undefined && id !== ''
        return (mayHaveUploads && (await removeUploads(core, id))) || Promise.reject(error)
      })
      if (intent && intents.push(intent)) gone.push(id)
    } catch (error) {
      const isAbsent = error instanceof SessionNotFoundError
      const hasChanged = revision !== undefined && (isAbsent || error instanceof SessionLockedError)
      if (isAbsent && leftByOthers.has(id)) gone.push(id)
      else if (!hasChanged) problems.push(problemFrom(id, error))
    }
  }

  let removed: string[] = []
  try {
    const finished = new Set((await finishIntents(core, intents)).map(({ sessionId }) => sessionId))
    const stillPending = gone.some((id) => !finished.has(id)) ? await pendingRemovals(core) : new Set()
    const isDone = (id: string): boolean => finished.has(id) || !stillPending.has(id)
    removed = gone.filter(isDone)
    for (const id of gone) if (!isDone(id)) problems.push(unfinished(id, new SessionLockedError(id)))
  } catch (error) {
    if (gone.length === 0) throw error
    for (const id of gone) problems.push(unfinished(id, error))
  }
  options.signal?.throwIfAborted()
  return {
    removed,
    subagents: removed.filter((id) => subagents.has(id) && !chosen.has(id)),
    forks: forksOf(gone),
    problems,
  }
}

/** The sessions whose removal has begun and not finished. */
export async function pendingRemovals({ backend }: StoreCore): Promise<Set<string>> {
  return new Set(
    (await backend.journal.pending()).flatMap(({ kind, sessionId }) => (kind === 'remove' ? sessionId : [])),
  )
}

/**
 * Deletes sessions and their subagents for good, with every copy of their text that the store made. One that someone
 * owns is refused. It also finishes any deletion that was killed.
 */
export async function removeSessions(
  store: Store,
  ids: readonly string[],
  options: RemovalOptions = {},
): Promise<RemovalReport> {
  if (!Array.isArray(ids)) throw new TypeError(`removeSessions takes an array of ids, not ${quote(ids)}`)
  checkOptions('removeSessions', options, REMOVAL_OPTIONS)
  return removeChosen(store.sessions.core, new Map(ids.map((id) => [id, undefined])), options)
}

/** Deletes the sessions that were last active before a time. It leaves those that are running or cannot be read. */
export async function pruneSessions(
  store: Store & { readonly query: SessionQuery },
  { before, dryRun, ...options }: RemovalOptions & { readonly before: number; readonly dryRun?: boolean },
): Promise<RemovalReport> {
  const {
    sessions: { core },
    query,
  } = store
  checkOptions('pruneSessions', options, ['before', 'dryRun', ...REMOVAL_OPTIONS])
  if (!Number.isFinite(before)) throw new TypeError('before must be a time in milliseconds')
  // Each summary is at least as new as its revision, so a session that is used after this listing is not removed.
  const { sessions } = await core.persistence.scan(options.signal)
  const revisions = new Map(sessions.map(({ header, revision }) => [header.id, revision]))
  const chosen = new Map<string, string>()
  for await (const { summary } of query.summarizeEach(sessions, options)) {
    const { state, lastActivity, header } = summary
    // A new fork of an old session may hold only old events.
    const isOld = (state === 'idle' || state === 'crashed') && Math.max(lastActivity, header.createdAt) < before
    const revision = revisions.get(header.id)
    if (isOld && revision !== undefined) chosen.set(header.id, revision)
  }
  // A session is as recent as the latest of its subagents, which would go with it.
  const subagentsOf = await subagentFinder(core)
  for (const { header } of sessions) if (subagentsOf(header).some((id) => !chosen.has(id))) chosen.delete(header.id)
  if (!dryRun) return removeChosen(core, chosen, options)
  const removed = [...chosen.keys()]
  return { removed, subagents: [], forks: (await forkFinder(core))(removed), problems: [] }
}
