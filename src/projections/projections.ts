import type { SessionHeader } from '../events/header.ts'
import type { Session } from '../session/session.ts'
import type { DerivedCache } from '../contract/derived-cache.ts'
import type { SessionStore } from '../store/session-store.ts'
import { entryOf } from './cache-entry.ts'
import { type CacheOptions, CacheWriter } from './cache-writer.ts'
import { ColdReader } from './cold-reader.ts'
import { ProjectionRegistry } from './registry.ts'
import { isShown, type ProjectionSnapshot, servingRow } from './unit.ts'

/** The registry with its durable cache: the object behind `log.projections`. */
export class Projections extends ProjectionRegistry {
  /** @internal */
  readonly cold: ColdReader
  readonly #writer: CacheWriter
  readonly #cache: DerivedCache

  constructor(sessions: SessionStore, options: CacheOptions) {
    const { cache } = sessions.core.backend
    super(sessions, cache, options.onWarning)
    this.#cache = cache
    this.#writer = new CacheWriter(sessions, this, cache, options)
    this.cold = new ColdReader(this, sessions.core.reader, cache)
  }

  /** What the cache holds, without a look at the log. It may be stale; `asOfSeq` says by how much. */
  cachedSnapshot(header: SessionHeader): ProjectionSnapshot | undefined {
    const rows = entryOf(header, this.#cache.readNow?.('projections', header.id))?.rows ?? {}
    const units = this.units.filter((unit) => isShown(unit) && servingRow(unit, rows))
    return units.length > 0 ? this.newFold(units, rows).snapshot() : undefined
  }

  /** The values over a session's stored events. It reads only what the cache does not cover. */
  async coldSnapshot(id: string, signal?: AbortSignal): Promise<ProjectionSnapshot> {
    return (await this.cold.fold(id, this.units, signal)).fold.snapshot()
  }

  /** Caches a session's states now. That happens by itself too. */
  write(session: Session): Promise<void> {
    return this.#writer.write(session)
  }
}
