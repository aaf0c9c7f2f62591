import type { LogVersion } from './log.ts'

/**
 * Small JSON values derived from a session, each under a kind, which is any short name. A value may be missing or
 * stale, and a write may fail. Without a cache, titles and statistics are folded from the log each time.
 */
export interface DerivedCache {
  /** One entry for each id, in order. */
  read(kind: string, ids: readonly string[]): Promise<unknown[]>
  /** For a backend that can answer at once. */
  readNow?(kind: string, id: string): unknown
  /** The value may hold the session's text, so it must be dropped if that log has been removed or replaced meanwhile. */
  write(kind: string, log: LogVersion, value: unknown): Promise<void>
  /** Deletes the values of every kind. */
  clear(id: string): Promise<void>
}
