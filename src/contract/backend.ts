// What a backend provides. Batching, validation, recovery and waiting for a lock are written once, above it.
import type { SessionHeader } from '../events/header.ts'
import type { BlobStore } from './blob-store.ts'
import type { BulkWriter } from './bulk-writer.ts'
import type { Catalog } from './catalog.ts'
import type { DerivedCache } from './derived-cache.ts'
import type { LogFiles } from './files.ts'
import type { MaintenanceJournal } from './journal.ts'
import type { LockRequest, LogLock } from './lock.ts'
import type { SessionSnapshot, StoredLog } from './log.ts'
import type { Mailbox } from './mailbox.ts'
import type { Scope } from './scope.ts'
import type { SearchIndex } from './search-index.ts'
import type { SummaryTable } from './summaries.ts'
import type { TailReader } from './tail.ts'
import type { UnfinishedTurnIndex } from './unfinished-turns.ts'

/** Something in the store that looks like a session and is not listed as one. */
export interface StoreProblem {
  readonly path: string
  readonly sessionId?: string
  readonly kind: 'damaged' | 'unsupported' | 'unreadable' | 'ignored'
  readonly message: string
  /** Of an `unreadable` one, if the cause is that it is not there, or that someone has it and a later try may succeed. */
  readonly reason?: 'not-found' | 'locked'
}

export interface Listing {
  readonly sessions: SessionSnapshot[]
  readonly problems: StoreProblem[]
}

/** The first four members are required. Each of the others has a default, or turns a feature off by its absence. */
export interface Backend {
  /** Where the data is, with no password. It is equal for two backends on the same data. */
  readonly identity: string
  list(signal?: AbortSignal, scope?: Scope): Promise<Listing>
  /** Takes no lock, and changes no log. Rejects with `SessionNotFoundError`. */
  read(id: string, options?: { readonly ignoreSnapshot?: boolean }): Promise<StoredLog>
  /** Rejects at once with `SessionLockedError` if someone else has the lock. */
  lock(id: string, request: LockRequest): Promise<LogLock>

  readonly catalog?: Catalog
  readonly cache?: DerivedCache
  readonly blobs?: BlobStore
  readonly journal?: MaintenanceJournal
  readonly files?: LogFiles
  readonly summaries?: SummaryTable
  readonly tails?: TailReader
  readonly mailbox?: Mailbox
  readonly bulkWriter?: BulkWriter
  readonly unfinishedTurns?: UnfinishedTurnIndex
  /** Without it, each process builds a temporary index at its first search. */
  openSearchIndex?(): Promise<SearchIndex>
  /** Called after these sessions were removed, and with none by a vacuum. Clears free space and journals of old bytes. */
  scrub?(removed: readonly string[]): Promise<void>
  /** Throws if the backend could never store this session. */
  checkHeader?(header: SessionHeader): void
  close?(): Promise<void>
}

type WithoutDefault = 'blobs' | 'files' | 'summaries' | 'tails' | 'mailbox' | 'bulkWriter' | 'unfinishedTurns'

/** A backend with the defaults filled in, which is what the store works on. */
export type CompleteBackend = Required<Omit<Backend, WithoutDefault>> & Pick<Backend, WithoutDefault>
