import type { SessionHeader } from '../events/header.ts'
import type { SessionSnapshot } from './log.ts'
import type { Scope } from './scope.ts'

/** Answers about sessions without opening their logs. Without it, `read` and `list` give the same answers more slowly. */
export interface Catalog {
  /** Whether anything was ever stored at this location. Asking creates nothing. */
  storeExists(): Promise<boolean>
  /** Whether the id is taken, even by a log that cannot be read. */
  has(id: string): Promise<boolean>
  /** The session as `list` would give it. Rejects as `read` does. */
  peek(id: string): Promise<SessionSnapshot>
  /** Which of these stored sessions are locked now. */
  owned(ids: readonly string[]): Promise<Set<string>>
  /** The sessions that have a parent. With `mayLag`, those that another program made moments ago may be missing. */
  children(options?: { readonly mayLag?: boolean; readonly scope?: Scope }): Promise<SessionHeader[]>
}
