// The wall around locks: a caller with a scope may lock only what is in it, or what is not there at all.
import type { Catalog } from '../../contract/catalog.ts'
import { SessionExistsError, SessionNotFoundError } from '../../contract/errors.ts'
import type { LockRequest, LogLock } from '../../contract/lock.ts'
import type { Scope } from '../../contract/scope.ts'
import type { SessionHandle } from '../session-handle.ts'
import { isUnreadable } from '../problems.ts'
import { isIn } from './scope.ts'

type Place = 'inside' | 'outside' | 'absent'

/** Another tenant's session is absent, except to a caller who would create it. */
const refusal = (id: string, { header }: LockRequest): Error =>
  header ? new SessionExistsError(id, 'elsewhere') : new SessionNotFoundError(id)

async function placeOf(catalog: Catalog, scope: Scope, id: string): Promise<Place> {
  try {
    return isIn(scope, (await catalog.peek(id)).header) ? 'inside' : 'outside'
  } catch (error) {
    if (error instanceof SessionNotFoundError) return 'absent'
    if (isUnreadable(error)) return 'outside'
    throw error
  }
}

/** Call it before waiting for an id, so that a stranger neither waits for its owner nor learns that there is one. */
export async function checkMayWait(
  catalog: Catalog,
  id: string,
  request: LockRequest,
  handles: readonly SessionHandle[],
): Promise<void> {
  const { scope } = request
  if (!scope) return
  const writers = handles.flatMap((handle) => (handle.writer ? [{ handle, writer: handle.writer }] : []))
  const strangers = writers.filter(({ writer }) => !isIn(scope, writer.header))
  if (strangers.length === 0 && writers.some(({ handle }) => handle.state === 'open')) return
  const place = await placeOf(catalog, scope, id)
  if (place === 'outside' || (place === 'absent' && strangers.length > 0)) throw refusal(id, request)
  for (const { handle, writer } of strangers) if (!writer.history) handle.evict()
}

/** Gives the lock back if the log under it is outside the scope. */
export async function checkLocked(catalog: Catalog, id: string, request: LockRequest, lock: LogLock): Promise<LogLock> {
  const { scope, isFreshId } = request
  if (!scope || isFreshId) return lock
  try {
    const isOutside = await lock.open().then(
      (log) => log !== undefined && !isIn(scope, log.header),
      async (error: unknown) =>
        isUnreadable(error) ? (await placeOf(catalog, scope, id)) === 'outside' : Promise.reject(error),
    )
    if (isOutside) throw refusal(id, request)
    return lock
  } catch (error) {
    await lock.release()
    throw error
  }
}

/** Taking a lock may itself fail with an error that describes the log, or its owner. */
export async function checkMayHear(catalog: Catalog, id: string, request: LockRequest): Promise<void> {
  const place = request.scope && (await placeOf(catalog, request.scope, id))
  if (place === 'outside' || (place === 'absent' && !request.header)) throw refusal(id, request)
}
