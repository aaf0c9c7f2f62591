// What SQLite and PostgreSQL share: a log is a row for the session and a row for each batch.
import { quote, refuse, type SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import type { LinePiece } from '../../events/lines.ts'
import type { SessionSnapshot } from '../../store/backend.ts'
import { SessionNotFoundError } from '../../store/errors.ts'

export interface SessionRow {
  readonly key: number
  /** As JSON. */
  readonly header: string
  /** Random, and new whenever the log is made or replaced. With the length, it stands for the log's content. */
  readonly incarnation: string
  readonly length: number
  readonly size: number
}

export interface Batch<Body> {
  readonly firstSeq: number
  readonly endSeq: number
  readonly body: Body
}

export interface SavedCheckpoint {
  readonly seq: number
  /** As JSON. */
  readonly state: string
  readSurface(): Buffer | undefined
}

export interface CheckpointRow {
  readonly seq: number
  readonly state: string
  /** The seq of the checkpoint whose surface this one adds to. The save is refused if that is not the stored one. */
  readonly extendsSeq: number | undefined
  readonly surface: Buffer[]
}

export interface Tables<Body extends { readonly length: number }> {
  /** Whether `batches` has to wait for another machine. */
  readonly isRemote: boolean
  /** The session's row and checkpoint, of one instant. */
  open(id: string): Promise<Omit<OpenedRows, 'location'> | undefined>
  encode(piece: LinePiece): Body | Promise<Body>
  /** The records of neighbouring batches, parsed but not checked. */
  decode(bodies: Body[]): unknown[]
  /** At most `limit` of the batches that hold seqs in `[from, to)`, in order. */
  batches(row: SessionRow, from: number, to: number, limit: number): Batch<Body>[] | Promise<Batch<Body>[]>
  /** The end of the last batch that lies wholly within the first `length` events. */
  boundary(row: SessionRow, length: number): number | Promise<number>
  /** The session's row as it is now. */
  current(row: SessionRow): Promise<Pick<SessionRow, 'incarnation' | 'length'> | undefined>
  saveCheckpoint(row: SessionRow, checkpoint: CheckpointRow): Promise<boolean>
}

/** What one transaction adds to a log. */
export interface Addition<Body> extends Pick<SessionRow, 'length' | 'size'> {
  /** The log's length before it. */
  readonly expected: number
  readonly batches: readonly Batch<Body>[]
  /** What is stored under the id goes, in the same transaction. */
  readonly replaces?: boolean
  /** For a new log: its header, and perhaps the first `length` events of another, to be copied within the database. */
  readonly creates?: {
    readonly header: string
    readonly incarnation: string
    readonly parent?: { row: SessionRow; length: number }
  }
}

/** Commits an addition under the writer's claim, and returns the session's key. */
export type Commit<Body> = (addition: Addition<Body>) => Promise<number>

export const revisionOf = ({ incarnation, length }: Pick<SessionRow, 'incarnation' | 'length'>): string =>
  `${incarnation}:${length}`

/** Headers are checked before they are stored. */
export const snapshotOf = (row: Pick<SessionRow, 'header' | 'incarnation' | 'length'>): SessionSnapshot => ({
  header: Object.freeze(JSON.parse(row.header) as SessionHeader),
  revision: revisionOf(row),
})

const LONGEST_ID_BYTES = 1024

/** A database's text cannot hold a NUL or half of a surrogate pair, and its indexes limit the length. */
// oxlint-disable-next-line no-control-regex
export const isStorableId = (id: string): boolean =>
  !/[\0\p{Surrogate}]/u.test(id) && Buffer.byteLength(id) <= LONGEST_ID_BYTES

export function checkHeader({ id }: SessionHeader): void {
  if (!isStorableId(id))
    refuse(`the id ${quote(id)} cannot be stored in a database: at most 1,024 bytes, with no NUL or lone surrogate`)
}

export function notFound(id: string): never {
  throw new SessionNotFoundError(id)
}

export interface OpenedRows {
  readonly location: SessionLocation
  readonly row: SessionRow
  readonly checkpoint?: SavedCheckpoint
  readonly hasOwner?: boolean
}
