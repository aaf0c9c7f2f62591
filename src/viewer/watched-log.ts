import { quote } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { odditiesOf } from '../projections/wording.ts'
import { queryError } from '../query/errors.ts'
import { exactRecords, readEvents, type RecordHint } from '../session/event-log.ts'
import type { StoredLog } from '../store/backend.ts'
import { Semaphore } from '../store/queues.ts'
import type { ReadLog, SessionRef, StoreReader } from '../store/reader.ts'
import type { SessionStatus } from './api.ts'

/** A stored log that is kept open, so that each page and each look for news costs only its own events. */
export class WatchedLog {
  readonly ref: SessionRef
  readonly #reader: StoreReader
  /** A look for news lets go of what was fetched, so it must not come between a fetch and its reading. */
  readonly #turns = new Semaphore(1)
  #read: ReadLog
  #readRevision: string
  #hasOwner: boolean

  private constructor(reader: StoreReader, ref: SessionRef, read: ReadLog) {
    this.ref = ref
    this.#reader = reader
    this.#read = read
    this.#readRevision = this.stored.revision
    this.#hasOwner = read.hasOwner
  }

  static async open(reader: StoreReader, ref: SessionRef): Promise<WatchedLog> {
    return new WatchedLog(reader, ref, await reader.read(ref))
  }

  get stored(): StoredLog {
    return this.#read.history.log
  }

  get hasOwner(): boolean {
    return this.#hasOwner
  }

  get length(): number {
    return this.#hasOwner ? this.stored.markedSeq : this.#read.timeline.state.seq
  }

  /** What resuming would append to a log that a crash cut off. */
  get closers(): readonly SessionEvent[] {
    return this.#hasOwner ? [] : this.#read.closers
  }

  /** Takes in what has been stored since. `knownMark` is what the caller's pages were read from. */
  status(knownMark: string | undefined): Promise<SessionStatus> {
    return this.#turns.run(async () => {
      await this.#catchUp()
      const { header, mark } = this.stored
      return {
        header,
        state: this.#hasOwner ? 'running' : this.closers.length > 0 ? 'crashed' : 'idle',
        length: this.length,
        mark,
        wasReplaced: knownMark !== undefined && !this.stored.startsWith(knownMark),
        oddities: this.#hasOwner ? [] : odditiesOf(this.#read),
      }
    })
  }

  records(from: number, to: number, hint?: RecordHint): Promise<StorageRecord[]> {
    return this.#turns.run(async () => {
      const { history } = this.#read
      await history.fetch(from, to)
      return [...exactRecords(history, from, to, hint)]
    })
  }

  /** A stored event, or a closer. */
  async event(seq: number): Promise<SessionEvent> {
    const records =
      seq < this.length ? await this.records(seq, seq + 1) : this.closers.filter((each) => each.seq === seq)
    const [event] = readEvents({ records: () => records }, seq, seq + 1)
    if (!event) throw queryError('EVENT_NOT_FOUND', `session ${quote(this.stored.header.id)} has no event ${seq}`)
    return event
  }

  /** An owner checks its own events. Once it has gone, or if another program wrote, the log is loaded again. */
  async #catchUp(): Promise<void> {
    const hasOwner = typeof this.ref === 'string' && (await this.#reader.hasOwner(this.ref))
    const isSameLog = await this.stored.refresh().catch(() => false)
    if (isSameLog && hasOwner) this.#hasOwner = true
    else if (!isSameLog || this.#hasOwner || this.stored.revision !== this.#readRevision) {
      this.#read = await this.#reader.read(this.ref)
      this.#readRevision = this.stored.revision
      this.#hasOwner = this.#read.hasOwner
    }
  }
}
