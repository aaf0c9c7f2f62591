import { randomUUID } from 'node:crypto'
import type { FirstBatch, LogLock, Replacement } from '../../contract/lock.ts'
import type { StoredLog } from '../../contract/log.ts'
import type { SessionLocation } from '../../events/errors.ts'
import { type SessionHeader, toStoredHeader } from '../../events/header.ts'
import { linePieces } from '../../events/lines.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import { RowLog } from './row-log.ts'
import { type Addition, type Batch, type Commit, type OpenedRows, randomTag, type Tables } from './tables.ts'

/** A larger batch becomes several rows, so that reading one event never decodes much more than this. */
const ROW_CHARACTERS = 128 * 1024

/** What a database does under its lock on one id. */
export interface RowLock<Body> extends Pick<LogLock, 'remove' | 'release' | 'lease'> {
  readonly location: SessionLocation
  open(): Promise<Omit<OpenedRows, 'location'> | undefined>
  readonly commit: Commit<Body>
}

const newIdentity = (header: SessionHeader): { header: string; incarnation: string } => ({
  header: JSON.stringify(toStoredHeader(header)),
  incarnation: randomUUID(),
})

/** A locked id in either database. It turns records into the rows of one commit. */
export class LockedRows<Body extends { readonly length: number }> implements LogLock {
  readonly lease: LogLock['lease']
  readonly #tables: Tables<Body>
  readonly #lock: RowLock<Body>
  #log: RowLog<Body> | undefined

  constructor(tables: Tables<Body>, lock: RowLock<Body>) {
    this.#tables = tables
    this.#lock = lock
    this.lease = lock.lease
  }

  async open(): Promise<StoredLog | undefined> {
    const opened = await this.#lock.open()
    return (this.#log = opened && new RowLog(this.#tables, { ...opened, location: this.#lock.location }))
  }

  async create(header: SessionHeader, { inherited, records }: FirstBatch): Promise<StoredLog> {
    const tables = this.#tables
    const source =
      inherited?.log instanceof RowLog && inherited.log.tables === tables ? (inherited.log as RowLog<Body>) : undefined
    // A log is known by the tag of its last batch, so that batch is never a copy, even if the fork adds no event.
    const parent = source && { row: source.row, length: await tables.boundary(source.row, inherited!.length - 1) }
    const copied = parent?.length ?? 0
    await inherited?.log.remote?.fetch(copied, inherited.length)
    const added = await this.#encode(records(copied), { length: copied, size: parent?.row.size ?? 0 })
    const identity = newIdentity(header)
    const key = await this.#lock.commit({ ...added, creates: { ...identity, parent } })

    const { length, size, tag, batches } = added
    const log = new RowLog(tables, { location: this.#lock.location, row: { key, ...identity, length, size, tag } })
    if (tables.isRemote) log.fetched = (source?.fetched.filter(({ endSeq }) => endSeq <= copied) ?? []).concat(batches)
    return (this.#log = log)
  }

  async append(records: Iterable<StorageRecord>): Promise<StoredLog> {
    const log = this.#log!
    const { row } = log
    const added = await this.#encode(records, row)
    await this.#lock.commit({ ...added, before: row })
    log.row = { ...row, length: added.length, size: added.size, tag: added.tag }
    // A session reads its events without waiting, so what a remote database holds stays here too, encoded.
    if (this.#tables.isRemote) for (const batch of added.batches) log.fetched.push(batch)
    return log
  }

  async replace({ header, records, isWorthwhile }: Replacement): Promise<void> {
    const added = await this.#encode(records, { length: 0, size: 0 })
    if (isWorthwhile?.(added.size) === false) return
    await this.#lock.commit({ ...added, creates: newIdentity(header), replaces: true })
  }

  remove(): Promise<void> {
    return this.#lock.remove()
  }

  release(): Promise<void> {
    return this.#lock.release()
  }

  async #encode(records: Iterable<StorageRecord>, from: { length: number; size: number }): Promise<Addition<Body>> {
    const tag = randomTag()
    const batches: Batch<Body>[] = []
    let { length, size } = from
    for (const piece of linePieces(records, ROW_CHARACTERS)) {
      const body = await this.#tables.encode(piece)
      batches.push({ firstSeq: length, endSeq: piece.endSeq, body, tag })
      length = piece.endSeq
      size += body.length
    }
    return { batches, length, size, tag }
  }
}
