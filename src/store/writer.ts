import type { LogLock } from '../contract/lock.ts'
import type { LogVersion } from '../contract/log.ts'
import type { SessionHeader } from '../events/header.ts'
import { type StorageRecord, toStoredForm } from '../events/packed-rows.ts'
import { exactRecords } from '../session/event-log.ts'
import type { StateCapture } from '../session/log-state.ts'
import type { Timeline } from '../session/timeline.ts'
import { type Blobs, hashesIn } from './blobs.ts'
import { History } from './history.ts'
import type { LoadedLog } from './loaded-log.ts'
import { Snapshotter } from './snapshotter.ts'

/** Stored events leave memory once this many bytes of them have gathered. */
const TAIL_BYTES = 64 * 1024

/** A log at one length. */
export interface StoredPoint extends LogVersion {
  readonly seq: number
  readonly fingerprint: string
}

export interface WriterSettings {
  readonly packChunks: boolean
  readonly blobs: Blobs
}

type Stored = Pick<LoadedLog, 'history' | 'snapshotter'>

/** Turns one timeline's events into batches. It knows how much is stored; its handle decides when to write. */
export class Writer {
  readonly header: SessionHeader
  readonly timeline: Timeline
  /** What the next batch is to tell the backend's index of unfinished turns, if that has changed. */
  unfinishedTurn: number | undefined
  readonly #settings: WriterSettings
  #stored: Stored | undefined
  /** The state at the end of what is stored. */
  #durable: StateCapture | undefined
  /** While this is set, later events are not this writer's to store. */
  #pausedAt: { capture: StateCapture | undefined } | undefined
  #sizeAtTrim = 0
  #watchers: ((point: StoredPoint) => void)[] = []

  constructor(header: SessionHeader, timeline: Timeline, settings: WriterSettings) {
    this.header = header
    this.timeline = timeline
    this.#settings = settings
  }

  get storedSeq(): number {
    return this.#durable?.summary.seq ?? 0
  }

  /** The seq up to which events are to be stored. */
  get targetSeq(): number {
    return this.#pausedAt ? (this.#pausedAt.capture?.summary.seq ?? 0) : this.timeline.state.seq
  }

  get hasUnstoredEvents(): boolean {
    return this.storedSeq < this.targetSeq
  }

  get isPaused(): boolean {
    return this.#pausedAt !== undefined
  }

  /** The session's own log, once there is one. */
  get history(): History | undefined {
    return this.#stored?.history
  }

  /** The other session's log from which a fork reads its inherited events until its first batch is stored. */
  get borrowedHistory(): History | undefined {
    const source = this.timeline.log.prefix?.source
    return source instanceof History && source !== this.history ? source : undefined
  }

  /** The revision and the state of what is stored. */
  get durable(): { revision: string; capture: StateCapture } | undefined {
    return this.#stored && this.#durable && { revision: this.#stored.history.log.revision, capture: this.#durable }
  }

  /** The end of what is stored, unless a batch is on its way. */
  get point(): StoredPoint | undefined {
    const { history } = this
    if (history?.log.length !== this.storedSeq) return undefined
    const { header, revision, location } = history.log
    return { header, revision, location, seq: this.storedSeq, fingerprint: history.fingerprint }
  }

  /** Goes on from a stored log, with which the timeline must begin. */
  continueFrom(stored: LoadedLog): void {
    this.#stored = stored
    this.#durable = stored.timeline.state.capture()
    this.#sizeAtTrim = stored.history.log.size
  }

  /** Calls back once the next batch is durable, before any flush that waits for it resolves. */
  afterNextBatch(watcher: (point: StoredPoint) => void): void {
    this.#watchers.push(watcher)
  }

  /** Leaves later events unstored. With `discard`, it also leaves those that are waiting now. */
  pause({ discard = false } = {}): void {
    this.timeline.log.tail.endRun()
    this.#pausedAt = { capture: discard ? this.#durable : this.timeline.state.capture() }
  }

  unpause(): void {
    this.#pausedAt = undefined
  }

  /** Takes what a fork inherits into memory, so that it can be stored whatever happens to its parent. */
  async stopBorrowing(): Promise<void> {
    await this.timeline.log.loadPrefix()
    this.timeline.state.surface.load()
  }

  async saveSnapshot(): Promise<void> {
    if (this.#durable) await this.#stored?.snapshotter.save(this.#durable)
  }

  /** Stores every waiting event as one batch. If that fails, they go on waiting. Calls must not overlap. */
  async writeBatch(lock: LogLock): Promise<void> {
    if (!this.hasUnstoredEvents) return
    const { log, state } = this.timeline
    const { packChunks, blobs } = this.#settings
    const { seedLength = 0 } = this.header
    log.tail.endRun()
    const capture = this.#pausedAt?.capture ?? state.capture()
    const end = capture.summary.seq
    const { unfinishedTurn } = this
    const records = (from: number): Iterable<StorageRecord> => toStoredForm(exactRecords(log, from, end), packChunks)

    // A fork gets references to inherited blobs only when an ancestor is deleted, so that forking reads no events.
    // One that goes on from a stored log has that log's header, by which no deletion would find it.
    const firstOwnSeq = this.#stored || !this.timeline.parent ? this.storedSeq : seedLength
    if (firstOwnSeq < seedLength) await log.fetch(firstOwnSeq, end)
    const hashes = hashesIn(log.records(firstOwnSeq, end))
    if (hashes.size > 0) await blobs.retain(this.header, hashes)

    const parent = this.borrowedHistory
    // The surface is loaded from the parent's snapshot, which may be gone once the parent is released.
    if (parent) state.surface.load()
    if (this.#stored) this.#stored.history.log = await lock.append(records(this.storedSeq), { unfinishedTurn })
    else {
      const canCopy = parent && !parent.hasOlderShapes && packChunks
      const inherited = canCopy ? { log: parent.log, length: log.prefix!.length } : undefined
      const history = new History(await lock.create(this.header, { inherited, records, unfinishedTurn }))
      this.#stored = { history, snapshotter: new Snapshotter(history) }
    }
    if (this.unfinishedTurn === unfinishedTurn) this.unfinishedTurn = undefined
    this.#durable = capture
    this.#afterBatch(this.#stored, capture)
  }

  #afterBatch({ history, snapshotter }: Stored, capture: StateCapture): void {
    if (this.borrowedHistory || history.log.size - this.#sizeAtTrim >= TAIL_BYTES) {
      this.timeline.log.rebase({ source: history, length: capture.summary.seq })
      this.#sizeAtTrim = history.log.size
    }
    snapshotter.saveIfDue(capture)
    if (this.#watchers.length > 0) for (const watcher of this.#watchers.splice(0)) watcher(this.point!)
  }
}
