import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { exactRecords } from '../session/event-log.ts'
import type { NoteKind, Notes, SessionSnapshot, StoredLog } from '../store/backend.ts'
import type { StoreReader } from '../store/reader.ts'
import { type Activity, activityOf, type CacheNote, noteFor, noteOf } from './cache-note.ts'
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
  readonly #notes: Notes

  constructor(registry: ProjectionRegistry, reader: StoreReader, notes: Notes) {
    this.#registry = registry
    this.#reader = reader
    this.#notes = notes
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
    return listed.map((snapshot, index) => this.#fromNote(snapshot, noteOf(snapshot.header, stored[index]), units))
  }

  async fold(id: string, units: readonly ProjectionUnit[], signal?: AbortSignal): Promise<ColdFold> {
    signal?.throwIfAborted()
    const [stored] = await this.#read('projections', [id])
    const listed = stored ? await this.#reader.peek(id) : undefined
    const current = listed && this.#fromNote(listed, noteOf(listed.header, stored), units)
    if (current) return current

    const log = await this.#reader.open(id)
    const { header } = log
    const note = noteOf(header, stored)
    // Whether the rows hold is known only once the log is read, so they are used on trust until then.
    let fold = this.#registry.newFold(units, note?.rows)
    const visit = (record: StorageRecord): void => fold.add(record)
    const { timeline } = await this.#reader.read(log, {
      from: fold.next,
      visit,
      signal,
      checkpoint: note !== undefined,
    })
    const { state } = timeline
    const isBelieved = note !== undefined && log.startsWith(note.mark)
    if (note && !isBelieved) {
      fold = this.#registry.newFold(units)
      await timeline.log.fetch(0, state.seq)
      for (const record of timeline.log.records(0, state.seq)) fold.add(record)
    }
    fold.next = state.seq
    const activity = activityOf(state)
    if (log.markedSeq === state.seq) {
      const rows = { ...(isBelieved && note.rows), ...fold.rows({ skipOdd: true }) }
      await this.#write('projections', log, { activity, rows })
    }
    return { header, fold, activity }
  }

  /** The fold of the events that a fork inherited. */
  async inherited(listed: SessionSnapshot, units: readonly ProjectionUnit[], signal?: AbortSignal): Promise<Fold> {
    const { id, seedLength = 0 } = listed.header
    const note = noteOf(listed.header, (await this.#read('inherited', [id]))[0])
    const isComplete = note !== undefined && units.every((unit) => servingRow(unit, note.rows))
    if (isComplete && note.revision === listed.revision) return this.#registry.newFold(units, note.rows)

    const { history, timeline } = await this.#reader.read(id, { signal, checkpoint: false })
    const fold = this.#registry.newFold(units, isComplete && history.log.startsWith(note.mark) ? note.rows : {})
    await history.fetch(fold.next, Math.min(seedLength, timeline.state.seq))
    for (const record of exactRecords(history, fold.next, Math.min(seedLength, timeline.state.seq))) fold.add(record)
    await this.#write('inherited', history.log, {
      activity: activityOf(timeline.state),
      rows: fold.rows({ skipOdd: true }),
    })
    return fold
  }

  #fromNote(
    { header, revision }: SessionSnapshot,
    note: CacheNote | undefined,
    units: readonly ProjectionUnit[],
  ): ColdFold | undefined {
    if (note?.revision !== revision) return undefined
    const { rows, activity } = note
    const fold = this.#registry.newFold(units, rows, activity.events)
    return fold.next === activity.events ? { header, fold, activity } : undefined
  }

  #read(kind: NoteKind, ids: readonly string[]): Promise<unknown[]> {
    return this.#notes.read(kind, ids).catch(() => [])
  }

  /** A store that cannot be written is folded anew each time. */
  #write(kind: NoteKind, log: StoredLog, rest: Pick<CacheNote, 'activity' | 'rows'>): Promise<void> {
    const { header, mark, revision } = log
    return this.#notes.write(kind, header.id, noteFor(header, { ...rest, mark, revision })).catch(() => {})
  }
}
