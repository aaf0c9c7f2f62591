// Maintenance that takes several steps records its intent first. The next run finishes whatever a killed one left.
import { SessionLockedError, SessionNotFoundError } from '../contract/errors.ts'
import type { Intent } from '../contract/journal.ts'
import type { LogLock } from '../contract/lock.ts'
import { createHeader } from '../events/header.ts'
import { Indexer } from '../query/indexer.ts'
import { ownerOf } from '../store/blobs.ts'
import { recordIntent } from '../store/record-intent.ts'
import type { StoreCore } from '../store/store-core.ts'
import { tenantKeyOf } from '../store/wall/scope.ts'
import { reachableBlobs, retainInheritedBlobs } from './blob-references.ts'

/** The blob references that a session loses pass to its intent, so that a new session with its id can begin at once. */
const ownerOfIntent = ({ token, tenantKey }: Intent): string => ownerOf(`\0intent ${token}`, tenantKey)

export async function handOverBlobs(
  { backend: { blobs } }: StoreCore,
  intent: Intent,
  kept: (held: string[]) => Promise<Iterable<string> | undefined>,
): Promise<void> {
  // A tenant's session also has references without the tenant's key, if the operator put a blob for it or assigned it.
  for (const owner of new Set([ownerOf(intent.sessionId), ownerOf(intent.sessionId, intent.tenantKey)])) {
    const held = (await blobs?.referencesOf(owner)) ?? []
    const stillNeeded = held.length > 0 && (await kept(held))
    if (stillNeeded) await blobs?.moveReferences(owner, ownerOfIntent(intent), [...stillNeeded])
  }
}

/** The part of a removal that needs the session's lock. The log goes first, so that a session never lacks its blobs. */
export async function removeUnderLock(core: StoreCore, lock: LogLock, intent: Intent): Promise<void> {
  await lock.remove()
  await core.backend.cache.clear(intent.sessionId)
  await handOverBlobs(core, intent, async () => [])
}

/** Does the locked part of an intent that another run left. Resolves to false if someone has the session now. */
async function resumeUnderLock({ root: core }: StoreCore, intent: Intent, lockWaitMs?: number): Promise<boolean> {
  const { kind, sessionId: id } = intent
  const { catalog, cache } = core.backend
  const work = async (lock: LogLock): Promise<void> => {
    if (kind === 'move') await lock.file?.relocate((await catalog.peek(id)).header)
    else if (!(await catalog.has(id))) await removeUnderLock(core, lock, intent)
    else {
      // An erasure leaves a log. So does a removal that was killed early, or whose id has been used again.
      await cache.clear(id)
      await handOverBlobs(core, intent, () => reachableBlobs(core, id))
    }
  }
  try {
    await core.pool.withLock(id, { header: kind === 'remove' ? createHeader(id) : undefined, lockWaitMs }, work)
    return true
  } catch (error) {
    if (error instanceof SessionLockedError) return false
    // A move cannot be finished if its session has gone or is damaged, or if its place has been taken since.
    if (kind === 'move' || error instanceof SessionNotFoundError) return true
    throw error
  }
}

async function releaseBlobs(core: StoreCore, removals: readonly Intent[]): Promise<void> {
  const { blobs } = core.backend
  if (!blobs) return
  const owners = removals.map(ownerOfIntent)
  const hashes = new Set<string>()
  for (const owner of owners) for (const hash of await blobs.referencesOf(owner)) hashes.add(hash)
  if (hashes.size === 0) return
  const removedMeanwhile = await retainInheritedBlobs(core, hashes, new Set(removals.map(({ sessionId }) => sessionId)))
  // These forks may have been given references just after their own removal had handed theirs over.
  for (const { id, tenant } of removedMeanwhile) {
    const late = { ...removals[0]!, sessionId: id, tenantKey: tenantKeyOf(tenant) }
    owners.push(ownerOfIntent(late))
    // If someone has a new session with this id, a later run has to tell its references from the fork's.
    if (!(await resumeUnderLock(core, late))) await recordIntent(core, 'remove', { id, tenant })
  }
  await blobs.release([...new Set(owners)])
}

async function removeLetters({ backend: { mailbox, catalog } }: StoreCore, ids: readonly string[]): Promise<void> {
  const removed = new Set(ids)
  for (const { token, sessionId } of (await mailbox?.letters()) ?? [])
    if (removed.has(sessionId) && !(await catalog.has(sessionId))) await mailbox?.remove([token])
}

/** An index that is newer than the logs may also hold the text under the id of a fork that the store no longer has. */
async function eraseFromIndex({ backend, reader }: StoreCore, ids: readonly string[]): Promise<void> {
  const index = await backend.openSearchIndex()
  const ahead = index.backlog ? [] : await new Indexer(reader, index).aheadOfLogs(() => backend.list())
  await index.erase([...new Set([...ids, ...ahead])])
}

/**
 * The places outside a session's log that hold its content, in the order in which deleting and erasing clear
 * them. A feature that keeps another copy of stored text adds its step here. The derived cache, snapshots and the files
 * beside a log go with the log, under its lock.
 */
const PLACES_WITH_COPIES: readonly ((core: StoreCore, ids: string[], removals: readonly Intent[]) => Promise<void>)[] =
  [
    eraseFromIndex,
    (core, _, removals) => releaseBlobs(core, removals),
    removeLetters,
    ({ backend }, _, removals) =>
      backend.scrub(removals.flatMap(({ kind, sessionId }) => (kind === 'remove' ? sessionId : []))),
  ]

/**
 * Finishes the caller's own intents, whose locked part is done, and all that other runs left. Resolves to those that are
 * now finished. If it rejects, they all stay in the journal.
 */
export async function finishIntents(
  core: StoreCore,
  own: readonly Intent[] = [],
  lockWaitFor?: (intent: Intent) => number | undefined,
): Promise<Intent[]> {
  const { journal } = core.backend
  const ownTokens = new Set(own.map(({ token }) => token))
  const others = (await journal.pending()).filter(({ token }) => !ownTokens.has(token))
  const finished = [...own]
  for (const intent of others) if (await resumeUnderLock(core, intent, lockWaitFor?.(intent))) finished.push(intent)

  const removals = [...own, ...others].filter(({ kind }) => kind !== 'move')
  const ids = [...new Set(removals.map(({ sessionId }) => sessionId))]
  if (ids.length > 0) for (const clear of PLACES_WITH_COPIES) await clear(core, ids, removals)
  if (finished.length > 0) await journal.finish(finished)
  return finished
}
