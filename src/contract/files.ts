// For a backend whose logs are files, which a crash can cut short and other programs can write.
import type { SessionLocation } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { TornTail } from '../session/session.ts'

export interface ScanOptions {
  readonly signal?: AbortSignal
  /** Refuse a small file that expands enormously, so that it cannot hold up a listing. */
  readonly limitExpansion?: boolean
}

/** A file's length is unknown until it has been read, so `length`, `size` and `records` cover only what was scanned. */
export interface ScannedFile {
  /**
   * Hands over each record after the snapshot, checked for its seq. If the bytes are damaged or `visit` refuses a
   * record, it rejects with a corruption error that gives the place.
   */
  scan(visit: (record: StorageRecord) => void, options?: ScanOptions): Promise<TornTail | undefined>
  /** The uncompressed text of what was scanned. */
  text(): Iterable<string>
  /** Why dsh would refuse this file although it opens here, if it would. Known once it was scanned from its start. */
  readonly incompatibility: string | undefined
}

export interface LockedFile {
  /** Keeps the torn tail that the scan found in a side file, and cuts it off. */
  cutTornTail(): Promise<TornTail>
  /** When a program that takes no lock last wrote the log, if it was the last to. */
  foreignWriteTime(): number | undefined
  /** Deletes some of the files that `copiesOf` gave, durably. */
  removeCopies(paths: readonly string[]): Promise<void>
  /** Moves the session's files to where this header belongs. */
  relocate(header: SessionHeader): Promise<void>
}

/** A line that lies in intact bytes, or a stretch of bytes that cannot be decoded. */
export type SalvagedPart =
  | { readonly line: number; readonly text: string }
  | { readonly offset: number; readonly damagedBytes: number }

export interface Salvage {
  readonly parts: Iterable<SalvagedPart>
  /** The working directory that the log's path suggests. */
  guessCwd(): string | undefined
}

export interface LogFiles {
  /** Where the session's file is, or would be. */
  locate(header: SessionHeader): SessionLocation
  /** What can still be read of a damaged log. */
  salvage(id: string): Promise<Salvage>
  /** The paths of the other files that hold some of a session's events, such as torn tails and the originals of repairs. */
  copiesOf(id: string): Promise<string[]>
  /** All the text that can be had from a log or from a copy, even from its damaged bytes. */
  readableLines(path: string): string[]
}
