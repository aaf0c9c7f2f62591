import type { ScanOptions } from '../contract/files.ts'
import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { exactRecords } from '../session/event-log.ts'
import type { DerivedCache } from '../contract/derived-cache.ts'
import type { SessionSnapshot, StoredLog } from '../contract/log.ts'
import { untilAborted } from '../store/abort.ts'
import type { History } from '../store/history.ts'
import type { StoreReader } from '../store/reader.ts'
import { type Activity, activityOf, type CacheEntry, entryFor, entryOf } from './cache-entry.ts'
import type { Fold } from './fold.ts'
import type { ProjectionRegistry } from './registry.ts'
import { type ProjectionUnit, servingRow } from './unit.ts'

export interface ColdFold {
  readonly header: SessionHeader
  readonly fold: Fold
  readonly activity: Activity
}

/** Folds stored sessions: from the cache if it is current, else from the cache and the log's tail, else from seq 0. */
export class ColdReader {
  readonly #registry: ProjectionRegistry
  readonly #reader: StoreReader
  readonly #cache: DerivedCache

  constructor(registry: ProjectionRegistry, reader: StoreReader, cache: DerivedCache) {
    this.#registry = registry
    this.#reader = reader
    this.#cache = cache
  }

  /** The folds that need no look at the log, for sessions as they were listed. */
  async current(
    listed: readonly SessionSnapshot[],
    units: readonly ProjectionUnit[],
  ): Promise<(ColdFold | undefined)[]> {
    const stored = await this.#read(
      'projections',
      listed.map(({ header }) => header.id),
    )
    return listed.map((snapshot, index) => this.#fromEntry(snapshot, entryOf(snapshot.header, stored[index]), units))
  }

  /** With `limitExpansion`, a small log that expands enormously is refused. */
  async fold(
    id: string,
    units: readonly ProjectionUnit[],
    signal?: AbortSignal,
    limitExpansion = false,
  ): Promise<ColdFold> {
    signal?.throwIfAborted()
    return untilAborted(this.#fold(id, units, signal, limitExpansion), signal)
  }

  async #fold(
    id: string,
    units: readonly ProjectionUnit[],
    signal: AbortSignal | undefined,
    limitExpansion: boolean,
  ): Promise<ColdFold> {
    const [stored] = await this.#read('projections', [id])
    const listed = stored ? await this.#reader.peek(id) : undefined
    const current = listed && this.#fromEntry(listed, entryOf(listed.header, stored), units)
    if (current) return current
    return this.#reader.withLog(id, (log) => this.#foldLog(log, stored, units, { signal, limitExpansion }))
  }

  async #foldLog(
    log: StoredLog,
    stored: unknown,
    units: readonly ProjectionUnit[],
    options: ScanOptions,
  ): Promise<ColdFold> {
    const { header } = log
    const entry = entryOf(header, stored)
    // Whether the rows hold is known only once the log is read, so they are used on trust until then.
    let fold = this.#registry.newFold(units, entry?.rows)
    const visit = (record: StorageRecord): void => fold.add(record)
    const { timeline, history } = await this.#reader.read(log, {
      from: fold.next,
      visit,
      ...options,
      saveSnapshot: entry !== undefined,
    })
    const { state } = timeline
    const isBelieved = entry !== undefined && (await history.startsWith(entry.fingerprint))
    if (entry && !isBelieved) {
      fold = this.#registry.newFold(units)
      await timeline.log.fetch(0, state.seq)
      for (const record of timeline.log.records(0, state.seq)) fold.add(record)
    }
    fold.next = state.seq
    const activity = activityOf(state)
    if (log.length === state.seq) {
      const rows = { ...(isBelieved && entry.rows), ...fold.rows({ skipOdd: true }) }
      await this.#write('projections', history, { activity, rows })
    }
    return { header, fold, activity }
  }

  /** The fold of the events that a fork inherited. */
  async inherited(listed: SessionSnapshot, units: readonly ProjectionUnit[], signal?: AbortSignal): Promise<Fold> {
    const { id, seedLength = 0 } = listed.header
    const entry = entryOf(listed.header, (await this.#read('inherited', [id]))[0])
    const isComplete = entry !== undefined && units.every((unit) => servingRow(unit, entry.rows))
    if (isComplete && entry.revision === listed.revision) return this.#registry.newFold(units, entry.rows)

    const { history, timeline } = await this.#reader.read(id, { signal, saveSnapshot: false })
    const fold = this.#registry.newFold(
      units,
      isComplete && (await history.startsWith(entry.fingerprint)) ? entry.rows : {},
    )
    await history.fetch(fold.next, Math.min(seedLength, timeline.state.seq))
    for (const record of exactRecords(history, fold.next, Math.min(seedLength, timeline.state.seq))) fold.add(record)
    await this.#write('inherited', history, {
      activity: activityOf(timeline.state),
      rows: fold.rows({ skipOdd: true }),
    })
    return fold
  }

  #fromEntry(
    { header, revision }: SessionSnapshot,
    entry: CacheEntry | undefined,
    units: readonly ProjectionUnit[],
  ): ColdFold | undefined {
    if (entry?.revision !== revision) return undefined
    const { rows, activity } = entry
    const fold = this.#registry.newFold(units, rows, activity.events)
    return fold.next === activity.events ? { header, fold, activity } : undefined
  }

  #read(kind: string, ids: readonly string[]): Promise<unknown[]> {
    return this.#cache.read(kind, ids).catch(() => [])
  }

  /** A store that cannot be written is folded anew each time. */
  #write(kind: string, { log, fingerprint }: History, rest: Pick<CacheEntry, 'activity' | 'rows'>): Promise<void> {
    const { header, revision } = log
    return this.#cache.write(kind, log, entryFor(header, { ...rest, fingerprint, revision })).catch(() => {})
  }
}
