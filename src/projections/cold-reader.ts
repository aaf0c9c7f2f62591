import type { ScanOptions } from '../contract/files.ts'
import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { exactRecords } from '../session/event-log.ts'
import type { CompleteBackend } from '../contract/backend.ts'
import type { SessionSnapshot, StoredLog } from '../contract/log.ts'
import { untilAborted } from '../store/abort.ts'
import type { History } from '../store/history.ts'
import type { StoreReader } from '../store/reader.ts'
import { type CacheEntry, cacheFor, derivedFolds, entryOf, type ProjectionCache } from './projection-cache.ts'
import type { Fold } from './fold.ts'
import type { ProjectionRegistry } from './registry.ts'
import { type ProjectionRows, type ProjectionUnit, servingRow } from './unit.ts'

export interface ColdFold {
  readonly header: SessionHeader
  readonly fold: Fold
}

/** A store that cannot be written is folded anew each time. */
const save = (cache: ProjectionCache, { log, fingerprint }: History, rows: ProjectionRows): Promise<void> =>
  cache.write(log, { fingerprint, revision: log.revision, events: log.length, rows }).catch(() => {})

/** Folds stored sessions: from the cache if it is current, else from the cache and the log's tail, else from seq 0. */
export class ColdReader {
  readonly #registry: ProjectionRegistry
  readonly #reader: StoreReader
  readonly #backend: CompleteBackend

  constructor(registry: ProjectionRegistry, reader: StoreReader, backend: CompleteBackend) {
    this.#registry = registry
    this.#reader = reader
    this.#backend = backend
  }

  /** The folds that need no look at the log, for sessions as they were listed. */
  async current(
    listed: readonly SessionSnapshot[],
    units: readonly ProjectionUnit[],
  ): Promise<(ColdFold | undefined)[]> {
    const stored = await cacheFor(this.#backend, units).read(listed.map(({ header }) => header.id))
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
    const [stored] = await cacheFor(this.#backend, units).read([id])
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
    if (log.length === state.seq) {
      const rows = { ...(isBelieved && entry.rows), ...fold.rows({ skipOdd: true }) }
      await save(cacheFor(this.#backend, units), history, rows)
    }
    return { header, fold }
  }

  /** The fold of the events that a fork inherited. */
  async inherited(listed: SessionSnapshot, units: readonly ProjectionUnit[], signal?: AbortSignal): Promise<Fold> {
    const { id, seedLength = 0 } = listed.header
    const cache = derivedFolds(this.#backend, 'inherited')
    const entry = entryOf(listed.header, (await cache.read([id]))[0])
    const isComplete = entry !== undefined && units.every((unit) => servingRow(unit, entry.rows))
    if (isComplete && entry.revision === listed.revision) return this.#registry.newFold(units, entry.rows)

    const { history, timeline } = await this.#reader.read(id, { signal, saveSnapshot: false })
    const fold = this.#registry.newFold(
      units,
      isComplete && (await history.startsWith(entry.fingerprint)) ? entry.rows : {},
    )
    await history.fetch(fold.next, Math.min(seedLength, timeline.state.seq))
    for (const record of exactRecords(history, fold.next, Math.min(seedLength, timeline.state.seq))) fold.add(record)
    await save(cache, history, fold.rows({ skipOdd: true }))
    return fold
  }

  #fromEntry(
    { header, revision }: SessionSnapshot,
    entry: CacheEntry | undefined,
    units: readonly ProjectionUnit[],
  ): ColdFold | undefined {
    if (entry?.revision !== revision) return undefined
    const fold = this.#registry.newFold(units, entry.rows, entry.events)
    return fold.next === entry.events ? { header, fold } : undefined
  }
}
