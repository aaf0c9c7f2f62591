import type { SessionHeader } from '../events/header.ts'
import { type StorageRecord, toStoredForm } from '../events/packed-rows.ts'
import { exactRecords } from '../session/event-log.ts'
import type { StateCapture } from '../session/log-state.ts'
import { startsWith } from '../session/compare.ts'
import type { Timeline } from '../session/timeline.ts'
import type { Claim, OwnedLog } from './backend.ts'
import { Checkpointer } from './checkpointer.ts'
import { SessionExistsError, SessionOwnershipLostError } from './errors.ts'
import { History } from './history.ts'
import type { LoadedLog } from './loaded-log.ts'
import type { Semaphore } from './queues.ts'

/** Stored events leave memory once this many bytes of them have gathered. */
const TAIL_BYTES = 64 * 1024

/** A claim, and the log that it found. */
export interface Ownership {
  readonly claim: Claim
  readonly stored: LoadedLog | undefined
}

/** A log at one length. */
export interface StoredPoint {
  readonly seq: number
  readonly revision: string
  readonly mark: string
}

export interface WriterContext {
  readonly packChunks: boolean
  readonly writeBatchMaxDelayMs: number
  /** Bounds the batches in flight, which spreads the work of many sessions over turns of the event loop. */
  readonly slots: Semaphore
  /** Takes ownership for a session that was created without it. */
  claim(writer: Writer): Promise<Ownership>
  cutTornTail(ownership: Ownership): Promise<unknown>
  failedInBackground(writer: Writer, error: unknown): void
  ended(writer: Writer): void
}

/** Stores one timeline's events in batches, behind the appends. A batch that fails stays in line. */
export class Writer {
  readonly header: SessionHeader
  readonly timeline: Timeline
  readonly #context: WriterContext
  #claim: Claim | undefined
  #stored: Pick<LoadedLog, 'history' | 'checkpointer'> | undefined
  /** The state at the end of what is stored. */
  #durable: StateCapture | undefined
  /** While set, events after it are not this writer's to store. */
  #pausedAt: { capture: StateCapture | undefined } | undefined
  #sizeAtTrim = 0
  #watchers: ((point: StoredPoint) => void)[] = []
  #timer: NodeJS.Timeout | undefined
  #writing: Promise<void> | undefined
  #closing: Promise<void> | undefined
  #ending: Promise<void> | undefined
  /** Set by a failure that no retry can mend. */
  #fatal: Error | undefined

  constructor(context: WriterContext, header: SessionHeader, timeline: Timeline, ownership?: Ownership) {
    this.#context = context
    this.header = header
    this.timeline = timeline
    if (ownership) this.#own(ownership)
  }

  get hasUnstoredEvents(): boolean {
    return this.#storedSeq < this.#targetSeq
  }

  get isRemote(): boolean {
    return this.#stored?.history.log.fetch !== undefined
  }

  get isClosing(): boolean {
    return this.#closing !== undefined || this.#ending !== undefined
  }

  get fatalError(): Error | undefined {
    return this.#fatal
  }

  /** The revision and the state of what is stored. */
  get durable(): { revision: string; capture: StateCapture } | undefined {
    return this.#stored && this.#durable && { revision: this.#stored.history.log.revision, capture: this.#durable }
  }

  /** The end of what is stored, unless a batch is on its way. */
  get point(): StoredPoint | undefined {
    const log = this.#stored?.history.log
    return log?.markedSeq === this.#storedSeq
      ? { seq: this.#storedSeq, revision: log.revision, mark: log.mark }
      : undefined
  }

  /** Calls back once the next batch is durable, before any flush that waits for it resolves. */
  afterNextBatch(watcher: (point: StoredPoint) => void): void {
    this.#watchers.push(watcher)
  }

  /** Starts the batch window, unless it is running. */
  wake(): void {
    this.#timer ??= setTimeout(() => {
      this.flush().catch((error: unknown) => this.#context.failedInBackground(this, error))
    }, this.#context.writeBatchMaxDelayMs).unref()
  }

  /** Leaves later events alone. With `discard`, also those that are not stored yet. */
  pause({ discard = false } = {}): void {
    this.timeline.log.tail.endRun()
    this.#pausedAt = { capture: discard ? this.#durable : this.timeline.state.capture() }
  }

  unpause(): void {
    this.#pausedAt = undefined
  }

  /** Resolves once every event appended so far is durable. */
  async flush(): Promise<void> {
    this.#stopTimer()
    const target = this.#targetSeq
    if (this.#fatal) throw this.#fatal
    if (this.#claim?.confirm && this.#storedSeq >= target && !this.isClosing)
      await this.#guard(() => this.#claim!.confirm!())
    while (this.#storedSeq < target && this.hasUnstoredEvents) {
      await (this.#writing ??= this.#write().finally(() => (this.#writing = undefined)))
    }
  }

  async saveCheckpoint(): Promise<void> {
    if (this.#durable && !this.#fatal) await this.#stored?.checkpointer.save(this.#durable)
  }

  /** For a process that is about to end without closing. */
  async rest(): Promise<void> {
    await this.saveCheckpoint()
    await this.#claim?.lapse?.().catch(() => {})
  }

  /** Flushes and gives up ownership. After a failure that may pass, it keeps both its events and its claim. */
  close(): Promise<void> {
    return (this.#closing ??= (this.hasUnstoredEvents || this.#fatal ? this.flush() : Promise.resolve()).then(
      () => this.abandon(),
      async (error: unknown) => {
        if (this.#fatal) await this.abandon()
        else this.#closing = undefined
        throw error
      },
    ))
  }

  /** Gives up ownership, and with it whatever is not stored yet. */
  abandon(): Promise<void> {
    return (this.#ending ??= this.#end())
  }

  get #storedSeq(): number {
    return this.#durable?.summary.seq ?? 0
  }

  get #targetSeq(): number {
    return this.#pausedAt ? (this.#pausedAt.capture?.summary.seq ?? 0) : this.timeline.state.seq
  }

  #stopTimer(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
  }

  async #end(): Promise<void> {
    this.#stopTimer()
    await this.#writing?.catch(() => {})
    try {
      await this.#context.slots.run(() => this.saveCheckpoint().then(() => this.#claim?.release()))
    } finally {
      this.#context.ended(this)
    }
  }

  #own({ claim, stored }: Ownership): void {
    this.#claim = claim
    this.#stored = stored
    this.#durable = stored?.timeline.state.capture()
    this.#sizeAtTrim = claim.log?.size ?? 0
  }

  /** A new session may take a stored id only to continue that very log. */
  async #claimLate(): Promise<Claim> {
    const ownership = await this.#context.claim(this)
    const { claim, stored } = ownership
    try {
      if (
        stored &&
        !(claim.log?.header.cwd === this.header.cwd && (await startsWith(this.timeline, stored.timeline)))
      ) {
        throw new SessionExistsError(this.header.id, 'stored')
      }
      await this.#context.cutTornTail(ownership)
    } catch (error) {
      await claim.release()
      throw error
    }
    this.#own(ownership)
    return claim
  }

  #write(): Promise<void> {
    return this.#guard(async () => {
      if (this.#ending) throw new SessionOwnershipLostError(this.header.id, 'its store is closed')
      const claim = this.#claim ?? (await this.#claimLate())
      await this.#context.slots.run(() => this.#writeBatch(claim))
    })
  }

  async #guard(work: () => Promise<void>): Promise<void> {
    try {
      await work()
    } catch (error) {
      if (error instanceof SessionOwnershipLostError || error instanceof SessionExistsError) this.#fatal = error
      throw error
    }
  }

  async #writeBatch(claim: Claim): Promise<void> {
    if (!this.hasUnstoredEvents) return
    const { log, state } = this.timeline
    const { packChunks } = this.#context
    log.tail.endRun()
    const capture = this.#pausedAt?.capture ?? state.capture()
    const end = capture.summary.seq
    const records = (from: number): Iterable<StorageRecord> => toStoredForm(exactRecords(log, from, end), packChunks)

    if (this.#stored) await (this.#stored.history.log as OwnedLog).append(records(this.#storedSeq))
    else {
      const { source, length = 0 } = log.prefix ?? {}
      const canCopy = source instanceof History && !source.hasOlderShapes && packChunks
      const inherited = canCopy ? { log: source.log, length } : undefined
      const history = new History(await claim.create(this.header, { inherited, records }))
      this.#stored = { history, checkpointer: new Checkpointer(history) }
    }
    this.#durable = capture
    this.#afterBatch(this.#stored, capture)
  }

  #afterBatch({ history, checkpointer }: Pick<LoadedLog, 'history' | 'checkpointer'>, capture: StateCapture): void {
    const { log } = this.timeline
    const readsParent = log.prefix !== undefined && log.prefix.source !== history
    if (readsParent || history.log.size - this.#sizeAtTrim >= TAIL_BYTES) {
      log.rebase({ source: history, length: capture.summary.seq })
      this.#sizeAtTrim = history.log.size
    }
    checkpointer.saveIfDue(capture)
    if (this.#watchers.length > 0) for (const watcher of this.#watchers.splice(0)) watcher(this.point!)
  }
}
