import { quote } from '../events/errors.ts'
import { isSurfaceType, type SessionEvent } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { isUint } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { readEvents } from '../session/event-log.ts'
import type { Timeline } from '../session/timeline.ts'
import type { Listing } from '../contract/backend.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { EventSurface } from '../contract/search-index.ts'
import { untilAborted } from '../store/abort.ts'
import type { SessionStore } from '../store/session-store.ts'
import { fromStore, queryError } from './errors.ts'
import { type EventRecord, type SessionRecord, type WithProblems, withProblems } from './records.ts'

export const surfaceOf = (type: string, seq: number, nodes: ReadonlySet<number>): EventSurface =>
  !isSurfaceType(type) ? 'log-only' : nodes.has(seq) ? 'current' : 'shadowed'

/** One session's events at one instant. */
export class SessionView {
  readonly header: SessionHeader
  readonly length: number
  readonly timeline: Timeline
  #nodes: ReadonlySet<number> | undefined

  constructor(header: SessionHeader, timeline: Timeline) {
    this.header = { ...header }
    this.length = timeline.state.seq
    this.timeline = timeline
  }

  events(from = 0, to = this.length): SessionEvent[] {
    return readEvents(this.timeline.log, from, Math.min(to, this.length))
  }

  /** Every event that is not a chunk, and perhaps some that are. */
  *unpackedEvents(from = 0, to = this.length): Generator<SessionEvent> {
    for (const record of this.timeline.log.records(from, Math.min(to, this.length), { skipChunks: true }))
      if (!isPackedRow(record)) yield record
  }

  at(seq: number): SessionEvent {
    if (isUint(seq) && seq < this.length) return this.events(seq, seq + 1)[0]!
    throw queryError('EVENT_NOT_FOUND', `session ${quote(this.header.id)} has no event ${quote(seq)}`)
  }

  recordOf({ seq, type, time }: SessionEvent): EventRecord {
    this.#nodes ??= new Set(this.timeline.state.surface.view.nodes)
    return { sessionId: this.header.id, seq, type, time, surface: surfaceOf(type, seq, this.#nodes) }
  }
}

const identityOf = ({
  version,
  createdAt,
  cwd,
  parentSession,
  seedLength,
  delegationDepth = 0,
}: SessionHeader): string => JSON.stringify([version, createdAt, cwd, parentSession, seedLength, delegationDepth])

const conflictOver = (id: string): string => `the live session ${quote(id)} is not the one that is stored under its id`

/** Live and stored sessions as one set. A live session wins over its stored self. */
export class Corpus {
  readonly #sessions: SessionStore

  constructor(sessions: SessionStore) {
    this.#sessions = sessions
  }

  async scan(signal?: AbortSignal): Promise<Listing> {
    return this.#sessions.persistence.scan(signal).catch((error: unknown) => Promise.reject(fromStore(error, signal)))
  }

  /** In no set order. */
  recordsOf({ sessions, problems: unlisted }: Listing): WithProblems<SessionRecord> {
    const problems = [...unlisted]
    const live = new Map(this.#sessions.list().map(({ id, header }) => [id, header]))
    const records = sessions.map(({ header }): SessionRecord => {
      const own = live.get(header.id)
      if (!own) return { header: { ...header }, live: false, persisted: true }
      live.delete(header.id)
      const persisted = identityOf(own) === identityOf(header)
      if (!persisted)
        problems.push({ path: header.id, sessionId: header.id, kind: 'ignored', message: conflictOver(header.id) })
      return { header: { ...own }, live: true, persisted }
    })
    for (const header of live.values()) records.push({ header: { ...header }, live: true, persisted: false })
    return withProblems(records, problems)
  }

  /** Reads a session, or only a range of its events. A stored one that crashed shows the events that would close its turn. */
  async read<T>(
    id: string,
    use: (view: SessionView) => T,
    signal?: AbortSignal,
    [from, to] = [0, Infinity],
  ): Promise<T> {
    signal?.throwIfAborted()
    try {
      const live = this.#sessions.get(id)
      if (live) {
        if (!this.#sessions.core.live.handleOf(live)?.writer?.point) await this.#checkNoRival(live.header)
        await live.timeline.log.fetch(from, to)
        return use(new SessionView(live.header, live.timeline))
      }
      const { reader } = this.#sessions.core
      const reading = reader.withLog(id, async (log) => {
        const { header, timeline, closers } = await reader.read(log, { signal })
        await timeline.log.fetch(from, to)
        return use(new SessionView(header, timeline.addOwn(closers)))
      })
      return await untilAborted(reading, signal)
    } catch (error) {
      throw fromStore(error, signal)
    }
  }

  async #checkNoRival(header: SessionHeader): Promise<void> {
    const stored = await this.#sessions.core.reader.peek(header.id).catch((error: unknown) => {
      if (!(error instanceof SessionNotFoundError)) throw error
    })
    if (stored && identityOf(stored.header) !== identityOf(header))
      throw queryError('SOURCE_CONFLICT', conflictOver(header.id))
  }
}
