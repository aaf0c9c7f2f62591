import { messageOf, quote } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import { isInt } from '../events/json.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import type { StoreProblem } from '../contract/backend.ts'
import { untilAborted } from '../store/abort.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import { Semaphore } from '../store/queues.ts'
import type { Candidate, Clause, IndexSearch, SearchIndex } from '../contract/search-index.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Corpus } from './corpus.ts'
import { Cursor, keyOf } from './cursor.ts'
import { fromStore, queryError, SessionQueryError } from './errors.ts'
import { eventScope, type EventScope, type SearchEventFilter, type SessionFilter, sessionMatcher } from './filters.ts'
import { Indexer } from './indexer.ts'
import { parseQuery, snippetOf } from './matching.ts'
import type { SearchHit, SessionRecord } from './records.ts'

export interface SearchOptions {
  readonly openAt: 'startup' | 'first-search' | 'never'
  readonly defaultLimit: number
  readonly maxLimit: number
  readonly snippetChars: number
}

interface PageRequest {
  readonly query: string
  readonly limit?: number
  readonly cursor?: string
}

export interface SessionSearch extends PageRequest {
  readonly sessionFilters?: readonly SessionFilter[]
  readonly eventFilters?: readonly SearchEventFilter[]
}

export interface EventSearch extends PageRequest {
  readonly sessionId: string
  readonly filters?: readonly SearchEventFilter[]
}

export interface SearchPage<Item> {
  readonly items: Item[]
  readonly nextCursor?: string
  /** The sessions that could not be searched, if any. */
  readonly problems?: StoreProblem[]
}

interface Plan {
  readonly clauses: Clause[]
  readonly scope: EventScope
  readonly limit: number
}

/** Full-text search. The index is made at first use, and brought up to date before each search. */
export class Searcher {
  readonly #sessions: SessionStore
  readonly #corpus: Corpus
  readonly #options: SearchOptions
  readonly #turns = new Semaphore(1)
  readonly #closing = new AbortController()

  constructor(sessions: SessionStore, corpus: Corpus, options: SearchOptions) {
    this.#sessions = sessions
    this.#corpus = corpus
    this.#options = options
    sessions.core.beforeClose(() => {
      this.#closing.abort(queryError('INDEX_FAILED', 'the store is closed'))
      return this.#turns.run(async () => {})
    })
  }

  /** Brings the index up to date now, so that the first search need not. */
  async updateIndex(call: WorkOptions = {}): Promise<void> {
    await this.#withIndex(call.signal, async (index, signal) => {
      const { sessions } = await this.#corpus.scan(signal)
      await this.#catchUp(index, sessions, true, { ...call, signal })
    })
  }

  async sessions(
    request: SessionSearch,
    call: WorkOptions,
  ): Promise<SearchPage<SessionRecord & { bestMatch: SearchHit }>> {
    const { sessionFilters = [], eventFilters = [] } = request
    const plan = this.#plan(request, eventFilters)
    const isWanted = sessionMatcher(sessionFilters)
    const cursor = new Cursor(request.cursor, ['sessions', plan, sessionFilters])
    return this.#withIndex(call.signal, async (index, signal) => {
      const unstored = await this.#storeLiveEvents()
      const listing = await this.#corpus.scan(signal)
      const unread = await this.#catchUp(index, listing.sessions, true, { ...call, signal })
      const all = this.#corpus.recordsOf(listing)
      const records = new Map(
        all.flatMap((record) => (record.persisted && isWanted(record) ? [[record.header.id, record] as const] : [])),
      )
      const sessionIds = records.size < listing.sessions.length ? [...records.keys()] : undefined
      const { items, ...more } = await this.#page(index, plan, cursor, { sessionIds, onePerSession: true })
      const problems = [...unstored, ...all.problems, ...unread]
      return {
        // Another process may have indexed a session that is newer than our listing.
        items: items.flatMap((bestMatch) =>
          records.has(bestMatch.sessionId) ? [{ ...records.get(bestMatch.sessionId)!, bestMatch }] : [],
        ),
        ...more,
        ...(problems.length > 0 && { problems }),
      }
    })
  }

  async events(request: EventSearch, call: WorkOptions): Promise<SearchPage<SearchHit> & { session: SessionHeader }> {
    const { sessionId, filters = [] } = request
    const plan = this.#plan(request, filters)
    return this.#withIndex(call.signal, async (index, signal) => {
      const { header: session, length } = await this.#corpus.read(sessionId, (view) => view, signal, [0, 0])
      const cursor = new Cursor(request.cursor, ['events', plan, sessionId], [session.createdAt, session.cwd])
      if (length === 0) return { session, items: [] }
      const live = this.#sessions.get(sessionId)
      const stored = await Promise.resolve(live && this.#sessions.core.live.handleOf(live)?.flush())
        .then(() => this.#sessions.core.reader.peek(sessionId))
        .catch((error: unknown) => Promise.reject(fromStore(error)))
      const [problem] = await this.#catchUp(index, [stored], false, { ...call, signal })
      if (problem)
        throw queryError(problem.kind === 'damaged' ? 'CORRUPT_SESSION' : 'PERSISTENCE_FAILED', problem.message)
      return { session, ...(await this.#page(index, plan, cursor, { sessionIds: [sessionId], onePerSession: false })) }
    })
  }

  #plan({ query, limit = this.#options.defaultLimit }: PageRequest, filters: readonly SearchEventFilter[]): Plan {
    const { maxLimit } = this.#options
    const clauses = parseQuery(query)
    if (!isInt(limit) || limit < 1 || limit > maxLimit)
      throw queryError('INVALID_LIMIT', `the limit must be from 1 to ${maxLimit}, not ${quote(limit)}`)
    const { scope, texts } = eventScope(filters)
    if (texts.length > 0) throw queryError('INVALID_FILTER', 'a search takes no text filter; put the text in the query')
    return { clauses, scope, limit }
  }

  async #page(
    index: SearchIndex,
    { clauses, scope, limit }: Plan,
    cursor: Cursor,
    more: Pick<IndexSearch, 'sessionIds' | 'onePerSession'>,
  ): Promise<SearchPage<SearchHit>> {
    if (clauses.length === 0) return { items: [] }
    const key = (sessionId: string, seq: number): string => keyOf(more.onePerSession ? sessionId : seq)
    const skip = (sessionId: string, seq: number): boolean =>
      cursor.seen.size > 0 && cursor.seen.has(key(sessionId, seq))
    const found = await index.search({ clauses, ...scope, ...more, limit: cursor.seen.size + limit + 1, skip })
    const toHit = ({ text, ...record }: Candidate): SearchHit => ({
      ...record,
      snippet: snippetOf(text, clauses, this.#options.snippetChars),
    })
    const items = found.slice(0, limit).map(toHit)
    return found.length > limit
      ? { items, nextCursor: cursor.after(items.map(({ sessionId, seq }) => key(sessionId, seq))) }
      : { items }
  }

  #catchUp(
    index: SearchIndex,
    listed: readonly SessionSnapshot[],
    isWholeStore: boolean,
    call: WorkOptions,
  ): Promise<StoreProblem[]> {
    return new Indexer(this.#sessions.core.reader, index).catchUp(listed, { isWholeStore, ...call })
  }

  /** The index is never ahead of the log, so what live sessions have not stored yet is stored first. */
  async #storeLiveEvents(): Promise<StoreProblem[]> {
    const problems: StoreProblem[] = []
    const flushes = this.#sessions.list().map((session) =>
      this.#sessions.core.live
        .handleOf(session)
        ?.flush()
        .catch((error: unknown) => problems.push(problemFrom(session.id, error))),
    )
    await Promise.all(flushes)
    return problems
  }

  async #withIndex<T>(
    outer: AbortSignal | undefined,
    use: (index: SearchIndex, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    if (this.#options.openAt === 'never')
      throw queryError('SEARCH_DISABLED', `search is off, because openAt is 'never'`)
    const signal = outer ? AbortSignal.any([outer, this.#closing.signal]) : this.#closing.signal
    try {
      await this.#turns.enter(signal)
      const run = async (): Promise<T> => {
        const index = await this.#sessions.core.backend.openSearchIndex()
        return use(index, signal).catch((error: unknown) =>
          index.discardIfDamaged(error) ? use(index, signal) : Promise.reject(error),
        )
      }
      return await untilAborted(
        run().finally(() => this.#turns.leave()),
        outer,
      )
    } catch (error) {
      if (outer?.aborted) throw queryError('ABORTED', 'the search was cancelled', outer.reason)
      throw error instanceof SessionQueryError
        ? error
        : queryError('INDEX_FAILED', `the search index failed: ${messageOf(error)}`, error)
    }
  }
}
