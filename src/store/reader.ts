import type { CompleteBackend } from '../contract/backend.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { SessionSnapshot, StoredLog } from '../contract/log.ts'
import { quote, refuse, SessionTooLargeError, TurnlogError } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { checkId, type SessionHeader } from '../events/header.ts'
import { deepFreeze, isUint } from '../events/json.ts'
import { expandRow, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import type { TornTail } from '../session/session.ts'
import { untilAborted } from './abort.ts'
import { type LoadedLog, loadLog, type LoadOptions } from './loaded-log.ts'

/** A session's id in the store, or a log file anywhere. */
export type SessionRef = string | { readonly file: string }

export interface StoredEvents {
  readonly meta: SessionHeader
  readonly events: readonly SessionEvent[]
  /** Present if the log ends in bytes that a crash left incomplete. */
  readonly tornTail?: TornTail
}

export interface ReadOptions extends LoadOptions {
  /** A sweep over a whole store turns this off, so as not to leave a snapshot for every session. */
  readonly saveSnapshot?: boolean
}

const MOST_ATTEMPTS = 5

export interface ReadLog extends LoadedLog {
  readonly header: SessionHeader
  readonly hasOwner: boolean
  /** What resuming would append. A turn that someone is still running needs none. */
  readonly closers: readonly SessionEvent[]
}

/** Reads stored sessions without owning them. It never changes a log. */
export class StoreReader {
  readonly #backend: CompleteBackend
  readonly #openFile: (path: string) => StoredLog

  constructor(backend: CompleteBackend, openFile: (path: string) => StoredLog) {
    this.#backend = backend
    this.#openFile = openFile
  }

  /** A session's header and revision, without opening its log. */
  async peek(id: string): Promise<SessionSnapshot> {
    checkId(id)
    return this.#backend.catalog.peek(id)
  }

  /** Whether the session has a writer now. */
  async hasOwner(id: string): Promise<boolean> {
    return (await this.#backend.catalog.owned([id])).has(id)
  }

  /** The log as it is stored, not yet checked. */
  async open(ref: SessionRef, options?: { ignoreSnapshot?: boolean }): Promise<StoredLog> {
    if (typeof ref === 'string') return this.#backend.read(ref, options)
    if (typeof ref?.file !== 'string') checkId(ref)
    return this.#openFile(ref.file)
  }

  /** As `StoredLog.refresh`, for any backend. */
  async refresh(log: StoredLog): Promise<boolean> {
    return log.refresh ? log.refresh() : (await this.peek(log.header.id)).revision === log.revision
  }

  /** Whether a session still begins with the events that it had at this fingerprint. One that cannot be read does not. */
  async stillStartsWith(id: string, fingerprint: string): Promise<boolean> {
    try {
      return await (await this.read(id, { saveSnapshot: false })).history.startsWith(fingerprint)
    } catch {
      return false
    }
  }

  /**
   * Runs work on a log that maintenance may replace or remove meanwhile. If the work fails and the log has changed, it
   * runs again on the new one, so it must not keep anything from a failed attempt.
   */
  async withLog<T>(
    ref: SessionRef,
    work: (log: StoredLog) => Promise<T>,
    options?: { ignoreSnapshot?: boolean },
  ): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const log = await this.open(ref, options)
      try {
        return await work(log)
      } catch (error) {
        if (typeof ref !== 'string' || attempt === MOST_ATTEMPTS || !(await this.#hasChanged(log, error))) throw error
      }
    }
  }

  /** Loads a log even if it has an unknown event type, which is enough for viewing it. */
  async read(ref: SessionRef | StoredLog, options: ReadOptions = {}): Promise<ReadLog> {
    options.signal?.throwIfAborted()
    if (typeof ref === 'object' && ref !== null && 'records' in ref)
      return untilAborted(this.#load(ref, options), options.signal)
    // A visitor has already been given part of a failed attempt, so the caller must be the one to try again.
    const load = (log: StoredLog): Promise<ReadLog> => this.#load(log, options)
    return untilAborted(options.visit ? this.open(ref).then(load) : this.withLog(ref, load), options.signal)
  }

  /** Whether a failure to read may be due to the log having been replaced. Rejects if it was removed. */
  async #hasChanged(log: StoredLog, error: unknown): Promise<boolean> {
    if (!(error instanceof TurnlogError) || error instanceof SessionTooLargeError) return false
    const now = await this.open(log.header.id).catch((failure: unknown) =>
      failure instanceof SessionNotFoundError ? Promise.reject(failure) : log,
    )
    return now.revision !== log.revision || now.location.path !== log.location.path
  }

  async #load(log: StoredLog, options: ReadOptions): Promise<ReadLog> {
    const loaded = await loadLog(log, options)
    const { header, hasOwner } = log
    const { state } = loaded.timeline
    // An owner is in the middle of its writes, and keeps the snapshot itself.
    if (hasOwner) return { ...loaded, header, hasOwner, tornTail: undefined, closers: [] }
    if (options.saveSnapshot !== false) await loaded.snapshotter.save(state.capture())
    return { ...loaded, header, hasOwner, closers: state.closers() }
  }

  /** The stored events from seq `from` on. */
  async events(id: string, from: number, signal?: AbortSignal): Promise<{ log: ReadLog; events: SessionEvent[] }> {
    if (!isUint(from)) refuse(`fromSeq must be a whole number, not ${quote(from)}`)
    signal?.throwIfAborted()
    return this.withLog(id, async (stored) => {
      const events: SessionEvent[] = []
      const visit = (record: StorageRecord): void => {
        if (isPackedRow(record)) expandRow(record, events, from)
        else events.push(deepFreeze(record))
      }
      const log = await this.read(stored, { from, visit, signal })
      log.timeline.state.checkTypesAreKnown(stored.location)
      return { log, events }
    })
  }
}
