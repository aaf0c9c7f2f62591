// A user's list of chats.
import type { Turnlog } from '../../open.ts'
import type { Labels } from '../../projections/overview-unit.ts'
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

const LABEL_PREFIX = 'label.'

const itemOf = ({ header: { id, createdAt }, title, lastActivity, labels, state }: SessionSummary): ChatListItem => ({
  id,
  title,
  createdAt,
  lastActivity,
  labels,
  isRunning: state === 'running',
})

export const pageIn = (query: URLSearchParams): { limit?: number; cursor?: string } => ({
  limit: numberIn(query, 'limit'),
  cursor: query.get('cursor') ?? undefined,
})

/** A label that is given with no value must be absent. */
export const labelsIn = (query: URLSearchParams): Record<string, string | null> =>
  Object.fromEntries(
    [...query].flatMap(([key, value]) =>
      key.startsWith(LABEL_PREFIX) ? [[key.slice(LABEL_PREFIX.length), value || null]] : [],
    ),
  )

export async function listChats(mine: Turnlog, query: URLSearchParams): Promise<ChatList> {
  const { items, nextCursor } = await mine.query.pageSessions({ ...pageIn(query), labels: labelsIn(query) })
  return { items: items.map(itemOf), nextCursor }
}
