// What the page asks of the list, whichever kind of store answers.
import { parseQuery, scorerOf } from '../../query/matching.ts'
import { cursorAt, lastActiveFirst, parseCursor, type Position } from '../../query/page-request.ts'
import type { SessionPage, SessionRow } from '../api.ts'
import { numberIn, type Query, textIn } from '../parameters.ts'

export interface ListRequest {
  readonly tenant: string | undefined
  readonly state: string | undefined
  /** Each label that is given with a value. */
  readonly labels: Readonly<Record<string, string>>
  readonly after: Position | undefined
  /** For a page that is asked for again: where it ended before, so that it still meets the page after it. */
  readonly until: Position | undefined
  readonly limit: number
  matches(row: SessionRow): boolean
}

export interface SessionSource {
  /** Begins to read the store, and rejects if that fails at once, as with a wrong location. */
  start(): Promise<void>
  page(request: ListRequest): Promise<Omit<SessionPage, 'location'>>
}

const [USUAL_ROWS, MOST_ROWS] = [200, 1000]

export const positionOf = ({ id, lastActivity = -1 }: SessionRow): Position => ({ id, lastActivity })
export const cursorOf = (position: Position): string => cursorAt(position, true)
export const isPast = (row: SessionRow, position: Position | undefined): boolean =>
  position !== undefined && lastActiveFirst(positionOf(row), position) > 0

/** The words may be in the title, the id or the project, and the start of an id will do. */
function nameMatcher(words: string | undefined): (row: SessionRow) => boolean {
  if (words === undefined) return () => true
  const clauses = parseQuery(words)
  const score = scorerOf(clauses)
  return ({ id, title = '', cwd = '' }) =>
    id.toLowerCase().startsWith(words.toLowerCase()) || (clauses.length > 0 && score(`${title}\n${id}\n${cwd}`) > 0)
}

export function listRequestIn(query: Query): ListRequest {
  const [tenant, state, project, label, words] = ['tenant', 'state', 'project', 'label', 'q'].map(
    (name) => textIn(query, name) || undefined,
  )
  const [after, until] = ['after', 'until']
    .map((name) => textIn(query, name))
    .map((cursor) => (cursor ? parseCursor(cursor).after : undefined))
  const [, key, value] = /^([^=]*)(?:=(.*))?$/s.exec(label ?? '')!
  const hasName = nameMatcher(words)
  const hasLabel = ({ labels = {} }: SessionRow): boolean =>
    !key || (Object.hasOwn(labels, key) && (value ?? labels[key]) === labels[key])
  return {
    tenant,
    state,
    labels: key && value !== undefined ? { [key]: value } : {},
    after,
    until,
    limit: Math.max(1, Math.min(MOST_ROWS, numberIn(query, 'limit') ?? (until ? MOST_ROWS : USUAL_ROWS))),
    matches: (row) =>
      (!tenant || row.tenant === tenant) &&
      (!state || row.state === state) &&
      (!project || (row.cwd ?? '').toLowerCase().includes(project.toLowerCase())) &&
      hasLabel(row) &&
      hasName(row),
  }
}
