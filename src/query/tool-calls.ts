import type { SessionEvent } from '../events/event.ts'
import type { Session } from '../session/session.ts'
import { queryError } from './errors.ts'
import { eventText } from './event-text.ts'
import type { SearchEventFilter, SessionFilter } from './filters.ts'
import type { SessionQuery } from './query.ts'
import type { SearchHit, SessionRecord } from './records.ts'
import type { SearchPage } from './searcher.ts'
import type { ToolInput } from './tool-arguments.ts'
import { describeSession, eventTraceText, isoTime, sessionTraceText } from './trace-text.ts'

const SUMMARY_CHARACTERS = 200

/** Who is asking: an agent in its session, or a program that works in a directory. */
export interface ToolCaller {
  readonly session?: Session
  readonly cwd: string | undefined
  readonly tenant: string | undefined
}

const timeOf = (text: string | undefined): number | undefined => (text === undefined ? undefined : Date.parse(text))
const describeHit = ({ seq, type, surface, time, snippet }: SearchHit): string =>
  `seq ${seq}, ${type}, ${surface}, ${isoTime(time)}: ${snippet}`

function describeNeighbour(event: SessionEvent): string {
  const text = eventText(event).slice(0, SUMMARY_CHARACTERS).replace(/\s+/g, ' ')
  return `seq ${event.seq}, ${JSON.stringify(event.type)}${text && `: ${text}`}`
}

function eventFilters(input: Omit<ToolInput<'session_event_search'>, 'query'>): SearchEventFilter[] {
  return [
    { kind: 'seq', from: input.seq_from, to: input.seq_to },
    { kind: 'time', from: timeOf(input.time_from), to: timeOf(input.time_to) },
    ...(input.event_types ? [{ kind: 'type', values: input.event_types } as const] : []),
    ...(input.surfaces ? [{ kind: 'surface', values: input.surfaces } as const] : []),
  ]
}

/** One call of a model-facing tool. It is given the queries of the caller's tenant, and narrows them to its `cwd`. */
export class ToolCall {
  readonly #query: SessionQuery
  readonly #caller: ToolCaller
  readonly #maxResults: number
  readonly #signal: AbortSignal

  constructor(query: SessionQuery, caller: ToolCaller, maxResults: number, signal: AbortSignal) {
    this.#query = query
    this.#caller = caller
    this.#maxResults = maxResults
    this.#signal = signal
  }

  async session_search(input: ToolInput<'session_search'>): Promise<string> {
    const { cwd, session, tenant } = this.#caller
    if (cwd === undefined && tenant === undefined)
      throw queryError(
        'TOOL_UNAUTHORIZED',
        'This session has no working directory, so it cannot search other sessions.',
      )
    const parents = [...(input.parent_session_ids ?? []), ...(input.include_root_sessions ? [null] : [])]
    const others = (await this.#reachable()).filter((id) => id !== session?.id)
    const sessionFilters: SessionFilter[] = [
      { kind: 'id', values: others },
      { kind: 'cwd', values: [cwd ?? null] },
      { kind: 'created-at', from: timeOf(input.created_at_from), to: timeOf(input.created_at_to) },
    ]
    if (input.session_ids) sessionFilters.push({ kind: 'id', values: input.session_ids })
    if (input.availability) sessionFilters.push({ kind: 'availability', values: input.availability })
    // A parent out of reach matches nothing, or its id could be found by guessing.
    if (parents.length > 0)
      sessionFilters.push({
        kind: 'parent',
        values: parents.filter((id) => id === null || id === session?.id || others.includes(id)),
      })
    const filters = eventFilters({
      seq_from: input.event_seq_from,
      seq_to: input.event_seq_to,
      time_from: input.event_time_from,
      time_to: input.event_time_to,
      event_types: input.event_types,
      surfaces: input.event_surfaces,
    })
    const request = { query: input.query, sessionFilters, eventFilters: filters }
    const { items, footer } = await this.#collect((cursor) =>
      this.#query.searchSessions({ ...request, cursor }, { signal: this.#signal }),
    )
    const titles = await this.#query.readTitleSnapshots(
      items.map(({ header }) => header.id),
      this.#signal,
    )
    const lines = items.map((item, index) => {
      const result = titles[index]!
      const title = result.status === 'fulfilled' ? result.value.title?.title : undefined
      return `Session ${describeSession(item)}${title ? `, titled ${JSON.stringify(title)}` : ''}\n  ${describeHit(item.bestMatch)}`
    })
    return [...lines, footer].join('\n')
  }

  async session_event_search(input: ToolInput<'session_event_search'>): Promise<string> {
    const sessionId = await this.#target(input.session_id)
    const filters = eventFilters(input)
    const { session } = this.#caller
    if (sessionId === session?.id) {
      // The step that is asking holds the query itself, which would always match.
      const { stepSeq } = session.lifecycle
      if (stepSeq < 0) throw queryError('TOOL_NO_CURRENT_STEP', 'This session has not begun a step yet.')
      filters.push({ kind: 'seq', to: stepSeq - 1 })
    }
    const request = { sessionId, query: input.query, filters }
    const { items, footer } = await this.#collect((cursor) =>
      this.#query.searchEvents({ ...request, cursor }, { signal: this.#signal }),
    )
    return [...items.map(describeHit), footer].join('\n')
  }

  async session_trace(input: ToolInput<'session_trace'>): Promise<string> {
    const trace = await this.#query.traceSession(await this.#target(input.session_id), this.#signal)
    return sessionTraceText(trace, (record) => this.#reaches(record))
  }

  async session_event_trace({ seq, session_id }: ToolInput<'session_event_trace'>): Promise<string> {
    return eventTraceText(
      await this.#query.traceEvent({ sessionId: await this.#target(session_id), seq }, this.#signal),
    )
  }

  async session_event_read({ session_id, ...window }: ToolInput<'session_event_read'>): Promise<string> {
    const { target, events } = await this.#query.readEvent(
      { ...window, sessionId: await this.#target(session_id) },
      this.#signal,
    )
    return events
      .map((event) => (event.seq === target.seq ? JSON.stringify(target) : describeNeighbour(event)))
      .join('\n')
  }

  #reaches({ header }: SessionRecord): boolean {
    const { session, cwd, tenant } = this.#caller
    // A tenant's chats that have no directory belong together. Without a tenant they may be anyone's.
    return header.id === session?.id || ((cwd ?? tenant) !== undefined && header.cwd === cwd)
  }

  async #reachable(): Promise<string[]> {
    return (await this.#query.listSessions(this.#signal))
      .filter((record) => this.#reaches(record))
      .map(({ header }) => header.id)
  }

  async #target(id = this.#caller.session?.id): Promise<string> {
    if (id === undefined)
      throw queryError('TOOL_MISSING_AGENT', 'Give session_id: there is no current session. session_search finds ids.')
    if (id === this.#caller.session?.id || (await this.#reachable()).includes(id)) return id
    // A missing session and a forbidden one fail alike, so that neither tells of the other.
    throw queryError('TOOL_UNAUTHORIZED', 'There is no such session in this working directory.')
  }

  async #collect<Item>(
    page: (cursor?: string) => Promise<SearchPage<Item>>,
  ): Promise<{ items: Item[]; footer: string }> {
    const items: Item[] = []
    let cursor: string | undefined
    let isBehind = false
    do {
      const found = await page(cursor)
      items.push(...found.items)
      cursor = found.nextCursor
      isBehind ||= found.isBehind === true
    } while (cursor && items.length < this.#maxResults)
    const isCut = cursor !== undefined || items.length > this.#maxResults
    const footer = isCut
      ? `These are the best ${this.#maxResults} matches; narrow the search to see others.`
      : `Matches: ${items.length}.`
    return {
      items: items.slice(0, this.#maxResults),
      footer: isBehind ? `${footer} The newest text could not be searched yet.` : footer,
    }
  }
}
