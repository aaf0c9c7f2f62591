import type { SessionLocation } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { RecordHint } from '../session/event-log.ts'
import type { ScannedFile } from './files.ts'
import type { PrefixFingerprints } from './fingerprints.ts'
import type { RemoteLog } from './remote.ts'
import type { ResumeSnapshots } from './snapshots.ts'

export interface SessionSnapshot {
  readonly header: SessionHeader
  /** Changes whenever the log does. It differs between stores, and never comes round again after a backup is restored. */
  readonly revision: string
}

/** A log at one revision, and where it is stored. */
export interface LogVersion extends SessionSnapshot {
  readonly location: SessionLocation
}

/** One log, as it stood when it was opened. */
export interface StoredLog extends LogVersion {
  /** Whether it was locked, so that an open turn is running and not crashed. */
  readonly hasOwner: boolean
  /** How many events it has. */
  readonly length: number
  /** How many bytes it takes in the store. */
  readonly size: number
  /**
   * The records that hold the seqs in `[from, to)`, in order. A packed row at either end may reach outside the range.
   * It throws if the log has since been replaced and these records can no longer be had.
   */
  records(from: number, to: number, hint?: RecordHint): Iterable<StorageRecord>

  /**
   * Takes in what has been appended since it was opened, and resolves to false if the log was changed in any other
   * way. Without this method, a follower opens the log again whenever its revision changes.
   */
  refresh?(): Promise<boolean>
  /** For a backend with a `SummaryTable`: the state of the summary of these `length` events. */
  readonly summary?: string | undefined
  readonly remote?: RemoteLog
  readonly fingerprints?: PrefixFingerprints
  readonly snapshots?: ResumeSnapshots
  readonly file?: ScannedFile
}
