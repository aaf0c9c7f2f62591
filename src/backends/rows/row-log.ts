import type { PrefixFingerprints } from '../../contract/fingerprints.ts'
import type { LogTail, TailRequest } from '../../contract/tail.ts'
import type { StoredLog } from '../../contract/log.ts'
import type { RemoteLog } from '../../contract/remote.ts'
import {
  type ResumeSnapshot,
  type ResumeSnapshots,
  SNAPSHOT_VERSION,
  type SnapshotUpdate,
} from '../../contract/snapshots.ts'
import {
  messageOf,
  quote,
  refuse,
  type SessionLocation,
  SessionTooLargeError,
  SessionValidationError,
} from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { checkRecord } from '../../events/lines.ts'
import { seqAfter, type StorageRecord } from '../../events/packed-rows.ts'
import { partitionPoint } from '../../session/partition-point.ts'
import { SessionPersistenceCorruptionError, SessionStateError } from '../../contract/errors.ts'
import {
  type Batch,
  isStorableId,
  notFound,
  type OpenedRows,
  prefixOf,
  revisionOf,
  type SessionRow,
  snapshotOf,
  type Tables,
} from './tables.ts'

const BATCHES_AT_ONCE = 64
const REMOTE_BATCHES_AT_ONCE = 8192

/** A log in a database, for reading. */
export class RowLog<Body extends { readonly length: number }>
  implements StoredLog, PrefixFingerprints, ResumeSnapshots
{
  readonly fingerprints: PrefixFingerprints = this
  readonly snapshots: ResumeSnapshots = this
  readonly header: SessionHeader
  readonly location: SessionLocation
  hasOwner: boolean
  readonly snapshot: ResumeSnapshot | undefined
  readonly tables: Tables<Body>
  readonly remote: RemoteLog | undefined
  row: SessionRow
  /** Of a remote log, in order and still encoded. */
  fetched: Batch<Body>[]
  readonly #openedAt: string
  #snapshotSeq: number | undefined

  constructor(tables: Tables<Body>, { location, row, snapshot, batches = [], hasOwner = false }: OpenedRows<Body>) {
    this.tables = tables
    this.location = location
    this.row = row
    this.header = snapshotOf(row).header
    this.hasOwner = hasOwner
    this.fetched = batches
    this.remote = tables.isRemote ? { fetch: (from, to) => this.#fetch(from, to) } : undefined
    this.#openedAt = this.revision
    const saved = snapshot && (JSON.parse(snapshot.state) as { version: number; state: unknown })
    if (saved?.version !== SNAPSHOT_VERSION) return
    const { seq, readSurface } = snapshot!
    this.#snapshotSeq = seq
    this.snapshot = { revision: revisionOf({ ...row, length: seq }), state: saved.state, readSurface }
  }

  get revision(): string {
    return revisionOf(this.row)
  }

  get fingerprint(): string {
    return this.revision
  }

  get length(): number {
    return this.row.length
  }

  get summary(): string | undefined {
    return this.row.summary ?? undefined
  }

  get size(): number {
    return this.row.size
  }

  startsWith(fingerprint: string): boolean | Promise<boolean> {
    if (fingerprint === this.revision || fingerprint === this.#openedAt) return true
    const prefix = prefixOf(fingerprint)
    if (prefix?.incarnation !== this.row.incarnation || prefix.length > this.row.length) return false
    const [known] = this.#fetchedFrom(prefix.length - 1, prefix.length, 1)
    if (known) return known.endSeq === prefix.length && known.tag === prefix.tag
    return this.tables.hasPrefix(this.row.key, prefix)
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
    if (!now) return false
    if (revisionOf(now) === this.revision) return true
    if (now.incarnation !== this.row.incarnation || !(await this.tables.hasPrefix(this.row.key, this.row))) return false
    this.row = { ...this.row, length: now.length, tag: now.tag }
    return true
  }

  async saveSnapshot({ seq, state, surface, extendsCopy }: SnapshotUpdate): Promise<boolean> {
    const extendsSeq = extendsCopy ? this.#snapshotSeq : undefined
    if (seq !== this.row.length || (extendsCopy && extendsSeq === undefined)) return false
    const saved = {
      seq,
      state: JSON.stringify({ version: SNAPSHOT_VERSION, state }),
      extendsSeq,
      surface: [...surface],
    }
    const isSaved = await this.tables.saveSnapshot(this.row, saved)
    if (isSaved) this.#snapshotSeq = seq
    return isSaved
  }

  *#decode(batches: readonly Batch<Body>[]): Generator<unknown> {
    try {
      yield* this.tables.decode(batches.map(({ body }) => body))
    } catch (error) {
      if (error instanceof SessionTooLargeError) throw error
      refuse(`a batch cannot be decoded (${messageOf(error)})`)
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
  { ignoreSnapshot = false } = {},
): Promise<RowLog<Body>> {
  const opened = (isStorableId(id) && (await tables.open(id))) || notFound(id)
  return new RowLog(tables, { ...opened, ...(ignoreSnapshot && { snapshot: undefined }), location })
}

/** `TailReader.readTail` for a database. */
export async function readRowsTail<Body extends { readonly length: number }>(
  tables: Tables<Body>,
  id: string,
  location: SessionLocation,
  { before = Number.MAX_SAFE_INTEGER, turns, ...hint }: TailRequest,
): Promise<LogTail> {
  const found = (isStorableId(id) && (await tables.tail(id, before, Math.min(turns, 2 ** 30)))) || notFound(id)
  const { row, batches = [], hasOwner = false } = found
  const from = batches[0]?.firstSeq ?? 0
  try {
    const bodies = batches.map(({ body }) => body)
    const records = [...tables.decode(bodies, hint)] as StorageRecord[]
    if (batches.some(({ firstSeq }, index) => index > 0 && firstSeq !== batches[index - 1]!.endSeq))
      refuse('its events are missing')
    return { header: snapshotOf(row).header, hasOwner, length: row.length, from, records }
  } catch (error) {
    throw error instanceof SessionTooLargeError
      ? error
      : new SessionPersistenceCorruptionError(location, { seq: from }, error)
  }
}
