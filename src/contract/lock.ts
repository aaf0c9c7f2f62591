import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { LockedFile } from './files.ts'
import type { Lease } from './lease.ts'
import type { StoredLog } from './log.ts'
import type { Scope } from './scope.ts'

export interface LockRequest {
  /** The header that the session will get if it has to be created. Without it, an absent id may be refused. */
  readonly header?: SessionHeader
  /** The id is random, so there is no need to search for it. */
  readonly isFreshId?: boolean
  /** A stored session outside this scope may be refused as locked, so that its owner is not disturbed. */
  readonly scope?: Scope
}

export interface BatchInfo {
  /** For the `UnfinishedTurnIndex`: the turn to list for this session from now on, or 0 for none. If absent, that is unchanged. */
  readonly unfinishedTurn?: number
}

export interface FirstBatch extends BatchInfo {
  /** A log whose first `length` events begin the new one, in case the backend can copy them without decoding. */
  readonly inherited?: { readonly log: StoredLog; readonly length: number }
  /** The batch from seq `from` on. */
  records(from: number): Iterable<StorageRecord>
}

/** Only `header` and `records` have to be honoured. */
export interface Replacement {
  readonly header: SessionHeader
  readonly records: Iterable<StorageRecord>
  /** If this says no to the new log's size in bytes, the old log stays. */
  isWorthwhile?(size: number): boolean
  /** For a backend that can read the new log before it takes the old one's place. If this rejects, the old log stays. */
  verify?(written: StoredLog): Promise<void>
  /** Asks for a copy of the old log to be kept, and is told where it is. */
  onOriginalKept?(path: string): void
}

/**
 * The sole right to change what is stored under one id. Each change is atomic, and durable once it resolves. A
 * `SessionOwnershipLostError` is final. Any other failure changes nothing, and the call may be tried again.
 */
export interface LogLock {
  /** The log, or `undefined` if there is none. One that rejects as unreadable can still be replaced or removed. */
  open(): Promise<StoredLog | undefined>
  /** Stores a new log. It resolves to the log as it then stands, and so does `append`. */
  create(header: SessionHeader, batch: FirstBatch): Promise<StoredLog>
  /** Called only after `open` gave a log, or after `create`. */
  append(records: Iterable<StorageRecord>, info?: BatchInfo): Promise<StoredLog>
  replace(replacement: Replacement): Promise<void>
  /** Deletes the log and its snapshots. It must also succeed if there is no log. */
  remove(): Promise<void>
  release(): Promise<void>

  readonly lease?: Lease
  readonly file?: LockedFile
}
