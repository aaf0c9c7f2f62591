import type { Listing, StoreProblem } from '../contract/backend.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import type { Candidate, Clause, IndexSearch, SearchIndex } from '../contract/search-index.ts'
import { quote } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import { isInt } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Corpus } from './corpus.ts'
import { Cursor, keyOf } from './cursor.ts'
import { fromStore, queryError } from './errors.ts'
import { searchText } from './event-text.ts'
import { eventScope, type EventScope, type SearchEventFilter, type SessionFilter, sessionMatcher } from './filters.ts'
import { CURRENT_STATE, Indexer } from './indexer.ts'
import { parseQuery, scorerOf, snippetOf } from './matching.ts'
import type { SearchHit, SessionRecord } from './records.ts'
import type { SearchQueue } from './search-queue.ts'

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
  /** Present if this process may not write the index, and some sessions have changed since it was updated. */
  readonly isBehind?: true
}

interface CaughtUp {
  readonly problems: StoreProblem[]
  readonly isBehind: boolean
  /** Given if it had to be read. */
  readonly listing?: Listing
}

type Found = { readonly hit: SearchHit; readonly header: SessionHeader | undefined }

interface Plan {
  readonly clauses: Clause[]
  readonly scope: EventScope
  readonly limit: number
}

const MOST_SESSIONS = 2 ** 31 - 1

/** A key that is ignored, such as `tenant`, would give more than was asked for. */
function checkKeys(request: PageRequest, own: readonly string[]): void {
  const known = ['query', ...own, 'limit', 'cursor']
  const [unknown] = Object.entries(request).find(([key, value]) => value !== undefined && !known.includes(key)) ?? []
  if (unknown !== undefined)
    throw queryError('INVALID_FILTER', `this search takes ${known.join(', ')}, not ${quote(unknown)}`)
}

/** Full-text search. The index is made at first use, and brought up to date before each search. */
export class Searcher {
  readonly #sessions: SessionStore
  readonly #corpus: Corpus
  readonly #options: SearchOptions
  readonly #queue: SearchQueue

  constructor(sessions: SessionStore, corpus: Corpus, queue: SearchQueue, options: SearchOptions) {
    this.#sessions = sessions
    this.#corpus = corpus
    this.#queue = queue
    this.#options = options
  }

  /** Brings the index up to date now, so that the next search need not. */
  async updateIndex(call: WorkOptions = {}): Promise<void> {
    await this.#queue.run(this.#sessions.core, call.signal, async (index, signal) => {
      if ((await this.#catchUp(index, { ...call, signal })).isBehind)
        throw queryError('INDEX_FAILED', 'the search index is behind, and this connection may only read')
    })
  }

  async sessions(
    request: SessionSearch,
    call: WorkOptions,
  ): Promise<SearchPage<SessionRecord & { bestMatch: SearchHit }>> {
    const { sessionFilters = [], eventFilters = [] } = request
    checkKeys(request, ['sessionFilters', 'eventFilters'])
    const plan = this.#plan(request, eventFilters)
    const isWanted = sessionMatcher(sessionFilters)
    const cursor = new Cursor(request.cursor, ['sessions', plan, sessionFilters])
    return this.#queue.run(this.#sessions.core, call.signal, async (index, signal) => {
      const unstored = await this.#storeLiveEvents()
      const caughtUp = await this.#catchUp(index, { ...call, signal })
      const listing = caughtUp.listing ?? (sessionFilters.length > 0 ? await this.#corpus.scan(signal) : undefined)
      const listed = listing && this.#corpus.recordsOf(listing)
      const wanted = listed?.filter((record) => record.persisted && isWanted(record))
      const sessionIds =
        wanted && wanted.length < listing!.sessions.length ? wanted.map(({ header }) => header.id) : undefined
      const { items, ...more } = await this.#page(index, plan, cursor, { sessionIds, onePerSession: true })

      const headers = items.flatMap(({ header }) => (header ? [{ header, revision: '' }] : []))
      const known =
        wanted ?? this.#corpus.recordsOf({ sessions: headers, problems: [] }).filter(({ persisted }) => persisted)
      const records = new Map(known.map((record) => [record.header.id, record]))
      const problems = [...unstored, ...(listed?.problems ?? []), ...caughtUp.problems]
      return {
        // Another process may have indexed a session that is newer than our listing.
        items: items.flatMap(({ hit }) =>
          records.has(hit.sessionId) ? [{ ...records.get(hit.sessionId)!, bestMatch: hit }] : [],
        ),
        ...more,
        ...(problems.length > 0 && { problems }),
        ...(caughtUp.isBehind && { isBehind: true }),
      }
    })
  }

  /** For each clause, the sessions in which a prompt or an answer has ever had it. No text is fetched. */
  sessionsWithEach(clauses: readonly Clause[]): Promise<Set<string>[]> {
    return this.#queue.run(this.#sessions.core, undefined, async (index, signal) => {
      await this.#storeLiveEvents()
      await this.#catchUp(index, { signal })
      const found = clauses.map(() => new Set<string>())
      for (const [place, clause] of clauses.entries())
        await index.search({
          clauses: [clause],
          score: scorerOf([clause]),
          types: ['user/message', 'assistant/message'],
          onePerSession: true,
          limit: MOST_SESSIONS,
          skip: (id) => !!found[place]!.add(id),
        })
      return found
    })
  }

  async events(request: EventSearch, call: WorkOptions): Promise<SearchPage<SearchHit> & { session: SessionHeader }> {
    const { sessionId, filters = [] } = request
    checkKeys(request, ['sessionId', 'filters'])
    const { core } = this.#sessions
    const plan = this.#plan(request, filters)
    return this.#queue.run(core, call.signal, async (index, signal) => {
      const { header: session, length } = await this.#corpus.read(sessionId, (view) => view, signal, [0, 0])
      const cursor = new Cursor(request.cursor, ['events', plan, sessionId], [session.createdAt, session.cwd])
      if (length === 0) return { session, items: [] }
      const live = this.#sessions.get(sessionId)
      const stored = await Promise.resolve(live && core.live.handleOf(live)?.flush())
        .then(() => core.reader.peek(sessionId))
        .catch((error: unknown) => Promise.reject(fromStore(error)))
      const { problems, isBehind } = await this.#catchUpOne(index, stored, { ...call, signal })
      const [problem] = problems
      if (problem)
        throw queryError(problem.kind === 'damaged' ? 'CORRUPT_SESSION' : 'PERSISTENCE_FAILED', problem.message)
      const { items, ...more } = await this.#page(index, plan, cursor, {
        sessionIds: [sessionId],
        onePerSession: false,
      })
      return { session, items: items.map(({ hit }) => hit), ...more, ...(isBehind && { isBehind: true }) }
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
  ): Promise<SearchPage<Found>> {
    if (clauses.length === 0) return { items: [] }
    const key = (sessionId: string, seq: number): string => keyOf(more.onePerSession ? sessionId : seq)
    const skip = (sessionId: string, seq: number): boolean =>
      cursor.seen.size > 0 && cursor.seen.has(key(sessionId, seq))
    const score = scorerOf(clauses)
    const found = await index.search({ clauses, ...scope, ...more, limit: cursor.seen.size + limit + 1, skip, score })
    const toFound = ({ content, header, ...record }: Candidate): Found => {
      const text = typeof content === 'string' ? content : isPackedRow(content) ? '' : searchText(content)
      return { header, hit: { ...record, snippet: snippetOf(text, clauses, this.#options.snippetChars) } }
    }
    const items = found.slice(0, limit).map(toFound)
    return found.length > limit
      ? { items, nextCursor: cursor.after(items.map(({ hit }) => key(hit.sessionId, hit.seq))) }
      : { items }
  }

  /** Indexes what has changed in this view. An index that keeps a record of that spares a listing. */
  async #catchUp(index: SearchIndex, call: WorkOptions): Promise<CaughtUp> {
    const { reader, scope } = this.#sessions.core
    const indexer = new Indexer(reader, index)
    if (!index.backlog) {
      const listing = await this.#corpus.scan(call.signal)
      return {
        listing,
        isBehind: false,
        problems: await indexer.catchUp(listing.sessions, { ...call, covers: { scope } }),
      }
    }
    const sessions = await index.backlog(scope, CURRENT_STATE)
    if (sessions.length === 0 || (await index.isReadOnly?.())) return { problems: [], isBehind: sessions.length > 0 }
    return { problems: await indexer.catchUp(sessions, call), isBehind: false }
  }

  async #catchUpOne(index: SearchIndex, stored: SessionSnapshot, call: WorkOptions): Promise<CaughtUp> {
    const { id } = stored.header
    if (await index.isReadOnly?.()) {
      const indexed = await index.sessions({ ids: [id] })
      return { problems: [], isBehind: indexed.get(id)?.revision !== stored.revision }
    }
    return { problems: await new Indexer(this.#sessions.core.reader, index).catchUp([stored], call), isBehind: false }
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
}
