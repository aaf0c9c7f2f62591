import type { StoreProblem } from '../contract/backend.ts'
import { SessionLockedError, SessionStateError } from '../contract/errors.ts'
import { quote } from '../events/errors.ts'
import { toStoredHeader } from '../events/header.ts'
import { checkOptions } from '../events/options.ts'
import { ownerOf } from '../store/blobs.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { SessionStore } from '../store/session-store.ts'
import type { StoreCore } from '../store/store-core.ts'
import { checkIsOperator, tenantKeyOf } from '../store/wall/scope.ts'
import { hashesOf, retainInheritedBlobs } from './blob-references.ts'
import { type ChangeOptions, checkNotInForeignUse, type Store } from '../store/guard.ts'
import { forkFinder, REMOVAL_OPTIONS, type RemovalOptions, type RemovalReport, removeSessions } from './remove.ts'
import { loadLocked, sameEvents } from './rewrite.ts'

/**
 * Deletes all of a tenant's sessions, with every copy of their text, and then its files that no session refers to. A
 * session that is running is reported and stays, so run it again until there are no problems.
 */
export async function removeTenant(store: Store, tenant: string, options: RemovalOptions = {}): Promise<RemovalReport> {
  checkOptions('removeTenant', options, REMOVAL_OPTIONS)
  const core = store.sessions.core.forTenant(tenant)
  const { blobs, scrub } = core.backend
  const idsNow = async (): Promise<string[]> =>
    (await core.persistence.scan(options.signal)).sessions.map(({ header }) => header.id)
  await core.live.flushAll()
  const { removed, problems } = await removeSessions({ sessions: new SessionStore(core) }, await idsNow(), options)
  if (problems.length > 0) return { removed, subagents: [], forks: [], problems }

  const begun = new Set([...(await idsNow()), ...core.live.list().map(({ id }) => id)])
  for (const id of begun) problems.push(problemFrom(id, new SessionLockedError(id, 'a writer that began it meanwhile')))
  const owners = (problems.length === 0 && (await blobs?.ownersWith(tenantKeyOf(tenant)))) || []
  if (owners.length > 0) await blobs?.release(owners).then(() => scrub([]))
  return { removed, subagents: [], forks: [], problems }
}

export interface AssignmentReport {
  readonly assigned: string[]
  /** They were the tenant's already. */
  readonly unchanged: string[]
  /** Forks of these sessions that are not the tenant's, and hold events which they inherited. */
  readonly forks: string[]
  readonly problems: StoreProblem[]
}

/** Resolves to whether the session changed. `beforeBlobsMove` is called if it has any. */
function assignOne(
  core: StoreCore,
  id: string,
  tenant: string,
  options: ChangeOptions,
  beforeBlobsMove: () => Promise<void>,
): Promise<boolean> {
  return core.pool.withLock(id, {}, async (lock) => {
    const { header } = await core.reader.peek(id)
    if (header.tenant === tenant) return false
    if (header.tenant !== undefined)
      throw new SessionStateError(
        `session ${quote(id)} belongs to tenant ${quote(header.tenant)}, and a tenant never changes`,
      )
    checkNotInForeignUse(id, lock, options)
    const old = await loadLocked(lock, id)
    const hashes = await hashesOf(old.timeline)
    if (hashes.size > 0) {
      await beforeBlobsMove()
      const { blobs } = core.backend
      const held = (await blobs?.referencesOf(ownerOf(id)))?.filter((hash) => hashes.has(hash)) ?? []
      await blobs?.addReferences(ownerOf(id, tenantKeyOf(tenant)), held)
    }
    await lock.replace(sameEvents(old, toStoredHeader({ ...header, tenant })))
    await core.backend.cache.clear(id)
    return true
  })
}

/** Gives a tenant sessions that have none, each whole or not at all. Their forks keep the tenant that they have. */
export async function assignTenant(
  store: Store,
  ids: readonly string[],
  tenant: string,
  options: WorkOptions & ChangeOptions = {},
): Promise<AssignmentReport> {
  const { core } = store.sessions
  checkIsOperator(core.scope, 'assignTenant')
  if (!Array.isArray(ids)) throw new TypeError(`assignTenant takes an array of ids, not ${quote(ids)}`)
  const view = core.forTenant(tenant)
  core.pool.checkOpen()
  const report: AssignmentReport = { assigned: [], unchanged: [], forks: [], problems: [] }
  // A tenant's deletions look only at its own forks, so those that stay outside need their own references to blobs.
  const retainForForks = async (): Promise<void> => void (await retainInheritedBlobs(core, new Set(), new Set()))
  let retaining: Promise<void> | undefined
  for (const [done, id] of ids.entries()) {
    if (options.signal?.aborted) break
    options.onProgress?.({ done, total: ids.length })
    try {
      const hasChanged = await assignOne(core, id, tenant, options, () => (retaining ??= retainForForks()))
      report[hasChanged ? 'assigned' : 'unchanged'].push(id)
    } catch (error) {
      report.problems.push(problemFrom(id, error))
    }
  }
  if (retaining) await retainForForks()
  options.signal?.throwIfAborted()
  const own = new Set((await view.backend.catalog.children()).map(({ id }) => id))
  const forks = (await forkFinder(core))([...new Set([...report.assigned, ...report.unchanged])])
  return { ...report, forks: forks.filter((id) => !own.has(id)) }
}
