// Searches a user's chats. The index only says which chats may have the words, and each is then read as the page shows it.
import { SessionNotFoundError } from '../../contract/errors.ts'
import type { Clause } from '../../contract/search-index.ts'
import { showNewest } from '../../conversation/page/shown.ts'
import { shownTextOf } from '../../conversation/shown-text.ts'
import type { Turnlog } from '../../open.ts'
import { parseQuery, scorerOf, snippetOf } from '../../query/matching.ts'
import { cursorAt, MOST_PER_PAGE, parseCursor } from '../../query/page-request.ts'
import { readForPage, storedTails } from '../../store/conversations.ts'
import { isUnreadable } from '../../store/problems.ts'
import { badRequest } from '../request-error.ts'
import { type ChatList, labelsIn, pageIn } from './sidebar.ts'

export interface FoundChat {
  readonly id: string
  readonly title: string | null
  /** The message that has most of the words, and its text around them. Both are absent if only the title has them. */
  readonly messageId?: string
  readonly snippet?: string
}

const SNIPPET_CHARACTERS = 160
const MOST_RESULTS = 100

const has = (text: string, clause: Clause): boolean => scorerOf([clause])(text) > 0

/** A title is found by the start of a word too, because people search as they type. */
const isInTitle = (title: string | null, clause: Clause): boolean =>
  has(
    title ?? '',
    clause.map((phrase) => ({ ...phrase, isPrefix: true })),
  )

/** `undefined` unless the chat's title and messages together have every clause. */
async function matchIn(
  mine: Turnlog,
  { id, title }: FoundChat,
  clauses: readonly Clause[],
): Promise<FoundChat | undefined> {
  const missing = new Set(clauses.filter((clause) => !isInTitle(title, clause)))
  let best: { messageId: string; text: string; count: number } | undefined
  const conversation = await readForPage(storedTails(mine.sessions.core, id))
  for (const shown of showNewest(conversation, conversation.messages, { endsChat: true })) {
    const text = shownTextOf(shown)
    const found = clauses.filter((clause) => has(text, clause))
    for (const clause of found) missing.delete(clause)
    if (found.length > (best?.count ?? 0)) best = { messageId: shown.message.id, text, count: found.length }
    if (found.length === clauses.length) break
  }
  if (missing.size > 0) return undefined
  return best
    ? { id, title, messageId: best.messageId, snippet: snippetOf(best.text, clauses, SNIPPET_CHARACTERS) }
    : { id, title }
}

/** The chats that have all the words, last active first. */
export async function searchChats(mine: Turnlog, query: URLSearchParams, words: string): Promise<ChatList<FoundChat>> {
  const { limit = 20, cursor: first } = pageIn(query)
  if (limit < 1 || limit > MOST_RESULTS) badRequest(`limit must be from 1 to ${MOST_RESULTS}`)
  const clauses = parseQuery(words)
  if (clauses.length === 0) return { items: [] }
  const withClause = await mine.query.sessionsWithEach(clauses)
  const items: FoundChat[] = []
  let cursor = first
  let afterLastItem: string | undefined
  do {
    const page = await mine.query.pageSessions({ limit: MOST_PER_PAGE, cursor, labels: labelsIn(query) })
    const isSorted = page.nextCursor !== undefined && parseCursor(page.nextCursor).isSorted
    for (const {
      header: { id },
      title,
      lastActivity,
    } of page.items) {
      if (!clauses.every((clause, index) => withClause[index]!.has(id) || isInTitle(title, clause))) continue
      const found = await matchIn(mine, { id, title }, clauses).catch((error: unknown) =>
        error instanceof SessionNotFoundError || isUnreadable(error) ? undefined : Promise.reject(error),
      )
      if (!found) continue
      if (items.length === limit) return { items, nextCursor: afterLastItem }
      items.push(found)
      afterLastItem = cursorAt({ lastActivity, id }, isSorted)
    }
    cursor = page.nextCursor
  } while (cursor !== undefined)
  return { items }
}
