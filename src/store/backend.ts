// What a backend provides. Batching, validation, recovery and waiting for a lock are written once, above it.
import type { SessionLocation } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { RecordSource } from '../session/event-log.ts'
import type { TornTail } from '../session/session.ts'
import type { SearchIndex } from './search-index.ts'

export interface SessionSnapshot {
  readonly header: SessionHeader
  /** Changes whenever the log does, and differs between stores. */
  readonly revision: string
}

/** Something in the store that looks like a session and is not listed as one. */
export interface StoreProblem {
  readonly path: string
  readonly sessionId?: string
  readonly kind: 'damaged' | 'unsupported' | 'unreadable' | 'ignored'
  readonly message: string
}

export interface Listing {
  readonly sessions: SessionSnapshot[]
  readonly problems: StoreProblem[]
}

/** Raise it whenever the saved state, or what loading accepts, changes. Backends pass over other versions. */
export const CHECKPOINT_VERSION = 1

/** A shortcut past the start of a log. A backend offers one only if it knows those records to be unchanged. */
export interface Checkpoint {
  /** The log's revision when this was saved. */
  readonly revision: string
  /** What was saved, as JSON gives it back. */
  readonly state: unknown
  /** The saved copy of the surface, or `undefined` if it is gone or damaged. */
  readSurface(): Buffer | undefined
}

export interface CheckpointUpdate {
  /** How many events the state covers. The update is dropped unless that is the whole log. */
  readonly seq: number
  readonly state: unknown
  /** Bytes for the copy of the surface: all of it, or what was added since the last save if `extendsCopy`. */
  readonly surface: Iterable<Buffer>
  readonly extendsCopy: boolean
}

/** One log, as it stood when it was opened. `records` serves what the checkpoint and `replay` have covered. */
export interface StoredLog extends RecordSource, SessionSnapshot {
  readonly location: SessionLocation
  /** Whether it had a writer, so that an open turn is running and not crashed. */
  readonly hasOwner: boolean
  /** How many stored bytes `records` serves. It paces checkpoints. */
  readonly size: number
  readonly checkpoint: Checkpoint | undefined
  /** Stands for the first `markedSeq` events, which is all but those read out of a torn tail. */
  readonly mark: string
  readonly markedSeq: number

  /** The uncompressed text of the log's own file, for a backend that has one. It covers what `records` does. */
  text?(): Iterable<string>

  /** Whether the log has only grown since it had that mark, so that what was derived from it then still holds. */
  startsWith(mark: string): boolean

  /**
   * Hands over each record after the checkpoint, checked for its seq. Rejects with a corruption error that has the
   * place if the bytes are damaged or `visit` refuses a record.
   */
  replay(visit: (record: StorageRecord) => void, signal?: AbortSignal): Promise<TornTail | undefined>

  /**
   * For a follower: takes in what has been appended, and lets go of what was fetched. Resolves to false if the log
   * is no longer the one that was opened.
   */
  refresh(): Promise<boolean>

  /** Resolves to whether it was saved. A save may fail freely: a checkpoint is disposable. */
  saveCheckpoint(update: CheckpointUpdate): Promise<boolean>
}

/** A log that this process alone may write. A `SessionOwnershipLostError` is final; other failures change nothing. */
export interface OwnedLog extends StoredLog {
  /** Keeps the torn tail that `replay` found aside, and cuts it off. */
  cutTornTail(): Promise<TornTail>
  /** Resolves once the records are durable. */
  append(records: Iterable<StorageRecord>): Promise<void>
}

export interface FirstBatch {
  /** A log whose first `length` events begin the new one, in case the backend can copy them without decoding. */
  readonly inherited?: { readonly log: StoredLog; readonly length: number }
  /** The batch from seq `from` on. */
  records(from: number): Iterable<StorageRecord>
}

/** The sole right to write one id. */
export interface Claim {
  /** Absent if nothing is stored under the id yet. */
  readonly log: OwnedLog | undefined
  /** Stores the header and the first batch, both or neither. */
  create(header: SessionHeader, batch: FirstBatch): Promise<OwnedLog>
  release(): Promise<void>
  /** For a claim that can lapse: rejects with `SessionOwnershipLostError` if it has. */
  confirm?(): Promise<void>
  /** For a claim that would outlive its process: lets others take it now, though it still serves if nobody does. */
  lapse?(): Promise<void>
}

export interface ClaimRequest {
  /** Given if the session is to be created where it is absent. */
  readonly header?: SessionHeader
  /** The id is random, so there is no need to search for it. */
  readonly isFreshId?: boolean
}

export interface Replacement {
  readonly header: SessionHeader
  readonly records: Iterable<StorageRecord>
  readonly keepOriginal?: boolean
  /** Where the new log can be read before it takes the old one's place, this is asked whether it should. */
  accept(written: StoredLog): Promise<boolean>
}

/** The sole right to a stored session as a whole, even to one that cannot be read. */
export interface UpkeepClaim {
  /** When a program that takes no lock last wrote the log, if it was the last to. */
  foreignWriteTime?(): number | undefined
  /** Atomic: a crash leaves the old log or the new one. */
  replace(replacement: Replacement): Promise<{ isReplaced: boolean; keptAt?: string }>
  /** Moves the session to where this header belongs, for a backend where that matters. */
  relocate?(header: SessionHeader): Promise<void>
  /** With everything that was derived from it but the search index. */
  remove(): Promise<void>
  release(): Promise<void>
}

/** A line that lies in intact bytes, or a stretch of bytes that cannot be decoded. */
export type SalvagedPart =
  | { readonly line: number; readonly text: string }
  | { readonly offset: number; readonly damagedBytes: number }

export interface Salvage {
  readonly parts: Iterable<SalvagedPart>
  /** The working directory that the log's place suggests. */
  guessCwd(): string | undefined
}

export type NoteKind = 'projections' | 'inherited' | 'outline'

/** Small values derived from a session. Any may be missing or stale, and a write may fail freely. */
export interface Notes {
  read(kind: NoteKind, ids: readonly string[]): Promise<unknown[]>
  /** For a backend that can answer at once. */
  readNow?(kind: NoteKind, id: string): unknown
  write(kind: NoteKind, id: string, value: unknown): Promise<void>
}

/** Binary content. It is primary data. A hash and a holder are each 64 hexadecimal digits. */
export interface BlobShelf {
  /** Resolves once the bytes and the hold on them are durable. */
  put(holder: string, hash: string, bytes: Buffer): Promise<void>
  get(hash: string): Promise<Buffer | undefined>
  heldBy(holder: string): Promise<string[]>
  /** Ends its holds, and deletes the bytes that have no other holder. */
  release(holder: string): Promise<void>
}

export interface Backend {
  /** Where the data is, with no password. Equal for two backends on the same data. */
  readonly identity: string
  list(signal?: AbortSignal): Promise<Listing>
  readonly notes: Notes
  readonly blobs?: BlobShelf
  /** Whether the id is taken, even by a log that cannot be read. */
  has(id: string): Promise<boolean>
  /** As `list` would give it. Rejects as `read` does. */
  peek(id: string): Promise<SessionSnapshot>
  /** Which of these stored sessions have a writer now. */
  owned(ids: readonly string[]): Promise<Set<string>>
  openSearchIndex(): Promise<SearchIndex>
  /** Takes no ownership, and changes no log. Rejects with `SessionNotFoundError`. */
  read(id: string, options?: { ignoreCheckpoint?: boolean }): Promise<StoredLog>
  /** Rejects at once with `SessionLockedError`, or with `SessionNotFoundError` if no header was given. */
  claim(id: string, request: ClaimRequest): Promise<Claim>
  /** Rejects as `claim` does with no header. */
  claimForUpkeep(id: string): Promise<UpkeepClaim>
  /** What can still be read of a damaged log, for a backend whose logs other programs can damage. */
  salvage?(id: string): Promise<Salvage>
  /** Called after removals: leaves no trace of them in free space or journals. */
  scrub?(): Promise<void>
  /** Throws if the backend could never store this session. */
  checkHeader?(header: SessionHeader): void
  /** Where the session's own file is or would be, for a backend that has such files. */
  locate?(header: SessionHeader): SessionLocation
  /** The uncompressed text of that file. */
  readRaw?(id: string): Promise<{ header: SessionHeader; content: string }>
  close(): Promise<void>
}
