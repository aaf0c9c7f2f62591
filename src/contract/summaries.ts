import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { SessionSnapshot } from './log.ts'
import type { Scope } from './scope.ts'

/** What a list shows of a session. The first three fields are copies of parts of `state`, to sort and filter by. */
export interface RowSummary {
  readonly lastActivity: number
  readonly inTurn: boolean
  readonly labels: Readonly<Record<string, string>>
  /** JSON that only the summarizer reads. */
  readonly state: string
}

export interface SummaryFold {
  /** Returns whether the record begins a turn, which is where a page of messages may begin. */
  add(record: StorageRecord): boolean
  result(): RowSummary
}

/** Folds records into a summary, so that a backend can store one with each batch without knowing what it means. */
export interface Summarizer {
  start(header: SessionHeader): SummaryFold
  /** Goes on from a stored state. Gives `undefined` if there is none, or if this release cannot read it. */
  resume(header: SessionHeader, state: string | undefined): SummaryFold | undefined
}

export interface SummarisedSession extends SessionSnapshot {
  readonly length: number
  readonly hasOwner: boolean
  readonly lastActivity: number
  /** `undefined` in a row that an earlier layout wrote, until it is filled. */
  readonly summary: string | undefined
}

export interface PageRequest {
  readonly scope?: Scope
  /** The last session of the page before. */
  readonly after?: { readonly lastActivity: number; readonly id: string }
  readonly limit: number
  readonly inTurn?: boolean
  /** May be ignored by a backend that cannot filter by it. */
  readonly hasOwner?: boolean
  /** Each label must have this value, or with `null`, be absent. */
  readonly labels: Readonly<Record<string, string | null>>
  /** The id of the parent, or `null` for sessions that have none. */
  readonly parent?: string | null
  readonly subagents: boolean
}

/**
 * A paged catalog: each session's summary, kept by the transaction that changes its log. Without it, a page is cut from a
 * summary of every session.
 */
export interface SummaryTable {
  /** Last active first, and then by id from the last. Sessions with no summary come first, whatever the filters. */
  page(request: PageRequest): Promise<SummarisedSession[]>
  /** One entry for each id, in order. */
  read(ids: readonly string[]): Promise<(SummarisedSession | undefined)[]>
  /** For a call that cannot wait. It may give an older state, or nothing. */
  readNow(id: string): SummarisedSession | undefined
  /** Gives a session that has no summary one, if its log is still at this revision. */
  fill(log: SessionSnapshot, summary: RowSummary): Promise<void>
}
