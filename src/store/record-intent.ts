import { randomBytes } from 'node:crypto'
import type { Intent } from '../contract/journal.ts'
import type { StoreCore } from './store-core.ts'

/** Call it before the first change, so that later maintenance finishes the work if this process is killed. */
export async function recordIntent({ backend }: StoreCore, kind: Intent['kind'], sessionId: string): Promise<Intent> {
  const intent = { token: randomBytes(16).toString('hex'), kind, sessionId }
  await backend.journal.add(intent)
  return intent
}
