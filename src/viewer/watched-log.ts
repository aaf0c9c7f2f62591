import { setTimeout as sleep } from 'node:timers/promises'
import { quote } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { odditiesOf } from '../projections/wording.ts'
import { queryError } from '../query/errors.ts'
import { eventsIn, exactRecords, type RecordHint } from '../session/event-log.ts'
import type { StoredLog } from '../contract/log.ts'
import { overviewUnit } from '../projections/overview-unit.ts'
import { History } from '../store/history.ts'
import { Semaphore } from '../store/queues.ts'
import type { ReadLog, SessionRef, StoreReader } from '../store/reader.ts'
import type { SessionStatus } from './api.ts'

const LOOK_AGAIN_MS = 10
const LAST_EVENTS = 200
/** A log that has a snapshot loads well within this. */
const QUICK_LOAD_MS = 100

/**
 * A stored log that is kept open, so that each page and each look for news costs only its own events. One that has no
 * snapshot takes a while to load, and its start can be read meanwhile.
 */
export class WatchedLog {
  readonly ref: SessionRef
  readonly #reader: StoreReader
  /** A look for news lets go of what was fetched, so it must not come between a fetch and its reading. */
  readonly #turns = new Semaphore(1)
  readonly #firstLoad: Promise<void>
  #history: History
  #loaded: (ReadLog & { readonly revision: string; state?: 'idle' | 'waiting' }) | undefined
  #hasOwner = false

  constructor(reader: StoreReader, ref: SessionRef, stored: StoredLog) {
    this.ref = ref
    this.#reader = reader
    this.#history = new History(stored, true)
    this.#firstLoad = this.#load(stored)
    // The next caller that awaits it gets the error.
    this.#firstLoad.catch(() => {})
  }

  get stored(): StoredLog {
    return this.#history.log
  }

  get history(): History {
    return this.#history
  }

  get hasOwner(): boolean {
    return this.#hasOwner
  }

  get length(): number {
    return this.#atRest?.timeline.state.seq ?? this.stored.length
  }

  /** What resuming would append to a log that a crash cut off. */
  get closers(): readonly SessionEvent[] {
    return this.#atRest?.closers ?? []
  }

  /** Resolves once the log is known to go on past this seq, or has been loaded. */
  async reach(seq: number): Promise<void> {
    while (!this.#loaded && this.stored.length <= seq) await Promise.race([this.#firstLoad, sleep(LOOK_AGAIN_MS)])
  }

  /** Takes in what has been stored since. `knownFingerprint` is what the caller's pages were read from. */
  async status(knownFingerprint: string | undefined): Promise<SessionStatus> {
    if (this.#loaded) await this.#turns.run(() => this.#catchUp())
    else await Promise.all([this.reach(0), Promise.race([this.#firstLoad, sleep(QUICK_LOAD_MS)])])
    // A caller that has pages must be told whether they hold, which only the whole log can say.
    const wasReplaced = async (): Promise<boolean> =>
      knownFingerprint !== undefined && !(await this.#history.startsWith(knownFingerprint))
    const isReplaced = (await wasReplaced()) && (await this.#firstLoad.then(wasReplaced))
    const { log, fingerprint } = this.#history
    return {
      header: log.header,
      state:
        this.#loaded && (this.#hasOwner ? 'running' : this.closers.length > 0 ? 'crashed' : await this.#stateAtRest()),
      length: this.length,
      fingerprint,
      wasReplaced: isReplaced,
      oddities: this.#atRest ? odditiesOf(this.#atRest) : [],
    }
  }

  records(from: number, to: number, hint?: RecordHint): Promise<StorageRecord[]> {
    return this.#turns.run(async () => {
      await this.#history.fetch(from, to)
      return [...exactRecords(this.#history, from, to, hint)]
    })
  }

  /** A stored event, or a closer. */
  async event(seq: number): Promise<SessionEvent> {
    const records =
      seq < this.length ? await this.records(seq, seq + 1) : this.closers.filter((each) => each.seq === seq)
    const [event] = eventsIn(records, seq, seq + 1)
    if (!event) throw queryError('EVENT_NOT_FOUND', `session ${quote(this.stored.header.id)} has no event ${seq}`)
    return event
  }

  /** Ratings and labels may follow the end of the last turn, but seldom many. */
  async #stateAtRest(): Promise<'idle' | 'waiting'> {
    const loaded = this.#loaded!
    if (loaded.state) return loaded.state
    const last = await this.records(Math.max(0, this.length - LAST_EVENTS), this.length, { skipChunks: true })
    const overview = last.reduce(
      (state, record) => (isPackedRow(record) ? state : overviewUnit.apply(state, record)),
      overviewUnit.init(),
    )
    return (loaded.state = overview.isWaiting ? 'waiting' : 'idle')
  }

  /** What loading found, which holds only while nobody writes. */
  get #atRest(): ReadLog | undefined {
    return this.#hasOwner ? undefined : this.#loaded
  }

  async #load(stored: StoredLog): Promise<void> {
    const read = await this.#reader.read(stored)
    this.#loaded = { ...read, revision: stored.revision }
    this.#history = read.history
    this.#hasOwner = read.hasOwner
  }

  /** An owner checks its own events. Once it has gone, or if another program wrote, the log is loaded again. */
  async #catchUp(): Promise<void> {
    const hasOwner = typeof this.ref === 'string' && (await this.#reader.hasOwner(this.ref))
    const isSameLog = await this.#reader.refresh(this.stored).catch(() => false)
    if (isSameLog && hasOwner) this.#hasOwner = true
    else if (!isSameLog || this.#atRest === undefined || this.stored.revision !== this.#loaded!.revision)
      await this.#load(await this.#reader.open(this.ref))
  }
}
