import type { PageRequest } from '../contract/summaries.ts'
import { type LabelChanges, labelChangesOf } from '../edits/label-changes.ts'
import { quote } from '../events/errors.ts'
import { isInt, isPlainText } from '../events/json.ts'
import { queryError } from './errors.ts'
import type { SessionState, SessionSummary } from './summaries.ts'

export interface SessionPageRequest {
  /** From 1 to 1,000. Default: 20. */
  readonly limit?: number
  /** The `nextCursor` of the page before. */
  readonly cursor?: string
  readonly state?: SessionState
  /** Each label must have this value, or with `null`, be absent. */
  readonly labels?: LabelChanges
  /** Only the children of this session, or with `null`, only sessions that have no parent. */
  readonly parent?: string | null
  /** Whether to include subagents' sessions. Default: only when `parent` names a session. */
  readonly subagents?: boolean
}

export type Position = NonNullable<PageRequest['after']>

export interface PagePlan extends Pick<PageRequest, 'limit' | 'after' | 'labels' | 'parent' | 'subagents'> {
  readonly state: SessionState | undefined
  /** The first page could not be read from the backend's own order, so the later ones cannot be either. */
  readonly isSorted: boolean
}

export const MOST_PER_PAGE = 1000
const STATES: readonly unknown[] = ['running', 'idle', 'crashed', 'damaged'] satisfies SessionState[]

function invalid(reason: string): never {
  throw queryError('INVALID_FILTER', reason)
}

/** A cursor is a place in the order, so it holds whatever changes meanwhile, and tells nothing that its page did not. */
export const cursorAt = ({ lastActivity, id }: Position, isSorted: boolean): string =>
  Buffer.from(JSON.stringify([lastActivity, id, isSorted])).toString('base64url')

/** Ids are compared as a database compares them, by their bytes. */
export const lastActiveFirst = (a: Position, b: Position): number =>
  b.lastActivity - a.lastActivity || Buffer.compare(Buffer.from(b.id), Buffer.from(a.id))

export function parseCursor(cursor: string): Pick<PagePlan, 'after' | 'isSorted'> {
  try {
    const [lastActivity, id, isSorted] = JSON.parse(Buffer.from(cursor, 'base64url').toString()) as unknown[]
    if (isInt(lastActivity) && typeof id === 'string' && typeof isSorted === 'boolean' && (isSorted || isPlainText(id)))
      return { after: { lastActivity, id }, isSorted }
  } catch {
    // It is refused below.
  }
  throw queryError('INVALID_CURSOR', 'the cursor is not one that pageSessions gave')
}

export function planOf({
  limit = 20,
  cursor,
  state,
  labels = {},
  parent,
  subagents = typeof parent === 'string',
  ...others
}: SessionPageRequest): PagePlan {
  const [unknown] = Object.keys(others)
  if (unknown !== undefined)
    invalid(`pageSessions takes limit, cursor, state, labels, parent and subagents, not ${quote(unknown)}`)
  if (!isInt(limit) || limit < 1 || limit > MOST_PER_PAGE)
    throw queryError('INVALID_LIMIT', `the limit must be from 1 to 1,000, not ${quote(limit)}`)
  if (state !== undefined && !STATES.includes(state))
    invalid(`state must be one of ${STATES.join(', ')}, not ${quote(state)}`)
  if (typeof (parent ?? '') !== 'string') invalid(`parent must be an id or null, not ${quote(parent)}`)
  if (typeof subagents !== 'boolean') invalid(`subagents must be true or false, not ${quote(subagents)}`)
  return {
    limit,
    state,
    labels: labelChangesOf(labels, invalid),
    parent,
    subagents,
    ...(cursor ? parseCursor(cursor) : { isSorted: false }),
  }
}

export const isWanted = ({ state, labels, parent, subagents }: PagePlan, summary: SessionSummary): boolean =>
  (state === undefined || summary.state === state) &&
  (subagents || summary.header.origin !== 'subagent') &&
  (parent === undefined || (summary.header.parentSession ?? null) === parent) &&
  Object.entries(labels).every(
    ([key, value]) => (Object.hasOwn(summary.labels, key) ? summary.labels[key] : null) === value,
  )
