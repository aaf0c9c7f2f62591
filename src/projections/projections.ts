import { refuse } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import type { Session } from '../session/session.ts'
import type { StoreCore } from '../store/store-core.ts'
import { checkIsOperator, isIn } from '../store/wall/scope.ts'
import type { CacheWriter } from './cache-writer.ts'
import { type ColdFold, ColdReader } from './cold-reader.ts'
import { cacheFor, entryOf } from './projection-cache.ts'
import type { ProjectionListener, ProjectionRegistry } from './registry.ts'
import { isSummaryUnit } from './summary.ts'
import {
  isShown,
  type ProjectionRows,
  type ProjectionSnapshot,
  type ProjectionUnit,
  type ProjectionValues,
  servingRow,
} from './unit.ts'

/** Values that are folded from events, and their durable cache: the object behind `log.projections`. */
export class Projections {
  /** @internal */
  readonly registry: ProjectionRegistry
  /** @internal */
  readonly cold: ColdReader
  readonly #core: StoreCore
  readonly #writer: CacheWriter

  /** @internal */
  constructor(core: StoreCore, registry: ProjectionRegistry, writer: CacheWriter) {
    this.#core = core
    this.#writer = writer
    this.registry = registry
    this.cold = new ColdReader(registry, core.reader, core.backend)
  }

  /** Returns the function that unregisters it. Of several units with one key, the first serves. */
  register<State>(unit: ProjectionUnit<State>): () => void {
    checkIsOperator(this.#core.scope, 'projections.register')
    return this.registry.register(unit)
  }

  /** Calls the listener for each unit whose state an append changes. */
  onChanged(listener: ProjectionListener): () => void {
    return this.registry.onChanged((session, ...change) => {
      if (isIn(this.#core.scope, session.header)) listener(session, ...change)
    })
  }

  snapshot(session: Session): ProjectionSnapshot {
    return this.registry.foldOf(session).snapshot()
  }

  checkpoint(session: Session): ProjectionRows {
    return this.registry.foldOf(session).rows()
  }

  stateOf(session: Session, key: string): unknown {
    return this.registry.foldOf(session).stateOf(key)
  }

  /** Builds a session's states without holding up the event loop, so that the synchronous calls are quick. */
  ready(session: Session): Promise<void> {
    return this.registry.ready(session)
  }

  /** The values of the rows that serve. */
  viewCheckpoint(rows: ProjectionRows): Partial<ProjectionValues> {
    return this.registry.newFold(this.#servedBy(rows), rows).snapshot().values
  }

  /** The first event that `restore` needs. It is one that the rows cover, which shows up a log that has shrunk. */
  restoreFloor(rows: ProjectionRows): number | undefined {
    const { units } = this.registry
    if (units.length === 0) return undefined
    return Math.max(0, Math.min(...units.map((unit) => servingRow(unit, rows)?.seq ?? 0)))
  }

  /** Brings rows up to date with the events from `baseSeq` on. */
  restore(
    rows: ProjectionRows,
    events: readonly SessionEvent[],
    baseSeq: number,
  ): { snapshot: ProjectionSnapshot; checkpoint: ProjectionRows } {
    const fold = this.registry.newFold(this.registry.units, rows, baseSeq + events.length)
    if (fold.next < baseSeq) refuse(`a projection has no row that reaches seq ${baseSeq}; restore it from seq 0`)
    for (const event of events) fold.addEvent(event)
    return { snapshot: fold.snapshot(), checkpoint: fold.rows() }
  }

  /** What the cache holds, without a look at the log. It may be stale; `asOfSeq` says by how much. */
  cachedSnapshot(header: SessionHeader): ProjectionSnapshot | undefined {
    const rows = entryOf(header, cacheFor(this.#core.backend, this.registry.units).readNow(header.id))?.rows ?? {}
    const units = this.#servedBy(rows).filter(isShown)
    return units.length > 0 ? this.registry.newFold(units, rows).snapshot() : undefined
  }

  /** The values over a session's stored events. It reads only what the cache does not cover. */
  async coldSnapshot(id: string, signal?: AbortSignal): Promise<ProjectionSnapshot> {
    return (await this.cold.fold(id, this.registry.units, signal)).fold.snapshot()
  }

  /** Caches a session's states now. That happens by itself too. */
  write(session: Session): Promise<void> {
    return this.#writer.write(session)
  }

  /** @internal The built-in units only, so that a unit which was added later does not make a listing read every log. */
  get summaryUnits(): ProjectionUnit[] {
    return this.registry.units.filter(isSummaryUnit)
  }

  /** @internal A fold that has the built-in units, of the live session or else of the stored one. */
  async summaryFold(id: string, signal?: AbortSignal): Promise<ColdFold> {
    const live = this.#core.live.get(id)
    if (live) return this.ready(live).then(() => ({ header: live.header, fold: this.registry.foldOf(live) }))
    await this.#core.pool.drained(id)
    return this.cold.fold(id, this.summaryUnits, signal, true)
  }

  #servedBy(rows: ProjectionRows): ProjectionUnit[] {
    return this.registry.units.filter((unit) => servingRow(unit, rows))
  }
}
