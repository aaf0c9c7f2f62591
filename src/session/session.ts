import { quote, refuse } from '../events/errors.ts'
import type {
  Envelope,
  SessionEvent,
  SessionEventMap,
  SessionEventType,
  SurfaceEventType,
  SurfaceMarks,
} from '../events/event.ts'
import { createHeader, type SessionHeader, type SessionMeta, snapshotHeader } from '../events/header.ts'
import { deepFreeze, isUint, type JsonValue } from '../events/json.ts'
import type { DeltaData } from '../events/packed-rows.ts'
import { snapshotDelta } from '../events/record-list.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { readEvents } from './event-log.ts'
import { checkInStep } from './lifecycle.ts'
import { aboutEvent } from './log-state.ts'
import { type AppendOptions, newEvent } from './new-event.ts'
import { deriveEventMessage, type SurfaceView } from './surface.ts'
import { copyEvents, Timeline } from './timeline.ts'

/** Bytes at the end of a log that a crash left incomplete. */
export interface TornTail {
  readonly offset: number
  readonly length: number
  /** Where the bytes were put before they were cut off. Absent if the log was only read. */
  readonly keptAt?: string
}

/** What resuming had to mend. */
export interface Recovery {
  /** The events that closed the turn in which the last owner died. */
  readonly closers: readonly SessionEvent[]
  readonly tornTail?: TornTail
}

/** The store that a live session belongs to. */
export interface SessionHost {
  appended(event: SessionEvent): void
  flush(): Promise<unknown>
  release(): Promise<void>
  detach(): void
}

/** The part of a session that its store works on. It is not public. */
export interface SessionCore {
  readonly timeline: Timeline
  host?: SessionHost
  /** Set once the session is released: an append would be lost without a word. */
  isReleased?: boolean
  recovery?: Recovery
  /** Earlier events must be fetched before they are read. */
  isHistoryRemote?: boolean
}

type OptionsFor<Type> = Type extends SurfaceEventType
  ? [options: SurfaceMarks & Pick<AppendOptions, 'ignorable'>]
  : [options?: Pick<AppendOptions, 'ignorable'>]

export let coreOf: (session: Session) => SessionCore
/** A session that goes on from a timeline. `isSeeded` means a seed, a fork or a stored log, even an empty one. */
export let sessionAround: (header: SessionHeader, timeline: Timeline, options: { isSeeded: boolean }) => Session

/** One conversation: an append-only list of events, and what the model sees of them. */
export class Session implements AsyncDisposable {
  readonly header: SessionHeader
  /** How many events the session began with. */
  readonly firstLiveSeq: number
  readonly #core: SessionCore
  #isPublishing = false
  /** Weak, so that one look at `events` does not keep the whole log in memory. */
  #events: WeakRef<readonly SessionEvent[]> | undefined

  static {
    coreOf = (session) => session.#core
    sessionAround = (header, timeline, { isSeeded }) => new Session(header, timeline, isSeeded)
  }

  private constructor(header: SessionHeader, timeline: Timeline, isSeeded: boolean) {
    this.header = header
    this.#core = { timeline }
    this.firstLiveSeq = this.seq
    const endsInMarker = this.seq > 0 && timeline.state.endSeedSeq === this.seq - 1
    if (isSeeded && !endsInMarker) timeline.markEndOfSeed()
  }

  /** A session that belongs to no store. The seed and the header are copied. */
  static create(id: string, seed?: readonly SessionEvent[], header?: SessionMeta | SessionHeader): Session {
    return new Session(createHeader(id, header), new Timeline(id).extend(copyEvents(seed ?? [])), seed !== undefined)
  }

  /** As `create`, but it takes the events over and freezes them in place. */
  static fromRestore(id: string, seed: readonly SessionEvent[], header: SessionHeader): Session {
    if (header.id !== id) refuse(`the header's id ${quote(header.id)} is not ${quote(id)}`)
    return new Session(snapshotHeader(header), new Timeline(id).extend(seed), true)
  }

  get id(): string {
    return this.header.id
  }

  /** The seq of the next event. */
  get seq(): number {
    return this.#core.timeline.state.seq
  }

  /** The number that the next `turn/start` must have. */
  get nextTurn(): number {
    return this.#core.timeline.state.lifecycle.turn + 1
  }

  /** What was mended when the session was resumed; `undefined` if it had stopped cleanly. */
  get recovery(): Recovery | undefined {
    return this.#core.recovery
  }

  get surface(): SurfaceView {
    return this.#core.timeline.state.surface.view
  }

  /** Every event. This unpacks the whole log; `readEvents` is cheaper for a part of it. */
  get events(): readonly SessionEvent[] {
    const known = this.#events?.deref()
    if (known?.length === this.seq) return known
    const events = Object.freeze(readEvents(this.#core.timeline.log, known?.length ?? 0, this.seq, [...(known ?? [])]))
    this.#events = new WeakRef(events)
    return events
  }

  /** The events from seq `from` up to, but not including, seq `to`. */
  readEvents(from: number, to: number = this.seq): SessionEvent[] {
    if (!isUint(from) || !(to >= 0)) refuse(`cannot read events from ${quote(from)} to ${quote(to)}`)
    return readEvents(this.#core.timeline.log, from, Math.min(to, this.seq))
  }

  /** Fetches the earlier events of a session that was resumed from PostgreSQL with `history: false`. */
  loadHistory(from = 0): Promise<void> {
    return this.#core.timeline.log.fetch(from, this.seq)
  }

  /** Checks, copies and freezes an event, adds it, and tells the listeners. A refusal changes nothing. */
  append<Type extends SessionEventType>(
    type: Type,
    data: SessionEventMap[Type],
    ...options: OptionsFor<Type>
  ): SessionEvent<Type>
  append(type: string, data: JsonValue, options: { readonly ignorable: true }): Envelope
  append(type: string, data: unknown, options?: AppendOptions): Envelope {
    const event = this.#commit(type, data, options)
    const { host } = this.#core
    if (host === undefined) return event
    this.#isPublishing = true
    try {
      host.appended(event as SessionEvent)
    } finally {
      this.#isPublishing = false
    }
    return event
  }

  /** What the model sees: a new array of shared, frozen messages. */
  deriveMessages(): Message[] {
    return this.#core.timeline.state.surface.messages()
  }

  deriveEventMessage(event: SessionEvent): Message | null {
    return deriveEventMessage(event)
  }

  requestHeader(): RequestHeader | undefined {
    return deepFreeze(this.#core.timeline.state.requestHeader)
  }

  requestContext(): SessionEventMap['request/context'] | undefined {
    return deepFreeze(this.#core.timeline.state.requestContext)
  }

  /** Releases a live session, as `sessions.release` does. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#core.host?.release()
  }

  #commit(type: string, data: unknown, options: AppendOptions | undefined): Envelope {
    const { state, log } = this.#core.timeline
    try {
      if (this.#isPublishing) refuse('a session/event listener cannot append to the session that it is hearing from')
      if (this.#core.isReleased) refuse(`session ${quote(this.id)} was released; resume or acquire it again to append`)
      const delta = type === 'assistant/chunk' && options === undefined ? snapshotDelta(data) : undefined
      if (delta !== undefined) return this.#commitDelta(delta)
      const event = newEvent(state, type, data, options)
      state.apply(event)
      log.tail.pack(event as SessionEvent)
      return event
    } catch (error) {
      throw aboutEvent(error, type, state.seq)
    }
  }

  /** Nearly every event is a delta. Its shape is already known to be right, and it changes no state. */
  #commitDelta(data: DeltaData): Envelope {
    const { state, log } = this.#core.timeline
    checkInStep(state.lifecycle, data.turn, data.step)
    const seq = state.seq++
    const time = (state.lastTime = Date.now())
    log.tail.addDelta(seq, time, data)
    return Object.freeze({ type: 'assistant/chunk', seq, time, data })
  }
}
