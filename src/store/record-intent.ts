import { randomBytes } from 'node:crypto'
import type { Intent } from '../contract/journal.ts'
import type { SessionHeader } from '../events/header.ts'
import type { StoreCore } from './store-core.ts'
import { tenantKeyOf } from './wall/scope.ts'

/** Call it before the first change, so that later maintenance finishes the work if this process is killed. */
export async function recordIntent(
  { backend }: StoreCore,
  kind: Intent['kind'],
  { id, tenant }: Pick<SessionHeader, 'id' | 'tenant'>,
): Promise<Intent> {
  const intent = { token: randomBytes(16).toString('hex'), kind, sessionId: id, tenantKey: tenantKeyOf(tenant) }
  await backend.journal.add(intent)
  return intent
}
