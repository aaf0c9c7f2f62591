import type { Scope } from '../contract/scope.ts'
import { messageOf } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { expandRow, isPackedRow } from '../events/packed-rows.ts'
import { snapshotJsonValue } from '../events/snapshot.ts'
import { exactRecords } from '../session/event-log.ts'
import type { Session } from '../session/session.ts'
import { beforeExit } from '../store/exit-flush.ts'
import { Listeners } from '../store/listeners.ts'
import type { SessionStore } from '../store/session-store.ts'
import { checkIsOperator } from '../store/wall/scope.ts'
import type { Pipeline, TelemetryPlan } from './plan.ts'
import { type AgentFailure, agentErrorRecord, ledgerRecord, shutdownRecord, type TelemetryRecord } from './records.ts'
import type { TelemetryMode } from './settings.ts'

/** Returns the record to send. `next` runs the later hooks. A throw withholds the record. */
export type RecordHook = (
  record: TelemetryRecord,
  next: (record?: TelemetryRecord) => TelemetryRecord,
) => TelemetryRecord

interface Cursor {
  /** The first event that has not been looked at. */
  next: number
  /** The last step whose first chunk was taken. */
  chunkOf: readonly [turn: unknown, step: unknown] | undefined
  sending?: Promise<void>
}

const SHARING = { FULL: 'full', FEEDBACK_ONLY: 'feedback-only', DISABLED: 'disabled' } as const

/** Sends sessions' events to a collector: the object behind `log.telemetry`. */
export type SessionTelemetry = Pick<Telemetry, keyof Telemetry>

/** A tenant's view can add records. It cannot see them, or stop the sending, because that is shared. */
export const telemetryIn = (telemetry: Telemetry, scope: Scope): SessionTelemetry => ({
  sharing: telemetry.sharing,
  emit: (record) => telemetry.emit(record),
  reportAgentError: (failure) => telemetry.reportAgentError(failure),
  flush: () => telemetry.flush(),
  onRecord(hook) {
    checkIsOperator(scope, 'telemetry.onRecord')
    return telemetry.onRecord(hook)
  },
  shutdown: async () => checkIsOperator(scope, 'telemetry.shutdown'),
})

export class Telemetry {
  readonly sharing: (typeof SHARING)[TelemetryMode]
  readonly #sessions: SessionStore
  readonly #warn: (reason: string) => void
  readonly #cursors = new WeakMap<Session, Cursor>()
  readonly #sending = new Set<Promise<void>>()
  readonly #stops: (() => void)[] = []
  #pipeline: Pipeline | undefined
  readonly #hooks = new Listeners<RecordHook>()
  #hasNews = false
  #shutdown: Promise<void> | undefined

  constructor(sessions: SessionStore, { mode, pipeline, warn }: TelemetryPlan) {
    this.sharing = SHARING[mode]
    this.#sessions = sessions
    this.#pipeline = pipeline
    this.#warn = warn
    if (!pipeline) return
    sessions.core.engine.beforeClose(() => this.shutdown())
    this.#stops.push(beforeExit(() => this.#drainBeforeExit(pipeline)))
    if (mode === 'FEEDBACK_ONLY') {
      this.#stops.push(
        sessions.on(
          'session/event',
          (session, { type, seq }) => type === 'feedback/record' && this.#sendThrough(session, seq),
        ),
      )
      return
    }
    this.#stops.push(
      sessions.on('session/event', (session, event) => this.#onEvent(session, event)),
      sessions.on('session/disposed', (session) => this.#sayGoodbye(session)),
    )
  }

  /** Adds a synchronous hook that sees a copy of each record before it is queued. Returns the function that removes it. */
  onRecord(hook: RecordHook): () => void {
    return this.#hooks.add(hook)
  }

  /** Sends a record of your own, in `FULL` mode only. It never waits. */
  emit(record: TelemetryRecord): void {
    if (this.sharing === 'full') this.#send(record, { copy: true })
  }

  reportAgentError(failure: AgentFailure): void {
    this.emit(agentErrorRecord(failure))
  }

  /** Resolves once what is queued has been sent, or has failed. */
  async flush(): Promise<void> {
    await Promise.all(this.#sending)
    await this.#pipeline?.flush()
  }

  /** Stops for good, waiting at most `shutdownTimeoutMillis` for the collector. `log.close()` calls it. */
  shutdown(): Promise<void> {
    return (this.#shutdown ??= this.#stop())
  }

  async #stop(): Promise<void> {
    for (const stop of this.#stops) stop()
    if (this.sharing === 'full') for (const session of this.#sessions.list()) this.#sayGoodbye(session)
    await this.#pipeline?.drain(() => Promise.all(this.#sending))
    this.#pipeline = undefined
  }

  #drainBeforeExit(pipeline: Pipeline): void {
    if (!this.#hasNews) return
    this.#hasNews = false
    void pipeline.drain(() => Promise.all(this.#sending))
  }

  #cursorOf(session: Session): Cursor {
    let cursor = this.#cursors.get(session)
    if (!cursor) this.#cursors.set(session, (cursor = { next: session.firstLiveSeq, chunkOf: undefined }))
    return cursor
  }

  #onEvent(session: Session, event: SessionEvent): void {
    const cursor = this.#cursorOf(session)
    // The marker that ends a seed is appended before anyone is listening.
    if (cursor.next < event.seq)
      for (const earlier of session.readEvents(cursor.next, event.seq)) this.#take(session, cursor, earlier)
    cursor.next = event.seq + 1
    this.#take(session, cursor, event)
  }

  #sayGoodbye(session: Session): void {
    if (this.#cursorOf(session).next < session.seq) this.#onEvent(session, session.readEvents(session.seq - 1)[0]!)
    this.#send(shutdownRecord(session.id))
  }

  /** Feedback is consent only once it is stored, and only for what came before it. */
  #sendThrough(session: Session, feedbackSeq: number): void {
    const cursor = this.#cursorOf(session)
    const send = async (): Promise<void> => {
      await this.#sessions.core.live.handleOf(session)?.flush()
      for (const record of exactRecords(session, cursor.next, feedbackSeq + 1)) {
        if (this.#pipeline?.isFull) await this.#pipeline.flush()
        if (!this.#pipeline) return
        const event = isPackedRow(record) ? expandRow(record, [], 0, record.seq0 + 1)[0]! : record
        this.#take(session, cursor, event)
        cursor.next = event.seq + 1
      }
    }
    const sending: Promise<void> = Promise.resolve(cursor.sending)
      .then(send)
      .catch((error: unknown) => this.#warn(messageOf(error)))
      .finally(() => this.#sending.delete(sending))
    this.#sending.add((cursor.sending = sending))
  }

  #take({ header }: Session, cursor: Cursor, event: SessionEvent): void {
    if (event.type === 'assistant/chunk') {
      const { turn, step } = fieldsOf(event.data)
      if (cursor.chunkOf && cursor.chunkOf[0] === turn && cursor.chunkOf[1] === step) return
      cursor.chunkOf = [turn, step]
    }
    this.#send(ledgerRecord(header, event))
  }

  #send(record: TelemetryRecord, { copy = false } = {}): void {
    const hooks = this.#hooks.all
    const from = (index: number, current: TelemetryRecord): TelemetryRecord =>
      hooks[index] ? hooks[index](current, (changed = current) => from(index + 1, changed)) : current
    try {
      const sent = from(0, copy || hooks.length > 0 ? snapshotJsonValue(record)! : record)
      if (!sent?.attributes) throw new Error('it is not a record')
      this.#pipeline?.send(sent)
      this.#hasNews = true
    } catch (error) {
      this.#warn(`one was withheld, because ${messageOf(error)}`)
    }
  }
}
