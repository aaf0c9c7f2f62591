import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { messageOf, quote, refuse, type SessionLocation, SessionValidationError } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { checkRecord } from '../../events/lines.ts'
import { seqAfter, type StorageRecord } from '../../events/packed-rows.ts'
import { partitionPoint } from '../../session/partition-point.ts'
import { type Checkpoint, CHECKPOINT_VERSION, type CheckpointUpdate, type StoredLog } from '../../store/backend.ts'
import { SessionPersistenceCorruptionError, SessionStateError } from '../../store/errors.ts'
import {
  type Batch,
  isStorableId,
  notFound,
  type OpenedRows,
  revisionOf,
  type SessionRow,
  snapshotOf,
  type Tables,
} from './tables.ts'

const BATCHES_AT_ONCE = 64
const REMOTE_BATCHES_AT_ONCE = 8192
const REPLAYED_EVENTS_AT_ONCE = 20_000

/** A log in a database, for reading. */
export class RowLog<Body extends { readonly length: number }> implements StoredLog {
  readonly header: SessionHeader
  readonly location: SessionLocation
  hasOwner: boolean
  readonly checkpoint: Checkpoint | undefined
  readonly tables: Tables<Body>
  readonly fetch: StoredLog['fetch']
  row: SessionRow
  /** Of a remote log, in order and still encoded. */
  fetched: Batch<Body>[] = []
  #checkpointSeq: number | undefined

  constructor(tables: Tables<Body>, { location, row, checkpoint, hasOwner = false }: OpenedRows) {
    this.tables = tables
    this.location = location
    this.row = row
    this.header = snapshotOf(row).header
    this.hasOwner = hasOwner
    this.fetch = tables.isRemote ? (from, to) => this.#fetch(from, to) : undefined
    const saved = checkpoint && (JSON.parse(checkpoint.state) as { version: number; state: unknown })
    if (saved?.version !== CHECKPOINT_VERSION) return
    const { seq, readSurface } = checkpoint!
    this.#checkpointSeq = seq
    this.checkpoint = { revision: revisionOf({ ...row, length: seq }), state: saved.state, readSurface }
  }

  get revision(): string {
    return revisionOf(this.row)
  }

  get mark(): string {
    return this.revision
  }

  get markedSeq(): number {
    return this.row.length
  }

  get size(): number {
    return this.row.size
  }

  startsWith(mark: string): boolean {
    const [incarnation, length] = mark.split(':')
    return incarnation === this.row.incarnation && Number(length) <= this.row.length
  }

  async replay(visit: (record: StorageRecord) => void, signal?: AbortSignal): Promise<undefined> {
    const { length } = this.row
    for (let seq = this.#checkpointSeq ?? 0; seq < length;) {
      const to = Math.min(length, seq + REPLAYED_EVENTS_AT_ONCE)
      await this.fetch?.(seq, to)
      try {
        for (const record of this.records(seq, to)) {
          visit(record)
          seq = seqAfter(record)
        }
      } catch (error) {
        throw this.#damageAt(seq, error)
      }
      if (seq < length) await yieldToEventLoop()
      signal?.throwIfAborted()
    }
  }

  *records(from: number, to: number): Generator<StorageRecord> {
    for (let wanted = from; wanted < to;) {
      const batches = this.#batchesFrom(wanted, to)
      let seq = batches[0]?.firstSeq ?? wanted
      try {
        if (batches.length === 0 || seq > wanted) refuse('its events are missing, or it was deleted or replaced')
        for (const parsed of this.#decode(batches)) {
          const record = checkRecord(parsed, seq)
          if (seq >= to) return
          seq = seqAfter(record)
          if (seq > wanted) yield record
        }
        if (seq !== batches.at(-1)!.endSeq) refuse('a batch does not end where its row says')
      } catch (error) {
        throw this.#damageAt(seq, error)
      }
      wanted = seq
    }
  }

  async refresh(): Promise<boolean> {
    const now = await this.tables.current(this.row)
    this.fetched = []
    if (now?.incarnation !== this.row.incarnation) return false
    this.row = { ...this.row, length: now.length }
    return true
  }

  async saveCheckpoint({ seq, state, surface, extendsCopy }: CheckpointUpdate): Promise<boolean> {
    const extendsSeq = extendsCopy ? this.#checkpointSeq : undefined
    if (seq !== this.row.length || (extendsCopy && extendsSeq === undefined)) return false
    const saved = {
      seq,
      state: JSON.stringify({ version: CHECKPOINT_VERSION, state }),
      extendsSeq,
      surface: [...surface],
    }
    const isSaved = await this.tables.saveCheckpoint(this.row, saved)
    if (isSaved) this.#checkpointSeq = seq
    return isSaved
  }

  #decode(batches: readonly Batch<Body>[]): unknown[] {
    try {
      return this.tables.decode(batches.map(({ body }) => body))
    } catch (error) {
      return refuse(`a batch cannot be decoded (${messageOf(error)})`)
    }
  }

  #batchesFrom(from: number, to: number): Batch<Body>[] {
    if (!this.tables.isRemote) return this.tables.batches(this.row, from, to, BATCHES_AT_ONCE) as Batch<Body>[]
    const batches = this.#fetchedFrom(from, to, BATCHES_AT_ONCE)
    if (batches.length > 0) return batches
    throw new SessionStateError(
      `event ${from} of session ${quote(this.header.id)} is not in memory; await session.loadHistory(), or resume it without history: false`,
    )
  }

  /** As far as they follow on from one another. */
  #fetchedFrom(from: number, to: number, limit: number): Batch<Body>[] {
    const { fetched } = this
    const first = partitionPoint(fetched.length, (index) => fetched[index]!.endSeq <= from)
    if (!((fetched[first]?.firstSeq ?? Infinity) <= from)) return []
    let end = first + 1
    while (end - first < limit && fetched[end - 1]!.endSeq < to && fetched[end]?.firstSeq === fetched[end - 1]!.endSeq)
      end++
    return fetched.slice(first, end)
  }

  async #fetch(from: number, wantedTo: number): Promise<void> {
    const to = Math.min(wantedTo, this.row.length)
    for (let seq = from; seq < to;) {
      const known = this.#fetchedFrom(seq, to, Infinity).at(-1)
      const added = known ? [] : await this.tables.batches(this.row, seq, to, REMOTE_BATCHES_AT_ONCE)
      if (!known && !((added[0]?.firstSeq ?? Infinity) <= seq)) {
        throw new SessionPersistenceCorruptionError(
          this.location,
          { seq },
          new Error('its events are missing, or it was deleted or replaced'),
        )
      }
      seq = (known ?? added.at(-1)!).endSeq
      if (known) continue
      const { firstSeq } = added[0]!
      this.fetched = this.fetched
        .filter((batch) => batch.firstSeq < firstSeq)
        .concat(
          added,
          this.fetched.filter((batch) => batch.endSeq > seq),
        )
    }
  }

  #damageAt(seq: number, error: unknown): unknown {
    return error instanceof SessionValidationError
      ? new SessionPersistenceCorruptionError(this.location, { seq }, error)
      : error
  }
}

/** `Backend.read` for a database. */
export async function readRows<Body extends { readonly length: number }>(
  tables: Tables<Body>,
  id: string,
  location: SessionLocation,
  { ignoreCheckpoint = false } = {},
): Promise<RowLog<Body>> {
  const opened = (isStorableId(id) && (await tables.open(id))) || notFound(id)
  return new RowLog(tables, { ...opened, ...(ignoreCheckpoint && { checkpoint: undefined }), location })
}
