import type { CompleteBackend } from '../contract/backend.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { StoredLog } from '../contract/log.ts'
import type { Scope } from '../contract/scope.ts'
import { quote, refuse } from '../events/errors.ts'
import { isTenantId, type SessionHeader, TENANT_ID } from '../events/header.ts'
import type { Timeline } from '../session/timeline.ts'
import { Blobs } from './blobs.ts'
import type { Engine } from './engine.ts'
import { SessionPersistence } from './persistence.ts'
import { StoreReader } from './reader.ts'
import { backendIn } from './wall/backend.ts'
import { cacheIn } from './wall/cache.ts'
import { type HookList, hooksIn, type Live, liveIn, type Pool, poolIn } from './wall/owners.ts'
import { isIn } from './wall/scope.ts'

/**
 * A store as the operator or one tenant sees it. `SessionStore` is its public face, and the features work on it directly.
 * It holds no state, so a view costs next to nothing and needs no closing.
 */
export class StoreCore {
  readonly engine: Engine
  /** Absent in the operator's view. */
  readonly scope: Scope | undefined
  /** The operator's view, for finishing work on what was chosen through this one. */
  readonly root: StoreCore
  readonly backend: CompleteBackend
  readonly reader: StoreReader
  readonly blobs: Blobs
  readonly hooks: HookList
  readonly pool: Pool
  readonly live: Live
  readonly persistence: SessionPersistence

  constructor(engine: Engine, view?: { readonly root: StoreCore; readonly scope: Scope }) {
    const { backend, hooks, pool, live } = engine
    const scope = view?.scope
    this.engine = engine
    this.scope = scope
    this.root = view?.root ?? this
    this.backend = scope ? backendIn(backend, scope) : { ...backend, cache: cacheIn(backend.cache, undefined) }
    this.reader = new StoreReader(this.backend, (path) => this.#openFile(path))
    this.blobs = new Blobs(backend.blobs, scope?.tenant)
    this.hooks = scope ? hooksIn(hooks, scope) : hooks
    this.pool = scope ? poolIn(pool, scope) : pool
    this.live = scope ? liveIn(live, scope) : live
    this.persistence = new SessionPersistence(this)
  }

  /** The view of one tenant. A missing id is refused, or a failed login would get a view of something. */
  forTenant(tenant: string): StoreCore {
    if (!isTenantId(tenant)) refuse(`a tenant must be ${TENANT_ID}, not ${quote(tenant)}`)
    return this.within({ tenant })
  }

  within(scope: Scope): StoreCore {
    if (!isIn(this.scope, scope))
      refuse(`this is the view of tenant ${quote(this.scope?.tenant)}; it cannot reach another`)
    return this.scope ? this : new StoreCore(this.engine, { root: this, scope })
  }

  /**
   * Reads a session as it stands, without owning it: the live one, or else the stored one with a crashed turn closed in
   * memory. Resolves to `undefined` if there is no such session.
   */
  async observe<T>(id: string, read: (timeline: Timeline) => T | Promise<T>): Promise<T | undefined> {
    this.pool.checkOpen()
    await this.pool.drained(id)
    const live = this.live.get(id)
    if (live) return read(live.timeline)
    return this.reader
      .withLog(id, async (log) => {
        const { timeline, closers } = await this.reader.read(log)
        return read(timeline.addOwn(closers))
      })
      .catch((error: unknown) => (error instanceof SessionNotFoundError ? undefined : Promise.reject(error)))
  }

  /** The blobs that a session may have. Even the operator must not carry along another tenant's that it only quotes. */
  blobsOf({ tenant }: SessionHeader): Blobs {
    return tenant === undefined ? this.blobs : this.within({ tenant }).blobs
  }

  /** Closing a view does nothing, so that a request may dispose of its own. */
  async close(): Promise<void> {
    if (!this.scope) await this.engine.close()
  }

  #openFile(path: string): StoredLog {
    const log = this.engine.services.openFile(path)
    if (isIn(this.scope, log.header)) return log
    throw new SessionNotFoundError(path)
  }
}
