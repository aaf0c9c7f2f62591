// A user's list of chats, and searching it.
import type { Turnlog } from '../../open.ts'
import type { Labels } from '../../projections/overview-unit.ts'
import { findHits } from '../../query/hits.ts'
import { MOST_PER_PAGE } from '../../query/page-request.ts'
import type { SessionSummary } from '../../query/summaries.ts'
import { numberIn } from './http.ts'

export interface ChatListItem {
  readonly id: string
  readonly title: string | null
  readonly createdAt: number
  readonly lastActivity: number
  readonly labels: Labels
  readonly isRunning: boolean
}

export interface ChatList<Item = ChatListItem> {
  readonly items: Item[]
  readonly nextCursor?: string
}

type FoundChat = Pick<ChatListItem, 'id' | 'title'>

const MOST_TITLE_MATCHES = 20
const LABEL_PREFIX = 'label.'

const itemOf = ({ header: { id, createdAt }, title, lastActivity, labels, state }: SessionSummary): ChatListItem => ({
  id,
  title,
  createdAt,
  lastActivity,
  labels,
  isRunning: state === 'running',
})

const pageIn = (query: URLSearchParams): { limit?: number; cursor?: string } => ({
  limit: numberIn(query, 'limit'),
  cursor: query.get('cursor') ?? undefined,
})

/** A label that is given with no value must be absent. */
export async function listChats(mine: Turnlog, query: URLSearchParams): Promise<ChatList> {
  const labels = [...query].flatMap(([key, value]) =>
    key.startsWith(LABEL_PREFIX) ? [[key.slice(LABEL_PREFIX.length), value || null]] : [],
  )
  const { items, nextCursor } = await mine.query.pageSessions({ ...pageIn(query), labels: Object.fromEntries(labels) })
  return { items: items.map(itemOf), nextCursor }
}

/** Titles are not in the search index, so those of the user's latest chats are compared here. */
async function withTitle(mine: Turnlog, words: string): Promise<FoundChat[]> {
  const wanted = words.toLowerCase().split(/\s+/)
  const { items } = await mine.query.pageSessions({ limit: MOST_PER_PAGE })
  return items
    .filter(({ title }) => wanted.every((word) => title?.toLowerCase().includes(word)))
    .slice(0, MOST_TITLE_MATCHES)
    .map(({ header: { id }, title }) => ({ id, title }))
}

/** It gives no snippets, because the log has text that the page was never shown, such as a summary. */
export async function searchChats(mine: Turnlog, query: URLSearchParams, words: string): Promise<ChatList<FoundChat>> {
  const page = pageIn(query)
  const eventFilters = [{ kind: 'type', values: ['user/message', 'assistant/message'] }] as const
  const { items, nextCursor } = await findHits(mine.query, { ...page, query: words, eventFilters }, {})
  const titled = page.cursor === undefined ? await withTitle(mine, words) : []
  const found = [...titled, ...items.map(({ sessionId: id, title }) => ({ id, title }))]
  return { items: [...new Map(found.map((item) => [item.id, item])).values()], nextCursor }
}
