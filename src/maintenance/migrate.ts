import { randomUUID } from 'node:crypto'
import type { SessionQuery } from '../query/query.ts'
import type { WorkOptions } from '../store/progress.ts'
import { recordIntent } from '../store/record-intent.ts'
import { checkIsOperator } from '../store/wall/scope.ts'
import type { Store } from '../store/guard.ts'

/**
 * Makes the store, or brings it to today's layout, and gives every earlier session its summary. All of that also happens
 * when it is first needed. This does it at a time, and with a role, of the operator's choosing.
 */
export async function migrate(
  store: Store & { readonly query: SessionQuery },
  options: WorkOptions = {},
): Promise<void> {
  const { core } = store.sessions
  const { backend } = core
  checkIsOperator(core.scope, 'migrate')
  core.pool.checkOpen()
  // A store is made by its first write, and this one leaves nothing behind.
  const intent = await recordIntent(core, 'remove', { id: randomUUID() })
  await backend.journal.finish([intent])
  if (backend.summaries) await store.query.pageSessions({ limit: 1, subagents: true }, options)
}
