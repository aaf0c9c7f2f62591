import type { SessionEvent } from '../events/event.ts'
import { deepFreeze, fieldsOf } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { copyEvent } from '../events/snapshot-event.ts'
import { EventLog, exactRecords, type RecordSource } from './event-log.ts'
import { aboutEvent, LogState, type StateCapture } from './log-state.ts'

/** The state after the first `length` events of a source. */
export function foldRecords(source: RecordSource, length: number, sessionId: string): LogState {
  const state = new LogState()
  for (const record of exactRecords(source, 0, length)) {
    if (isPackedRow(record)) state.skip(record)
    else state.replay(record, sessionId)
  }
  return state
}

/** Frozen copies of what should be events. */
export function copyEvents(events: Iterable<unknown>): unknown[] {
  return Array.from(events, (event, index) => {
    try {
      return copyEvent(event)
    } catch (error) {
      const { type, seq } = fieldsOf(event)
      throw aboutEvent(error, type, typeof seq === 'number' ? seq : index)
    }
  })
}

/** A log's events together with their fold. A `Session` is the public face of one. */
export class Timeline {
  readonly sessionId: string
  log: EventLog
  state: LogState
  /** The timeline that this one was forked from. */
  parent: WeakRef<Timeline> | undefined

  constructor(sessionId: string, log = new EventLog(), state = new LogState()) {
    this.sessionId = sessionId
    this.log = log
    this.state = state
  }

  /** Takes over events that were made elsewhere, with the checks of loading. After a refusal, `rewind` or drop it. */
  extend(events: Iterable<unknown>): this {
    for (const event of events) {
      this.log.tail.pack(deepFreeze(this.state.replay(event, this.sessionId)))
    }
    this.state.checkTypesAreKnown()
    return this
  }

  /** Adds events of our own making, which need no checks. */
  addOwn(events: readonly SessionEvent[]): this {
    for (const event of events) {
      this.state.apply(event)
      this.log.tail.add(event)
    }
    return this
  }

  markEndOfSeed(): void {
    const marker = deepFreeze({ type: 'session/end-seed', seq: this.state.seq, time: Date.now(), data: {} } as const)
    this.addOwn([marker])
  }

  /** Forgets the events that were added after a capture. */
  rewind(capture: StateCapture): void {
    this.log = this.log.fork(capture.summary.seq)
    this.state = LogState.restore(capture)
  }

  /** A timeline of the first `length` events. At the full length it copies neither events nor surface. */
  fork(childId: string, length: number): Timeline {
    const { log, state } = this
    const inherited = length === state.seq ? LogState.restore(state.capture()) : foldRecords(log, length, childId)
    return Object.assign(new Timeline(childId, log.fork(length), inherited), { parent: new WeakRef(this) })
  }
}
