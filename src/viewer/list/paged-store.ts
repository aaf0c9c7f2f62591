import type { Turnlog } from '../../open.ts'
import { cursorAt, MOST_PER_PAGE } from '../../query/page-request.ts'
import type { SessionState } from '../../query/summaries.ts'
import type { SessionPage, SessionRow } from '../api.ts'
import { cursorOf, isPast, type ListRequest, positionOf, type SessionSource } from './request.ts'
import { rowOf } from './rows.ts'

/** A filter that the store cannot apply is applied here, for about this long. The page then asks for more. */
const SLICE_MS = 200

const STORED_STATES: Readonly<Record<string, SessionState>> = {
  running: 'running',
  crashed: 'crashed',
  idle: 'idle',
  waiting: 'idle',
}

/** The list of a database, which keeps its sessions in order. */
export class PagedStore implements SessionSource {
  readonly #log: Turnlog

  constructor(log: Turnlog) {
    this.#log = log
  }

  async start(): Promise<void> {
    await this.#log.sessions.core.backend.catalog.storeExists()
  }

  async page({
    tenant,
    state = '',
    labels,
    after,
    until,
    limit,
    matches,
  }: ListRequest): Promise<Omit<SessionPage, 'location'>> {
    const { query } = tenant === undefined || this.#log.sessions.core.scope ? this.#log : this.#log.tenant(tenant)
    const filters = {
      labels,
      subagents: true,
      state: Object.hasOwn(STORED_STATES, state) ? STORED_STATES[state] : undefined,
    }
    const sessions: SessionRow[] = []
    const deadline = Date.now() + SLICE_MS
    for (let last = after, size = Math.min(limit, 250); ; size = MOST_PER_PAGE) {
      const { items, nextCursor, problems } = await query.pageSessions({
        ...filters,
        limit: size,
        cursor: last && cursorAt(last, false),
      })
      for (const summary of items) {
        const row = rowOf({ summary, problem: problems?.find(({ sessionId }) => sessionId === summary.header.id) })
        if (until && isPast(row, until)) return { sessions, next: cursorOf(until), problems: [] }
        if (last && sessions.length === limit) return { sessions, next: cursorOf(last), problems: [] }
        if (matches(row)) sessions.push(row)
        last = positionOf(row)
      }
      if (nextCursor === undefined || !last) return { sessions, problems: [] }
      if (sessions.length === limit || (!until && Date.now() > deadline))
        return { sessions, next: cursorOf(last), problems: [] }
    }
  }
}
