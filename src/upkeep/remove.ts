import type { SessionQuery } from '../query/query.ts'
import type { StoreProblem } from '../store/backend.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { type ChangeOptions, checkNotInForeignUse, type Store } from './guard.ts'

export interface RemovalReport {
  readonly removed: string[]
  /** Sessions that stay, and hold events which they inherited from a removed one. */
  readonly forks: string[]
  readonly problems: StoreProblem[]
}

async function eraseFromIndex({ sessions }: Store, ids: readonly string[]): Promise<void> {
  const index = await sessions.workshop.openSearchIndex()
  try {
    await index.remove(ids)
    await index.scrub?.()
  } catch (error) {
    if (!index.discardIfDamaged(error)) throw error
  } finally {
    await index.close()
  }
}

async function forksOf({ sessions }: Store, ids: readonly string[]): Promise<string[]> {
  const headers = (await sessions.persistence.scan()).sessions
    .map(({ header }) => header)
    .filter(({ seedLength }) => seedLength)
  const line = new Set(ids)
  // A set is iterated to its growing end, so forks of forks are found too.
  for (const parent of line) for (const { id, parentSession } of headers) if (parentSession === parent) line.add(id)
  return [...line].slice(ids.length)
}

/** Deletes sessions for good, with every copy of their text that the store made. One that someone owns is refused. */
export async function removeSessions(
  store: Store,
  ids: readonly string[],
  options: WorkOptions & ChangeOptions = {},
): Promise<RemovalReport> {
  const removed: string[] = []
  const problems: StoreProblem[] = []
  const distinct = [...new Set(ids)]
  // Forks are looked for first, because the line to one may run through a session that is about to go.
  const forks = await forksOf(store, distinct)
  for (const [done, id] of distinct.entries()) {
    if (options.signal?.aborted) break
    options.onProgress?.({ done, total: distinct.length })
    try {
      await store.sessions.withUpkeep(id, async (claim) => {
        checkNotInForeignUse(id, claim, options)
        await claim.remove()
      })
      removed.push(id)
    } catch (error) {
      problems.push(problemFrom(id, error))
    }
  }
  if (removed.length > 0) {
    await eraseFromIndex(store, removed)
    await store.sessions.workshop.scrub?.()
  }
  options.signal?.throwIfAborted()
  return { removed, forks: removed.length > 0 ? forks : [], problems }
}

/** Deletes the sessions that were last active before a time. It leaves those that are running or cannot be read. */
export async function pruneSessions(
  store: Store & { readonly query: SessionQuery },
  { before, dryRun, ...options }: WorkOptions & ChangeOptions & { readonly before: number; readonly dryRun?: boolean },
): Promise<RemovalReport> {
  if (!Number.isFinite(before)) throw new TypeError('before must be a time in milliseconds')
  const summaries = await store.query.summarizeSessions([], options)
  // A new fork of an old session may hold only old events.
  const old = summaries.filter(
    ({ state, lastActivity, header }) =>
      (state === 'idle' || state === 'crashed') && Math.max(lastActivity, header.createdAt) < before,
  )
  const ids = old.map(({ header }) => header.id)
  return dryRun ? { removed: ids, forks: await forksOf(store, ids), problems: [] } : removeSessions(store, ids, options)
}
