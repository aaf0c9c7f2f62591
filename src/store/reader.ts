import { quote, refuse } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { deepFreeze, isUint } from '../events/json.ts'
import { expandRow, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import type { TornTail } from '../session/session.ts'
import type { Backend, SessionSnapshot, StoredLog } from './backend.ts'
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
  /** A sweep over a whole store turns this off, so as not to leave a checkpoint for every session. */
  readonly checkpoint?: boolean
}

export interface ReadLog extends LoadedLog {
  readonly header: SessionHeader
  readonly hasOwner: boolean
  /** What resuming would append. A turn that someone is still running needs none. */
  readonly closers: readonly SessionEvent[]
}

/** Reads stored sessions without owning them. It never changes a log. */
export class StoreReader {
  readonly #backend: Backend
  readonly #openFile: (path: string) => StoredLog

  constructor(backend: Backend, openFile: (path: string) => StoredLog) {
    this.#backend = backend
    this.#openFile = openFile
  }

  /** A session's header and revision, without opening its log. */
  peek(id: string): Promise<SessionSnapshot> {
    return this.#backend.peek(id)
  }

  /** Whether the session has a writer now. */
  async hasOwner(id: string): Promise<boolean> {
    return (await this.#backend.owned([id])).has(id)
  }

  /** The log as it is stored, not yet checked. */
  async open(ref: SessionRef, options?: { ignoreCheckpoint?: boolean }): Promise<StoredLog> {
    return typeof ref === 'string' ? this.#backend.read(ref, options) : this.#openFile(ref.file)
  }

  /** Loads a log even if it has an unknown event type, which is enough for viewing it. */
  async read(ref: SessionRef | StoredLog, options: ReadOptions = {}): Promise<ReadLog> {
    options.signal?.throwIfAborted()
    const log = typeof ref !== 'string' && 'header' in ref ? ref : await this.open(ref)
    const loaded = await loadLog(log, options)
    const { header, hasOwner } = log
    const { state } = loaded.timeline
    // An owner is in the middle of its writes, and keeps the checkpoint itself.
    if (hasOwner) return { ...loaded, header, hasOwner, tornTail: undefined, closers: [] }
    if (options.checkpoint !== false) await loaded.checkpointer.save(state.capture())
    return { ...loaded, header, hasOwner, closers: state.closers() }
  }

  /** The stored events from seq `from` on. */
  async events(id: string, from: number, signal?: AbortSignal): Promise<{ log: ReadLog; events: SessionEvent[] }> {
    if (!isUint(from)) refuse(`fromSeq must be a whole number, not ${quote(from)}`)
    const events: SessionEvent[] = []
    const visit = (record: StorageRecord): void => {
      if (isPackedRow(record)) expandRow(record, events, from)
      else events.push(deepFreeze(record))
    }
    const log = await this.read(id, { from, visit, signal })
    log.timeline.state.checkTypesAreKnown(log.history.log.location)
    return { log, events }
  }
}
