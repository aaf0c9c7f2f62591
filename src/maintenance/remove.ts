import type { SessionQuery } from '../query/query.ts'
import type { StoreProblem } from '../store/backend.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { carryBlobs, hashesOf } from './carry-blobs.ts'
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

/** Gives a function that finds the forks of some sessions, as the store stands now. */
async function forkFinder({ sessions }: Store): Promise<(ids: readonly string[]) => string[]> {
  const children = new Map<unknown, string[]>()
  for (const { header } of (await sessions.persistence.scan()).sessions) {
    const { id, parentSession, seedLength } = header
    if (seedLength && !children.get(parentSession)?.push(id)) children.set(parentSession, [id])
  }
  return (ids) => {
    const line = new Set(ids)
    // A set is iterated to its growing end, so forks of forks are found too.
    for (const parent of line) for (const child of children.get(parent) ?? []) line.add(child)
    return [...line].slice(ids.length)
  }
}

/** A fork holds none of the blobs that it inherited, until the session that does is about to go. */
async function bequeath({ sessions }: Store, held: readonly string[], heirs: readonly string[]): Promise<void> {
  for (const heir of heirs) {
    // One that cannot be read now may be repaired, and then need any of them.
    const used = await sessions.reader.read(heir).then(
      ({ timeline }) => hashesOf(timeline),
      () => new Set(held),
    )
    await carryBlobs(
      held.filter((hash) => used.has(hash)),
      sessions.blobs,
      sessions.blobs,
      heir,
    )
  }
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
  await Promise.allSettled(store.sessions.list().map((live) => store.sessions.flush(live)))
  const forksOf = await forkFinder(store)
  for (const [done, id] of distinct.entries()) {
    if (options.signal?.aborted) break
    options.onProgress?.({ done, total: distinct.length })
    try {
      await store.sessions.withUpkeep(id, async (claim) => {
        checkNotInForeignUse(id, claim, options)
        const held = await store.sessions.blobs.heldBy(id)
        if (held.length > 0) {
          const heirs = forksOf([id]).filter((fork) => !removed.includes(fork))
          await bequeath(store, held, heirs)
          // Before the log, because once that is gone nothing would lead to them after a crash.
          await store.sessions.blobs.release(id)
        }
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
  return { removed, forks: removed.length > 0 ? forksOf(distinct) : [], problems }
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
  return dryRun
    ? { removed: ids, forks: (await forkFinder(store))(ids), problems: [] }
    : removeSessions(store, ids, options)
}
