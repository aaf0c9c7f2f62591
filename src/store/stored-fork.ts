import { randomUUID } from 'node:crypto'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { StoredLog } from '../contract/log.ts'
import { checkWritableVersion, type SessionHeader } from '../events/header.ts'
import { childExists, forkSession, SessionForkError } from '../session/fork.ts'
import type { Session } from '../session/session.ts'
import type { SessionRef } from './reader.ts'
import { recordIntent } from './record-intent.ts'
import type { SessionHandle } from './session-handle.ts'
import type { StoreCore } from './store-core.ts'

export interface StoredForkRequest {
  readonly source: SessionRef
  readonly boundary: number | undefined
  readonly childId: string | undefined
  publish(child: Session): Session
}

/** The child holds the text of a parent whose deletion may be over, so it needs a whole deletion of its own. */
async function discardOrphan(core: StoreCore, handle: SessionHandle, header: SessionHeader): Promise<void> {
  await recordIntent(core, 'remove', header).finally(() => handle.discard())
  // If this fails, the intent stays for the next maintenance.
  await core.engine.services.finishIntents(core).catch(() => {})
}

/**
 * Forks a session that this store does not own. Nothing keeps maintenance away from such a parent, so the child is
 * stored before it is published, and is made again if the parent was replaced meanwhile.
 */
export async function forkStored(
  core: StoreCore,
  { source, boundary, childId, publish }: StoredForkRequest,
): Promise<Session> {
  const { reader, pool, live } = core
  const id = childId ?? randomUUID()
  const attempt = async (parent: StoredLog): Promise<Session> => {
    const { header, timeline, closers } = await reader.read(parent)
    checkWritableVersion(header, parent.location)
    timeline.state.checkTypesAreKnown(parent.location)
    await timeline.addOwn(closers).log.fetch(0, timeline.state.seq)
    const child = forkSession(header, timeline, boundary, id)
    const request = { header: child.header, isFreshId: childId === undefined }
    const handle = await pool.take(id, 'session', request, async (taken) => {
      if (await taken.lock.open()) throw childExists(id)
      return taken
    })
    try {
      await handle.storeSession(child.header, child.timeline)
      // A deletion keeps blobs for the forks that it finds, and it may have looked before this one was stored.
      if (typeof source === 'string' && (await reader.peek(source)).header.createdAt !== header.createdAt)
        throw new SessionNotFoundError(source)
      live.reserve(child, handle)
      return publish(child)
    } catch (error) {
      await (error instanceof SessionNotFoundError ? discardOrphan(core, handle, child.header) : handle.discard())
      throw error
    }
  }
  return reader.withLog(source, attempt).catch((error: unknown) => {
    throw error instanceof SessionNotFoundError ? new SessionForkError(error.message, 'SESSION_NOT_FOUND') : error
  })
}
