import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'

/** Lets an import store many whole logs in one commit. Without it, each is locked, created and released by itself. */
export interface BulkWriter {
  /**
   * Stores a log that has no unfinished turn, atomically and durably, and takes no lock. It resolves to false, and changes
   * nothing, if the id has a log or is locked. Calls that overlap may share a commit.
   */
  createIfFree(header: SessionHeader, records: readonly StorageRecord[]): Promise<boolean>
}
