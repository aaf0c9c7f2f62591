import type { BatchInfo, FirstBatch, LogLock, Replacement } from '../../contract/lock.ts'
import type { StoredLog } from '../../contract/log.ts'
import type { Summarizer, SummaryFold } from '../../contract/summaries.ts'
import type { SessionLocation } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import { encodeRows, newIdentity } from './encode-rows.ts'
import { RowLog } from './row-log.ts'
import type { Commit, OpenedRows, SessionRow, Tables } from './tables.ts'

/** What a database does under its lock on one id. */
export interface RowLock<Body> extends Pick<LogLock, 'remove' | 'release' | 'lease'> {
  readonly location: SessionLocation
  open(): Promise<Omit<OpenedRows<Body>, 'location'> | undefined>
  readonly commit: Commit<Body>
}

/** A locked id in either database. It turns records into the rows of one commit. */
export class LockedRows<Body extends { readonly length: number }> implements LogLock {
  readonly lease: LogLock['lease']
  readonly #tables: Tables<Body>
  readonly #lock: RowLock<Body>
  readonly #summarizer: Summarizer
  #log: RowLog<Body> | undefined
  /** The fold that made the row's summary, which the next batch goes on with. */
  #folded: { row: SessionRow; fold: SummaryFold } | undefined

  constructor(tables: Tables<Body>, summarizer: Summarizer, lock: RowLock<Body>) {
    this.#summarizer = summarizer
    this.#tables = tables
    this.#lock = lock
    this.lease = lock.lease
  }

  async open(): Promise<StoredLog | undefined> {
    const opened = await this.#lock.open()
    return (this.#log = opened && new RowLog(this.#tables, { ...opened, location: this.#lock.location }))
  }

  async create(header: SessionHeader, { inherited, records, unfinishedTurn }: FirstBatch): Promise<StoredLog> {
    const tables = this.#tables
    const source =
      inherited?.log instanceof RowLog && inherited.log.tables === tables ? (inherited.log as RowLog<Body>) : undefined
    // A log is known by the tag of its last batch, so that batch is never a copy, even if the fork adds no event.
    const parent = source && { row: source.row, length: await tables.boundary(source.row, inherited!.length - 1) }
    const copied = parent?.length ?? 0
    await inherited?.log.remote?.fetch(copied, inherited.length)
    const fold = await this.#foldOf(header, source, copied)
    const added = await encodeRows(this.#tables, records(copied), { length: copied, size: parent?.row.size ?? 0 }, fold)
    const identity = newIdentity(header)
    const key = await this.#lock.commit({ ...added, unfinishedTurn, creates: { ...identity, parent } })

    const { length, size, tag, batches } = added
    const log = new RowLog(tables, {
      location: this.#lock.location,
      row: { key, ...identity, length, size, tag, summary: added.summary.state },
    })
    if (tables.isRemote) log.fetched = (source?.fetched.filter(({ endSeq }) => endSeq <= copied) ?? []).concat(batches)
    return (this.#log = log)
  }

  async append(records: Iterable<StorageRecord>, info?: BatchInfo): Promise<StoredLog> {
    const log = this.#log!
    const { row } = log
    const fold = this.#folded?.row === row ? this.#folded.fold : await this.#foldOf(log.header, log, row.length)
    // If the commit fails, the fold has seen records that the log has not.
    this.#folded = undefined
    const added = await encodeRows(this.#tables, records, row, fold)
    await this.#lock.commit({ ...added, ...info, before: row })
    log.row = { ...row, length: added.length, size: added.size, tag: added.tag, summary: added.summary.state }
    this.#folded = { row: log.row, fold }
    // A session reads its events without waiting, so what a remote database holds stays here too, encoded.
    if (this.#tables.isRemote) for (const batch of added.batches) log.fetched.push(batch)
    return log
  }

  async replace({ header, records, isWorthwhile }: Replacement): Promise<void> {
    const added = await encodeRows(this.#tables, records, { length: 0, size: 0 }, this.#summarizer.start(header))
    if (isWorthwhile?.(added.size) === false) return
    await this.#lock.commit({ ...added, creates: newIdentity(header), replaces: true })
  }

  remove(): Promise<void> {
    return this.#lock.remove()
  }

  release(): Promise<void> {
    return this.#lock.release()
  }

  /** The summary of a log's first `length` events: the stored one if it covers just those, or else a new fold. */
  async #foldOf(header: SessionHeader, log: RowLog<Body> | undefined, length: number): Promise<SummaryFold> {
    const resumed = log?.length === length ? this.#summarizer.resume(header, log.summary) : undefined
    if (resumed) return resumed
    const fold = this.#summarizer.start(header)
    await log?.remote?.fetch(0, length)
    for (const record of log?.records(0, length) ?? []) fold.add(record)
    return fold
  }
}
