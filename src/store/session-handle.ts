import { SessionExistsError, SessionNotFoundError, SessionOwnershipLostError } from '../contract/errors.ts'
import type { LogLock } from '../contract/lock.ts'
import { messageOf, quote } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import { startsWith } from '../session/compare.ts'
import type { Recovery, TornTail } from '../session/session.ts'
import type { DeferredNodes } from '../session/surface.ts'
import { Timeline } from '../session/timeline.ts'
import { type LoadedLog, loadLog } from './loaded-log.ts'
import type { Semaphore } from './queues.ts'
import type { Warn } from './warnings.ts'
import { Writer, type WriterSettings } from './writer.ts'

const RETRY_RELEASE_MS = 1000

/**
 * - `acquiring`: it has no lock yet. A session that was just created stays so until its first batch.
 * - `open`: it has the lock.
 * - `draining`: it was released, and keeps the lock until its last events are stored.
 * - `failed`: it can store nothing more. It keeps its id until it is released.
 * - `closed`: it has given up the lock and its place in the pool.
 */
export type HandleState = 'acquiring' | 'open' | 'draining' | 'failed' | 'closed'

/** A live session, `persistence.append`, or work on the log as a whole. */
export type HandleUse = 'session' | 'batches' | 'maintenance'

/** What a handle needs of its pool. */
export interface HandleContext extends WriterSettings {
  readonly writeBatchMaxDelayMs: number
  /** Bounds the batches in flight, which spreads the work of many sessions over turns of the event loop. */
  readonly slots: Semaphore
  readonly warn: Warn
  /** The surface that this process had when it last released the session at this revision. */
  recentSurface(id: string, revision: string): DeferredNodes | undefined
  closed(handle: SessionHandle): void
}

export interface OpenSessionOptions {
  /** Given if the session is to be created where it is absent. */
  readonly header?: SessionHeader
  readonly signal?: AbortSignal
  /** Whether to fetch the earlier events, where the backend is remote. Default: true. */
  readonly history?: boolean
}

/** The one owner of a session's id in this store. Every change to a log goes through its handle. */
export class SessionHandle {
  readonly id: string
  readonly use: HandleUse
  /** Resolves once the state is `closed`. */
  readonly closed: Promise<void>
  /** Forks that are not stored yet, and so still depend on this session's log or its blobs. */
  readonly forks = new Set<SessionHandle>()
  /** Detaches the live session, if this handle has one. */
  onEvicted: (() => void) | undefined
  readonly #context: HandleContext
  readonly #dueBeforeBatch = new Set<() => void>()
  #state: HandleState = 'acquiring'
  #lock: LogLock | undefined
  #takeLock: (() => Promise<LogLock>) | undefined
  #writer: Writer | undefined
  #failure: Error | undefined
  #timer: NodeJS.Timeout | undefined
  #writing: Promise<void> | undefined
  #releasing: Promise<void> | undefined
  #closing: Promise<void> | undefined
  #onReleased: (() => void) | undefined
  #resolveClosed!: () => void

  constructor(id: string, use: HandleUse, context: HandleContext) {
    this.id = id
    this.use = use
    this.#context = context
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve))
  }

  get state(): HandleState {
    return this.#state
  }

  /** The error that no retry can mend, if there was one. */
  get failure(): Error | undefined {
    return this.#failure
  }

  /** Absent until the session is opened, which most maintenance never does. */
  get writer(): Writer | undefined {
    return this.#writer
  }

  /** Whether `release` has been called, though it may have failed. */
  get isReleased(): boolean {
    return this.#state === 'draining' || this.#releasing !== undefined || this.#closing !== undefined
  }

  get lock(): LogLock {
    if (this.#lock && this.#state !== 'closed') return this.#lock
    throw new SessionOwnershipLostError(this.id, 'this process does not have its lock')
  }

  /** Called by the pool once it has the backend's lock for this handle. */
  locked(lock: LogLock): void {
    this.#lock = lock
    if (this.#state === 'acquiring') this.#state = 'open'
  }

  /** Calls back once, when the first release has ended, whether or not it could store the events. */
  onReleased(callback: () => void): void {
    if (this.#state === 'closed') callback()
    else this.#onReleased = callback
  }

  /** Starts a new session, which takes the lock with its first batch. */
  startSession(header: SessionHeader, timeline: Timeline, takeLock: () => Promise<LogLock>): void {
    this.#writer = new Writer(header, timeline, this.#context)
    this.#takeLock = takeLock
  }

  /** Stores a new session under a lock that found no log. Its writer stays paused until the session is entered. */
  async storeSession(header: SessionHeader, timeline: Timeline): Promise<void> {
    this.#writer = new Writer(header, timeline, this.#context)
    this.#writer.pause()
    await this.flush()
  }

  /** Loads the log, cuts off a torn tail, and stores the events that close a turn in which the last owner died. */
  async openSession(options: OpenSessionOptions): Promise<{ writer: Writer; isNew: boolean; recovery?: Recovery }> {
    const stored = await this.#load(options)
    const header = stored?.history.log.header ?? options.header
    if (!header) throw new SessionNotFoundError(this.id)
    const tornTail = await this.#cutTornTail(stored)
    const writer = (this.#writer = new Writer(header, stored?.timeline ?? new Timeline(this.id), this.#context))
    if (stored) writer.continueFrom(stored)
    const closers = writer.timeline.state.closers()
    writer.timeline.addOwn(closers)
    if (closers.length > 0) await this.flush()
    const recovery = closers.length > 0 || tornTail ? { closers, ...(tornTail && { tornTail }) } : undefined
    return { writer, isNew: !stored, recovery }
  }

  /** Starts the batch window, unless it is running. */
  wake(): void {
    this.#timer ??= setTimeout(() => {
      this.flush().catch((error: unknown) => this.warnOfFailure(error))
    }, this.#context.writeBatchMaxDelayMs).unref()
  }

  /** Starts the batch window, and calls back once as that batch begins. A writer can so gather small events into one. */
  beforeNextBatch(append: () => void): void {
    this.#dueBeforeBatch.add(append)
    this.wake()
  }

  /** Resolves once every event appended so far is durable. */
  async flush(): Promise<void> {
    const due = [...this.#dueBeforeBatch]
    this.#dueBeforeBatch.clear()
    for (const append of due) append()
    this.#stopTimer()
    if (this.#failure) throw this.#failure
    const writer = this.#writer
    if (!writer) return
    const target = writer.targetSeq
    try {
      // With nothing to write, nothing else would show that another writer has taken the session.
      if (this.#lock?.lease && writer.storedSeq >= target && !this.isReleased) await this.#lock.lease.confirm()
      while (writer.storedSeq < target && writer.hasUnstoredEvents)
        await (this.#writing ??= this.#writeBatch(writer).finally(() => (this.#writing = undefined)))
    } catch (error) {
      if (error instanceof SessionOwnershipLostError || error instanceof SessionExistsError) this.#fail(error)
      throw error
    }
  }

  /**
   * Stores what is waiting, then closes. After a failure that may pass, it rejects and stays `draining`: it keeps the
   * events and the lock, and tries again every second.
   */
  release(): Promise<void> {
    if (this.#closing && !this.#releasing) return this.#closing
    if (this.#state === 'acquiring' || this.#state === 'open') this.#state = 'draining'
    return (this.#releasing ??= this.#drain().finally(() => this.#callOnReleased()))
  }

  /** As `release`, where nobody waits for the outcome. A failure becomes a warning. */
  releaseInBackground(): Promise<void> {
    return this.release().catch((error: unknown) => this.warnOfFailure(error))
  }

  /** Closes without storing what is waiting. */
  abandon(): Promise<void> {
    return (this.#closing ??= this.#close())
  }

  /** Ends a new session whose id has turned out to be another tenant's, so that it cannot keep that tenant waiting. */
  evict(): void {
    this.#fail(new SessionExistsError(this.id, 'elsewhere'))
    this.onEvicted?.()
    void this.release().catch(() => {})
  }

  /** Closes, and removes the log that `storeSession` made. */
  async discard(): Promise<void> {
    const removeLog = this.#writer?.history !== undefined
    this.#writer = undefined
    await (this.#closing ??= this.#close({ removeLog }))
  }

  /** For a process that is about to end without closing its store. */
  async prepareForExit(): Promise<void> {
    await this.flush()
    await this.#writer?.saveSnapshot()
    await this.#lock?.lease?.lapse().catch(() => {})
  }

  warnOfFailure(cause: unknown): void {
    const message = `events of session ${quote(this.id)} are not stored yet: ${messageOf(cause)}`
    this.#context.warn({ code: 'TURNLOG_WRITE_FAILED', message, cause })
  }

  async #drain(): Promise<void> {
    try {
      // Awaited even with nothing to store, so that closing never begins inside the call that asked for it.
      await (this.#writer?.hasUnstoredEvents || this.#failure ? this.flush() : undefined)
    } catch (error) {
      if (this.#failure) await this.abandon()
      else {
        this.#releasing = undefined
        setTimeout(() => this.#closing ?? this.release().catch(() => {}), RETRY_RELEASE_MS).unref()
      }
      throw error
    }
    await this.abandon()
  }

  async #close({ removeLog = false } = {}): Promise<void> {
    this.#stopTimer()
    try {
      await this.#writing?.catch(() => {})
      // Once the lock is gone, maintenance may replace the log that these forks still have to copy, or delete its blobs.
      for (const fork of this.forks) await fork.#stopDependingOnParent()
      await this.#context.slots.run(async () => {
        try {
          if (removeLog) await this.#lock?.remove()
          else if (!this.#failure) await this.#writer?.saveSnapshot()
        } finally {
          await this.#lock?.release()
        }
      })
    } finally {
      this.#state = 'closed'
      this.#context.closed(this)
      this.#callOnReleased()
      this.#resolveClosed()
    }
  }

  /** A failure is left for the fork's own next flush to report. */
  async #stopDependingOnParent(): Promise<void> {
    if (!this.#writer || this.#closing) return
    await this.flush().catch(() => {})
    if (this.#writer.borrowedHistory && !this.#failure) await this.#writer.stopBorrowing().catch(() => {})
  }

  #callOnReleased(): void {
    this.#onReleased?.()
    this.#onReleased = undefined
  }

  #fail(error: Error): void {
    this.#failure = error
    if (this.#state !== 'closed') this.#state = 'failed'
  }

  #stopTimer(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
  }

  async #writeBatch(writer: Writer): Promise<void> {
    if (this.#closing) throw new SessionOwnershipLostError(this.id, 'its store is closed')
    if (!this.#lock) await this.#lockForNewSession(writer)
    await this.#context.slots.run(() => writer.writeBatch(this.lock))
  }

  /** A new session may take a stored id only to continue that very log. */
  async #lockForNewSession(writer: Writer): Promise<void> {
    const lock = await this.#takeLock!()
    try {
      const stored = await this.#load({}, lock)
      if (stored) {
        const { cwd, tenant } = stored.history.log.header
        const isSame = cwd === writer.header.cwd && tenant === writer.header.tenant
        if (!isSame || !(await startsWith(writer.timeline, stored.timeline)))
          throw new SessionExistsError(this.id, 'stored')
        await this.#cutTornTail(stored, lock)
        writer.continueFrom(stored)
      }
    } catch (error) {
      await lock.release()
      throw error
    }
    this.locked(lock)
  }

  async #load({ signal, history }: OpenSessionOptions, lock = this.lock): Promise<LoadedLog | undefined> {
    const log = await lock.open()
    if (!log) return undefined
    const isSnapshotCurrent = log.snapshots?.snapshot?.revision === log.revision
    const surface = isSnapshotCurrent ? this.#context.recentSurface(this.id, log.revision) : undefined
    const stored = await loadLog(log, { signal, surface })
    stored.timeline.state.checkTypesAreKnown(log.location)
    if (history !== false) await log.remote?.fetch(0, log.length)
    return stored
  }

  async #cutTornTail(stored: LoadedLog | undefined, lock = this.lock): Promise<TornTail | undefined> {
    if (!stored?.tornTail || !lock.file) return undefined
    const tail = await lock.file.cutTornTail()
    const message = `session ${quote(this.id)} ended in ${tail.length} bytes of an unfinished write; they are now in ${tail.keptAt}`
    this.#context.warn({ code: 'TURNLOG_TORN_TAIL', message })
    return tail
  }
}
