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
import type { DeltaData, StorageRecord } from '../events/packed-rows.ts'
import { snapshotDelta } from '../events/record-list.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { readEvents, type RecordHint } from './event-log.ts'
import { checkInStep, type Lifecycle } from './lifecycle.ts'
import { aboutEvent } from './log-state.ts'
import { type AppendOptions, newEvent } from './new-event.ts'
import { deriveEventMessage, type SurfaceNode, type SurfaceView } from './surface.ts'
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
  beforeNextBatch(append: () => void): void
  flush(): Promise<unknown>
  release(): Promise<void>
  detach(): void
}

export interface SessionOrigin {
  /** True for a seed, a fork or a stored log, even an empty one. */
  readonly isSeeded: boolean
  readonly recovery?: Recovery
  /** Earlier events are on another machine, and must be fetched before they are read. */
  readonly lacksHistory?: boolean
}

type OptionsFor<Type> = Type extends SurfaceEventType
  ? [options: SurfaceMarks & Pick<AppendOptions, 'ignorable'>]
  : [options?: Pick<AppendOptions, 'ignorable'>]

/** One conversation: an append-only list of events, and what the model sees of them. */
export class Session implements AsyncDisposable {
  readonly header: SessionHeader
  /** How many events the session began with. */
  readonly firstLiveSeq: number
  /** @internal Whether it was resumed without its earlier events. */
  readonly lacksHistory: boolean
  readonly #timeline: Timeline
  readonly #recovery: Recovery | undefined
  #host: SessionHost | undefined
  /** Once the session is released, an append would be lost, so it is refused. */
  #isReleased = false
  #isPublishing = false
  #watcher: ((event: SessionEvent) => void) | undefined
  /** Weak, so that one look at `events` does not keep the whole log in memory. */
  #events: WeakRef<readonly SessionEvent[]> | undefined

  private constructor(
    header: SessionHeader,
    timeline: Timeline,
    { isSeeded, recovery, lacksHistory = false }: SessionOrigin,
  ) {
    this.lacksHistory = lacksHistory
    this.header = header
    this.#timeline = timeline
    this.#recovery = recovery
    this.firstLiveSeq = this.seq
    const endsInMarker = this.seq > 0 && timeline.state.endSeedSeq === this.seq - 1
    if (isSeeded && !endsInMarker) timeline.markEndOfSeed()
  }

  /** @internal A session that goes on from a timeline. */
  static around(header: SessionHeader, timeline: Timeline, origin: SessionOrigin): Session {
    return new Session(header, timeline, origin)
  }

  /** A session that belongs to no store. The seed and the header are copied. */
  static create(id: string, seed?: readonly SessionEvent[], header?: SessionMeta | SessionHeader): Session {
    const checked = createHeader(id, header)
    return new Session(checked, new Timeline(id).extend(copyEvents(seed ?? [])), { isSeeded: seed !== undefined })
  }

  /** As `create`, but it takes the events over and freezes them in place. */
  static fromRestore(id: string, seed: readonly SessionEvent[], header: SessionHeader): Session {
    if (header.id !== id) refuse(`the header's id ${quote(header.id)} is not ${quote(id)}`)
    return new Session(snapshotHeader(header), new Timeline(id).extend(seed), { isSeeded: true })
  }

  get id(): string {
    return this.header.id
  }

  /** The seq of the next event. */
  get seq(): number {
    return this.#timeline.state.seq
  }

  /** The number that the next `turn/start` must have. */
  get nextTurn(): number {
    return this.#timeline.state.lifecycle.turn + 1
  }

  /** What was mended when the session was resumed; `undefined` if it had stopped cleanly. */
  get recovery(): Recovery | undefined {
    return this.#recovery
  }

  get surface(): SurfaceView {
    return this.#timeline.state.surface.view
  }

  /** Every event. This unpacks the whole log; `readEvents` is cheaper for a part of it. */
  get events(): readonly SessionEvent[] {
    const known = this.#events?.deref()
    if (known?.length === this.seq) return known
    const events = Object.freeze(readEvents(this.#timeline.log, known?.length ?? 0, this.seq, [...(known ?? [])]))
    this.#events = new WeakRef(events)
    return events
  }

  /** The events from seq `from` up to, but not including, seq `to`. */
  readEvents(from: number, to: number = this.seq): SessionEvent[] {
    if (!isUint(from) || !(to >= 0)) refuse(`cannot read events from ${quote(from)} to ${quote(to)}`)
    return readEvents(this.#timeline.log, from, Math.min(to, this.seq))
  }

  /** Fetches the earlier events of a session that was resumed from PostgreSQL with `history: false`. */
  loadHistory(from = 0): Promise<void> {
    return this.#timeline.log.fetch(from, this.seq)
  }

  /** Checks, copies and freezes an event, adds it, and calls the listeners. A refusal changes nothing. */
  append<Type extends SessionEventType>(
    type: Type,
    data: SessionEventMap[Type],
    ...options: OptionsFor<Type>
  ): SessionEvent<Type>
  append(type: string, data: JsonValue, options: { readonly ignorable: true }): Envelope
  append(type: string, data: unknown, options?: AppendOptions): Envelope {
    const event = this.#commit(type, data, options)
    const host = this.#host
    if (host === undefined) return event
    this.#isPublishing = true
    try {
      this.#watcher?.(event as SessionEvent)
      host.appended(event as SessionEvent)
    } finally {
      this.#isPublishing = false
    }
    return event
  }

  /** What the model sees: a new array of shared, frozen messages. */
  deriveMessages(): Message[] {
    return this.#timeline.state.surface.messages()
  }

  deriveEventMessage(event: SessionEvent): Message | null {
    return deriveEventMessage(event)
  }

  requestHeader(): RequestHeader | undefined {
    return deepFreeze(this.#timeline.state.requestHeader)
  }

  requestContext(): SessionEventMap['request/context'] | undefined {
    return deepFreeze(this.#timeline.state.requestContext)
  }

  /** Releases a live session, as `sessions.release` does. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#host?.release()
  }

  /** @internal For the session's owner: hears each event that is appended, and no other session's. It cannot append. */
  watch(watcher: (event: SessionEvent) => void): void {
    this.#watcher = watcher
  }

  /** @internal Makes the session live in a store. */
  attach(host: SessionHost): void {
    this.#host = host
    this.#isReleased = false
  }

  /** @internal A session that is only detached still takes appends, which no store keeps. */
  detach(): void {
    this.#host = undefined
  }

  /** @internal */
  refuseAppends(): void {
    this.#isReleased = true
  }

  /** @internal */
  get isReleased(): boolean {
    return this.#isReleased
  }

  /** @internal False once it is released, and inside a `session/event` listener. */
  get canAppend(): boolean {
    return !this.#isReleased && !this.#isPublishing
  }

  /** @internal */
  get host(): SessionHost | undefined {
    return this.#host
  }

  /** @internal The events together with their fold. */
  get timeline(): Timeline {
    return this.#timeline
  }

  /** @internal The turn, step and calls that are open. */
  get lifecycle(): Lifecycle {
    return this.#timeline.state.lifecycle
  }

  /** @internal */
  get surfaceNodes(): readonly SurfaceNode[] {
    return this.#timeline.state.surface.nodes
  }

  /** @internal The events in `[from, to)` as they are stored, with runs of deltas still packed. */
  records(from: number, to: number = this.seq, hint?: RecordHint): Iterable<StorageRecord> {
    return this.#timeline.log.records(from, to, hint)
  }

  #commit(type: string, data: unknown, options: AppendOptions | undefined): Envelope {
    const { state, log } = this.#timeline
    try {
      if (this.#isPublishing) refuse('a session/event listener cannot append to the session that it is hearing from')
      if (this.#isReleased) refuse(`session ${quote(this.id)} was released; resume or acquire it again to append`)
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
    const { state, log } = this.#timeline
    checkInStep(state.lifecycle, data.turn, data.step)
    const seq = state.seq++
    const time = (state.lastTime = Date.now())
    log.tail.addDelta(seq, time, data)
    return Object.freeze({ type: 'assistant/chunk', seq, time, data })
  }
}
