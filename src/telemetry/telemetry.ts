import { codeOf, messageOf } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { expandRow, isPackedRow } from '../events/packed-rows.ts'
import { snapshotJsonValue } from '../events/snapshot.ts'
import { exactRecords } from '../session/event-log.ts'
import { coreOf, type Session } from '../session/session.ts'
import { beforeExit } from '../store/exit-flush.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Warn } from '../store/warnings.ts'
import { type AgentFailure, agentErrorRecord, ledgerRecord, shutdownRecord, type TelemetryRecord } from './records.ts'
import { exportSettings, type TelemetryMode, telemetryMode, type TelemetryOptions } from './settings.ts'

export interface Pipeline {
  readonly isFull: boolean
  /** Never waits. */
  send(record: TelemetryRecord): void
  flush(): Promise<void>
  /** Waits for the work and then for the queue, until the shutdown deadline at most. */
  drain(work: () => Promise<unknown>): Promise<void>
}

/** Returns the record to send. `next` runs the later hooks. A throw withholds the record. */
export type RecordHook = (
  record: TelemetryRecord,
  next: (record?: TelemetryRecord) => TelemetryRecord,
) => TelemetryRecord

export interface TelemetryPlan {
  readonly mode: TelemetryMode
  readonly pipeline?: Pipeline
  readonly warn: (reason: string) => void
}

interface Cursor {
  /** The first event that has not been looked at. */
  next: number
  /** The last step whose first chunk was taken. */
  chunkOf: readonly [turn: unknown, step: unknown] | undefined
  sending?: Promise<void>
}

const SHARING = { FULL: 'full', FEEDBACK_ONLY: 'feedback-only', DISABLED: 'disabled' } as const
const PACKAGES =
  '@opentelemetry/api @opentelemetry/resources @opentelemetry/sdk-logs@0.223 @opentelemetry/exporter-logs-otlp-http@0.223'

/** Checks the options and loads the SDK if they ask for it. It comes before the store is opened. */
export async function planTelemetry(options: TelemetryOptions, onWarning: Warn): Promise<TelemetryPlan> {
  const mode = telemetryMode(options).value
  const told = new Set<string>()
  const warn = (reason: string): void => {
    if (told.size < 20 && !told.has(reason))
      onWarning({ code: 'TURNLOG_TELEMETRY_LOST', message: `telemetry records were not sent: ${reason}` })
    if (told.size < 20) told.add(reason)
  }
  if (mode === 'DISABLED') return { mode, warn }
  const settings = exportSettings(options)
  const { OtlpPipeline } = await import('./otlp-pipeline.ts').catch((cause: unknown) => {
    throw codeOf(cause) === 'ERR_MODULE_NOT_FOUND'
      ? new Error(`telemetry needs: npm install ${PACKAGES}`, { cause })
      : cause
  })
  return { mode, warn, pipeline: await OtlpPipeline.start(settings, warn) }
}

/** Sends sessions' events to a collector: the object behind `log.telemetry`. */
export class SessionTelemetry {
  readonly sharing: (typeof SHARING)[TelemetryMode]
  readonly #sessions: SessionStore
  readonly #warn: (reason: string) => void
  readonly #cursors = new WeakMap<Session, Cursor>()
  readonly #sending = new Set<Promise<void>>()
  readonly #stops: (() => void)[] = []
  #pipeline: Pipeline | undefined
  #hooks: readonly { hook: RecordHook }[] = []
  #hasNews = false
  #shutdown: Promise<void> | undefined

  constructor(sessions: SessionStore, { mode, pipeline, warn }: TelemetryPlan) {
    this.sharing = SHARING[mode]
    this.#sessions = sessions
    this.#pipeline = pipeline
    this.#warn = warn
    if (!pipeline) return
    sessions.beforeClose(() => this.shutdown())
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
      sessions.on('session/event', (session, event) => this.#hear(session, event)),
      sessions.on('session/disposed', (session) => this.#sayGoodbye(session)),
    )
  }

  /** Adds a synchronous hook that sees a copy of each record before it is queued. Returns the function that removes it. */
  onRecord(hook: RecordHook): () => void {
    const entry = { hook }
    this.#hooks = [...this.#hooks, entry]
    return () => {
      this.#hooks = this.#hooks.filter((other) => other !== entry)
    }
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

  #hear(session: Session, event: SessionEvent): void {
    const cursor = this.#cursorOf(session)
    // The marker that ends a seed is appended before anyone is listening.
    if (cursor.next < event.seq)
      for (const earlier of session.readEvents(cursor.next, event.seq)) this.#take(session, cursor, earlier)
    cursor.next = event.seq + 1
    this.#take(session, cursor, event)
  }

  #sayGoodbye(session: Session): void {
    if (this.#cursorOf(session).next < session.seq) this.#hear(session, session.readEvents(session.seq - 1)[0]!)
    this.#send(shutdownRecord(session.id))
  }

  /** Feedback is consent only once it is stored, and only for what came before it. */
  #sendThrough(session: Session, feedbackSeq: number): void {
    const cursor = this.#cursorOf(session)
    const send = async (): Promise<void> => {
      await this.#sessions.writerOf(session)?.flush()
      for (const record of exactRecords(coreOf(session).timeline.log, cursor.next, feedbackSeq + 1)) {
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
    const hooks = this.#hooks
    const from = (index: number, current: TelemetryRecord): TelemetryRecord =>
      hooks[index] ? hooks[index].hook(current, (changed = current) => from(index + 1, changed)) : current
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
