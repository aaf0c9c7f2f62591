// What SQLite and PostgreSQL share: a log is a row for the session and a row for each batch.
import { randomInt } from 'node:crypto'
import { quote, refuse, type SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import type { LinePiece } from '../../events/lines.ts'
import type { BatchInfo } from '../../contract/lock.ts'
import type { SessionSnapshot } from '../../contract/log.ts'
import type { Scope } from '../../contract/scope.ts'
import type { RowSummary, SummarisedSession } from '../../contract/summaries.ts'
import { isPlainText } from '../../events/json.ts'
import type { RecordHint } from '../../session/event-log.ts'
import { SessionNotFoundError } from '../../contract/errors.ts'

export interface SessionRow {
  readonly key: number
  /** As JSON. */
  readonly header: string
  /** Random, and new whenever the log is made or replaced. */
  readonly incarnation: string
  readonly length: number
  /**
   * Random, and new with each commit. A restored log may grow to the same length with other events, but not with the
   * same tag. It is 0 in rows that were written in layout 1.
   */
  readonly tag: number
  readonly size: number
  /** Null in a row that was written in layout 1, until it is filled. */
  readonly summary: string | null
}

/** Identifies a log's first `length` events. */
export type Prefix = Pick<SessionRow, 'incarnation' | 'length' | 'tag'>

export interface Batch<Body> {
  /** Of the commit that stored it. */
  readonly tag: number
  readonly firstSeq: number
  readonly endSeq: number
  readonly body: Body
}

export interface SavedSnapshot {
  readonly seq: number
  /** As JSON. */
  readonly state: string
  readSurface(): Buffer | undefined
}

export interface SnapshotRow {
  readonly seq: number
  readonly state: string
  /** The seq of the snapshot whose surface this one adds to. The save is refused if that is not the stored one. */
  readonly extendsSeq: number | undefined
  readonly surface: Buffer[]
}

export interface Tables<Body extends { readonly length: number }> {
  /** Whether `batches` has to wait for another machine. */
  readonly isRemote: boolean
  /** The session's row and snapshot, of one instant. */
  open(id: string): Promise<Omit<OpenedRows<Body>, 'location'> | undefined>
  encode(piece: LinePiece): Body | Promise<Body>
  /** The records of neighbouring batches, parsed but not checked. */
  decode(bodies: Body[], hint?: RecordHint): Iterable<unknown>
  /** The session's row, and the batches that hold its last turns before a seq. */
  tail(id: string, before: number, turns: number): Promise<Omit<OpenedRows<Body>, 'location'> | undefined>
  /** At most `limit` of the batches that hold seqs in `[from, to)`, in order. None if the log has changed. */
  batches(row: SessionRow, from: number, to: number, limit: number): Batch<Body>[] | Promise<Batch<Body>[]>
  /** The end of the last batch that lies wholly within the first `length` events. */
  boundary(row: SessionRow, length: number): number | Promise<number>
  /** The session's row as it is now. */
  current(row: SessionRow): Promise<Prefix | undefined>
  /** Whether the log under this key begins with the prefix. */
  hasPrefix(key: number, prefix: Prefix): boolean | Promise<boolean>
  saveSnapshot(row: SessionRow, snapshot: SnapshotRow): Promise<boolean>
}

/** What one transaction adds to a log. */
export interface Addition<Body> extends Pick<SessionRow, 'length' | 'size' | 'tag'>, BatchInfo {
  /** The log before it, unless it creates one. */
  readonly before?: SessionRow
  /** Each with the number of turns that begin in it. */
  readonly batches: readonly (Batch<Body> & { readonly turns: number })[]
  readonly summary: RowSummary
  /** What is stored under the id goes, in the same transaction. */
  readonly replaces?: boolean
  /** For a new log: its header, and perhaps the first `length` events of another, to be copied within the database. */
  readonly creates?: {
    readonly header: string
    readonly incarnation: string
    /** Empty for a session that has none. */
    readonly tenant: string
    readonly parent?: { row: SessionRow; length: number }
  }
}

/** Commits an addition under the writer's lock, and returns the session's key. */
export type Commit<Body> = (addition: Addition<Body>) => Promise<number>

export const revisionOf = ({ incarnation, length, tag }: Prefix): string => `${incarnation}:${length}:${tag}`

export function prefixOf(revision: string): Prefix | undefined {
  const [, incarnation, length, tag] = /^([^:]+):(\d{1,15}):(\d{1,15})$/.exec(revision) ?? []
  return incarnation ? { incarnation, length: Number(length), tag: Number(tag) } : undefined
}

/** A random number that a double and a database's integer both hold exactly. */
export const randomTag = (): number => randomInt(1, 2 ** 48)

/** Headers are checked before they are stored. */
export const snapshotOf = (row: Prefix & Pick<SessionRow, 'header'>): SessionSnapshot => ({
  header: Object.freeze(headerOf(row)),
  revision: revisionOf(row),
})

const LONGEST_ID_BYTES = 1024

/** A database's text cannot hold a NUL or half of a surrogate pair, and its indexes limit the length. */
export const isStorableId = (id: string): boolean => isPlainText(id) && Buffer.byteLength(id) <= LONGEST_ID_BYTES

export function checkHeader({ id }: SessionHeader): void {
  if (!isStorableId(id))
    refuse(`the id ${quote(id)} cannot be stored in a database: at most 1,024 bytes, with no NUL or lone surrogate`)
}

export function notFound(id: string): never {
  throw new SessionNotFoundError(id)
}

export interface OpenedRows<Body> {
  /** Batches that came with the row, in order, which saves asking for them. */
  readonly batches?: Batch<Body>[]
  readonly location: SessionLocation
  readonly row: SessionRow
  readonly snapshot?: SavedSnapshot
  readonly hasOwner?: boolean
}

export const headerOf = ({ header }: Pick<SessionRow, 'header'>): SessionHeader => JSON.parse(header) as SessionHeader

/** The value of the `tenant` column in a scope, or null for the whole store. */
export const tenantIn = (scope: Scope | undefined): string | null => (scope ? (scope.tenant ?? '') : null)

/** The `labels` column is null when there are none, which most rows then need not store. */
export const labelsOf = ({ labels }: RowSummary): string | null =>
  Object.keys(labels).length > 0 ? JSON.stringify(labels) : null

/** The `last_activity` of a row that has no summary yet, which puts it first in every page. */
export const UNSUMMARISED = Number.MAX_SAFE_INTEGER

export type SummaryRow = Omit<SessionRow, 'key' | 'size'> & { readonly lastActivity: number }

export function summarisedOf(row: SummaryRow, hasOwner: boolean): SummarisedSession {
  const { header, revision } = snapshotOf(row)
  return {
    header,
    revision,
    length: row.length,
    hasOwner,
    lastActivity: row.lastActivity,
    summary: row.summary ?? undefined,
  }
}
