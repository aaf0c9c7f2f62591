import type { SessionSnapshot } from '../contract/log.ts'
import type { Scope } from '../contract/scope.ts'
import type { Clause } from '../contract/search-index.ts'
import { quote } from '../events/errors.ts'
import { isSurfaceEvent, type SessionEvent, type SurfaceEvent } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { isUint } from '../events/json.ts'
import { snapshotJsonValue } from '../events/snapshot.ts'
import { checkPageOptions, type PageOptions, turnsFor } from '../projections/paging.ts'
import type { Projections } from '../projections/projections.ts'
import { type FallbackOptions, titleOf, type TitleSnapshot, type TitleState } from '../projections/title-unit.ts'
import { type TranscriptPage, transcriptPage } from '../projections/transcript.ts'
import { foldRecords } from '../session/timeline.ts'
import type { WorkOptions } from '../store/progress.ts'
import { Semaphore } from '../store/queues.ts'
import { subagentFinder } from '../store/relatives.ts'
import type { SessionStore } from '../store/session-store.ts'
import { readTail } from '../store/tails.ts'
import { Corpus, type SessionView } from './corpus.ts'
import { fromStore, queryError } from './errors.ts'
import { eventText } from './event-text.ts'
import { type EventFilter, eventScope, isInScope, type SessionFilter, sessionMatcher } from './filters.ts'
import type { SessionPageRequest } from './page-request.ts'
import {
  type EventRecord,
  newestFirst,
  type SearchHit,
  type SessionRecord,
  type WithProblems,
  withProblems,
} from './records.ts'
import type { SearchQueue } from './search-queue.ts'
import { type EventSearch, Searcher, type SearchOptions, type SearchPage, type SessionSearch } from './searcher.ts'
import { type SessionPage, SessionPages } from './session-pages.ts'
import {
  byId,
  type SessionSummary,
  type StoreTotals,
  Summaries,
  type Summarised,
  type TenantTotals,
} from './summaries.ts'
import { type EventTrace, type SessionTrace, traceEvent, traceSession } from './traces.ts'

export interface QueryOptions extends SearchOptions, FallbackOptions {
  readonly readWindowMax: number
  readonly persistedInspectConcurrency: number
}

export interface EventRef {
  readonly sessionId: string
  readonly seq: number
}

export interface EventWindow {
  readonly session: SessionHeader
  readonly target: SessionEvent
  readonly events: SessionEvent[]
  readonly startSeq: number
  readonly endSeq: number
}

export interface TitleObservation {
  readonly session: SessionHeader
  readonly title?: TitleSnapshot
}

const copyOf = <T>(value: T): T => snapshotJsonValue(value)!

export interface QueryParts {
  readonly sessions: SessionStore
  readonly projections: Projections
  readonly searches: SearchQueue
  within(scope: Scope): SessionQuery
}

/** Reads across live and stored sessions: the object behind `log.query`. Results are copies. */
export class SessionQuery {
  readonly #parts: QueryParts
  readonly #corpus: Corpus
  readonly #searcher: Searcher
  readonly #summaries: Summaries
  readonly #options: QueryOptions

  /** @internal */
  constructor(parts: QueryParts, options: QueryOptions) {
    const { sessions, projections, searches } = parts
    this.#parts = parts
    this.#corpus = new Corpus(sessions)
    this.#searcher = new Searcher(sessions, this.#corpus, searches, options)
    this.#summaries = new Summaries(sessions, this.#corpus, projections, options)
    this.#options = options
  }

  /** @internal The queries that a caller may make: in its session's tenant, or else in this view's, or else in none. */
  forCaller(header: SessionHeader | undefined): { query: SessionQuery; tenant: string | undefined } {
    const { tenant } = header ?? this.#parts.sessions.core.scope ?? {}
    return { query: this.#parts.within({ tenant }), tenant }
  }

  /** Summaries a page at a time, last active first. On a database it reads only the rows that it gives. */
  pageSessions(request: SessionPageRequest = {}, call: WorkOptions = {}): Promise<SessionPage> {
    return new SessionPages(this.#parts.sessions.core, this.#summaries, this.#options).page(request, call)
  }

  /** Newest first. */
  listSessions(signal?: AbortSignal): Promise<WithProblems<SessionRecord>> {
    return this.filterSessions([], signal)
  }

  async filterSessions(filters: readonly SessionFilter[], signal?: AbortSignal): Promise<WithProblems<SessionRecord>> {
    const isWanted = sessionMatcher(filters)
    const records = this.#corpus.recordsOf(await this.#corpus.scan(signal))
    return withProblems(records.filter(isWanted).sort(newestFirst), records.problems)
  }

  /** As `filterSessions`, with each session's title, state, last activity and figures. */
  summarizeSessions(
    filters: readonly SessionFilter[] = [],
    call: WorkOptions = {},
  ): Promise<WithProblems<SessionSummary>> {
    return this.#summaries.list(filters, call)
  }

  /** @internal For a caller that keeps a listing, and knows which of its sessions have changed. */
  summarizeEach(listed: readonly SessionSnapshot[], call: WorkOptions = {}): AsyncGenerator<Summarised> {
    const records = this.#corpus.recordsOf({ sessions: [...listed], problems: [] })
    return this.#summaries.each(records.sort(newestFirst), byId(listed), call)
  }

  /** Statistics and tokens over the sessions. What a fork inherited counts once. */
  totals(filters: readonly SessionFilter[] = [], call: WorkOptions = {}): Promise<StoreTotals> {
    return this.#summaries.totals(filters, call)
  }

  /** The totals of one session together with its subagents, and theirs. */
  async totalsWithSubagents(id: string, call: WorkOptions = {}): Promise<StoreTotals> {
    const { core } = this.#parts.sessions
    await core.live.flushAll()
    const { header } = await core.reader.peek(id)
    const ids = [id, ...(await subagentFinder(core.within({ tenant: header.tenant })))(header)]
    return this.#summaries.totalsOf(await Promise.all(ids.map((each) => core.reader.peek(each))), call)
  }

  /** As `totals`, for each tenant. */
  totalsByTenant(filters: readonly SessionFilter[] = [], call: WorkOptions = {}): Promise<WithProblems<TenantTotals>> {
    return this.#summaries.totalsByTenant(filters, call)
  }

  /** As `transcript`, by id. With a limit, it reads only the turns that the page needs. */
  async readTranscript(id: string, options: PageOptions = {}): Promise<TranscriptPage> {
    checkPageOptions(options)
    const { core } = this.#parts.sessions
    const live = core.live.get(id)
    try {
      if (live?.seq === 0) return []
      await (live ? core.live.handleOf(live)?.flush() : core.pool.drained(id))
      for (let turns = turnsFor(options.limit); ; turns *= 2) {
        const tail = await readTail(core, id, { before: options.before, turns })
        const page = transcriptPage(tail, options, tail.length)
        if (page) return page
      }
    } catch (error) {
      throw fromStore(error)
    }
  }

  /** Every event, checked by a full replay. */
  readSession(id: string): Promise<{ session: SessionHeader; events: SessionEvent[] }> {
    return this.#corpus.read(id, (view) => {
      const events = view.events()
      foldRecords({ records: () => events }, events.length, id)
      return { session: view.header, events: copyOf(events) }
    })
  }

  /** The events that the model sees, in its order. */
  readSurface(
    id: string,
  ): Promise<{ session: SessionHeader; capturedThroughSeq: number | null; events: SurfaceEvent[] }> {
    return this.#corpus.read(id, (view) => {
      const { nodes } = view.timeline.state.surface.view
      const events = new Map<number, SurfaceEvent | undefined>(nodes.map((seq) => [seq, undefined]))
      for (const event of view.unpackedEvents(nodes.reduce((least, seq) => Math.min(least, seq), view.length))) {
        if (isSurfaceEvent(event) && events.has(event.seq)) events.set(event.seq, copyOf(event))
      }
      return {
        session: view.header,
        capturedThroughSeq: view.length > 0 ? view.length - 1 : null,
        events: [...events.values()] as SurfaceEvent[],
      }
    })
  }

  listEvents(id: string): Promise<EventRecord[]> {
    return this.#corpus.read(id, (view) => view.events().map((event) => view.recordOf(event)))
  }

  /** The events that have text and pass the filters. A `text` filter is literal, in any case and spacing. */
  async filterEvents(id: string, filters: readonly EventFilter[]): Promise<(EventRecord & { text: string })[]> {
    const { scope, texts } = eventScope(filters)
    return this.#corpus.read(id, (view) => {
      const found: (EventRecord & { text: string })[] = []
      for (const event of view.unpackedEvents(
        Math.max(0, Math.ceil(scope.seq?.from ?? 0)),
        (scope.seq?.to ?? Infinity) + 1,
      )) {
        const text = eventText(event)
        const record = text ? view.recordOf(event) : undefined
        if (record && isInScope(scope, record) && texts.every((pattern) => pattern.test(text)))
          found.push({ ...record, text })
      }
      return found
    })
  }

  async readEvent(
    { sessionId, seq, before = 0, after = 0 }: EventRef & { before?: number; after?: number },
    signal?: AbortSignal,
  ): Promise<EventWindow> {
    const { readWindowMax } = this.#options
    if (![before, after].every((side) => isUint(side) && side <= readWindowMax)) {
      throw queryError('INVALID_WINDOW', `before and after must be whole numbers up to ${readWindowMax}`)
    }
    const read = (view: SessionView): EventWindow => {
      const target = copyOf(view.at(seq))
      const startSeq = Math.max(0, seq - before)
      const endSeq = Math.min(view.length - 1, seq + after)
      return { session: view.header, target, events: copyOf(view.events(startSeq, endSeq + 1)), startSeq, endSeq }
    }
    return this.#corpus.read(
      sessionId,
      read,
      signal,
      isUint(seq) ? [Math.max(0, seq - before), seq + after + 1] : [0, 0],
    )
  }

  async readTitle(id: string, signal?: AbortSignal): Promise<TitleSnapshot | undefined> {
    return (await this.readTitleSnapshot(id, signal)).title
  }

  async readTitleSnapshot(id: string, signal?: AbortSignal): Promise<TitleObservation> {
    signal?.throwIfAborted()
    const { header, fold } = await this.#parts.projections
      .summaryFold(id, signal)
      .catch((error: unknown) => Promise.reject(fromStore(error, signal)))
    const title = titleOf(fold.stateOf('title') as TitleState, this.#options)
    return { session: { ...header }, ...(title && { title }) }
  }

  /** One result for each distinct id. A session that cannot be read fails no other. */
  async readTitleSnapshots(
    ids: readonly string[],
    signal?: AbortSignal,
  ): Promise<({ sessionId: string } & PromiseSettledResult<TitleObservation>)[]> {
    const distinct = [...new Set(ids)]
    const slots = new Semaphore(this.#options.persistedInspectConcurrency)
    const results = await Promise.allSettled(distinct.map((id) => slots.run(() => this.readTitleSnapshot(id, signal))))
    signal?.throwIfAborted()
    return results.map((result, index) => ({ sessionId: distinct[index]!, ...result }))
  }

  async traceSession(id: string, signal?: AbortSignal): Promise<SessionTrace> {
    const records = await this.listSessions(signal)
    const target = records.find(({ header }) => header.id === id)
    if (target) return traceSession(target, records)
    // Reading it tells a damaged session from a missing one.
    await this.#corpus.read(id, () => {}, signal)
    throw queryError('SESSION_NOT_FOUND', `session ${quote(id)} was not found in this store`)
  }

  traceEvent({ sessionId, seq }: EventRef, signal?: AbortSignal): Promise<EventTrace> {
    return this.#corpus.read(sessionId, (view) => traceEvent(view, seq), signal)
  }

  /** The sessions that match, best first, each with its best event. */
  searchSessions(
    request: SessionSearch,
    call: WorkOptions = {},
  ): Promise<SearchPage<SessionRecord & { bestMatch: SearchHit }>> {
    return this.#searcher.sessions(request, call)
  }

  /** @internal */
  sessionsWithEach(clauses: readonly Clause[]): Promise<Set<string>[]> {
    return this.#searcher.sessionsWithEach(clauses)
  }

  searchEvents(
    request: EventSearch,
    call: WorkOptions = {},
  ): Promise<SearchPage<SearchHit> & { session: SessionHeader }> {
    return this.#searcher.events(request, call)
  }

  /** Builds or updates the search index now, instead of at the next search. */
  updateIndex(call?: WorkOptions): Promise<void> {
    return this.#searcher.updateIndex(call)
  }
}
