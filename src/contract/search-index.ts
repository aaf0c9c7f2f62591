// What a full-text engine provides. Words, matching and snippets are the business of query/.

import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { SessionSnapshot } from './log.ts'
import type { Scope } from './scope.ts'

export type EventSurface = 'current' | 'shadowed' | 'log-only'

/** The searchable text of one event. */
export interface SearchDocument {
  readonly seq: number
  readonly type: string
  readonly time: number
  readonly surface: EventSurface
  readonly text: string
  /** Its terms in order, parted by any ASCII but letters and digits. ASCII letters may still be in upper case. */
  readonly terms: string
  /** False for an event that is not in the log, such as one that would close a crashed turn. */
  readonly isStored: boolean
}

/** What the index knows of a session. */
export interface IndexedSession {
  /** The log's revision when it was indexed, or `''` if it must be looked at again even so. */
  readonly revision: string
  /** The indexer's own record of how far it has come. */
  readonly state: string
}

export interface IndexChange {
  readonly id: string
  readonly tenant: string | undefined
  /** The change is dropped unless the index still has this state: another process has been quicker. */
  readonly expected: string | undefined
  readonly next: IndexedSession
  /** Of the log that the documents were read from. */
  readonly fingerprint: string
  /** Documents from this seq on are removed before the new ones are added. */
  readonly from: number
  readonly documents: readonly SearchDocument[]
  /** If given, every `current` document that is not among these becomes `shadowed`. */
  readonly surface?: readonly number[]
}

/** Terms that must stand together, in order. */
export interface Phrase {
  readonly terms: readonly string[]
  /** The last term need only begin a word. */
  readonly isPrefix: boolean
}

/** A clause holds if any of its phrases is found. */
export type Clause = readonly Phrase[]

export interface SearchRange {
  readonly from: number
  readonly to: number
}

export interface IndexSearch {
  /** All must hold in one document. */
  readonly clauses: readonly Clause[]
  readonly scope?: Scope
  /** For an index that scans text: how well a text matches, or 0 if it does not. */
  readonly score: (text: string) => number
  readonly sessionIds?: readonly string[]
  readonly types?: readonly string[]
  readonly surfaces?: readonly EventSurface[]
  readonly seq?: SearchRange
  readonly time?: SearchRange
  /** Give only the best document of each session. */
  readonly onePerSession: boolean
  readonly limit: number
  /** Candidates to leave out, before their text is fetched. They count toward the limit. */
  readonly skip: (sessionId: string, seq: number) => boolean
}

export interface Candidate extends Pick<SearchDocument, 'seq' | 'type' | 'time' | 'surface'> {
  readonly sessionId: string
  /** The document's text, or from an index that keeps none, the event in the log. */
  readonly content: string | StorageRecord
  /** Given by an index that has a `backlog`. */
  readonly header?: SessionHeader
}

export interface SearchIndex {
  /** The sessions that have one of the ids or are in the scope. With neither, all. */
  sessions(which?: { readonly ids: readonly string[]; readonly scope?: Scope }): Promise<Map<string, IndexedSession>>
  /**
   * The sessions that have changed since they were indexed, for an index in the same database as the logs, which forgets
   * a removed session by itself. Without this method, each search compares the index with a listing. It may add a tenant's
   * sessions whose state does not begin with `currentState`, which an earlier release indexed.
   */
  backlog?(scope: Scope | undefined, currentState: string): Promise<SessionSnapshot[]>
  /** For an index with a `backlog`: true on a replica, or for a role that may only read. */
  isReadOnly?(): Promise<boolean>
  /**
   * Each change is atomic. One whose log no longer starts with its fingerprint must be dropped, or text that was deleted
   * meanwhile would come back. `isCurrent` tells, and must be asked while `erase` is locked out.
   */
  update(changes: readonly IndexChange[], isCurrent: (change: IndexChange) => Promise<boolean>): Promise<void>
  remove(ids: readonly string[]): Promise<void>
  /** As `remove`, and it leaves no trace of the text in any file that the engine controls. */
  erase(ids: readonly string[]): Promise<void>
  /** The best first. */
  search(search: IndexSearch): Promise<Candidate[]>
  /** Throws away an index that an error has shown to be damaged, and returns whether it did. */
  discardIfDamaged(error: unknown): boolean
  close(): Promise<void>
}
