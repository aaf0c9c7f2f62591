import type { StoreProblem } from '../contract/backend.ts'
import type { Turnlog } from '../open.ts'
import type { Labels } from '../projections/overview-unit.ts'
import { sessionMatcher } from '../query/filters.ts'
import { MOST_PER_PAGE } from '../query/page-request.ts'
import { type SessionState, type SessionSummary, shownState } from '../query/summaries.ts'
import type { OnProgress } from '../store/progress.ts'
import { formatTime, jsonArrayPrinter, printTable, tell } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type SelectionFlags, sessionFilters } from './selection.ts'
import { withStore } from './store.ts'

interface ListFlags extends SelectionFlags {
  readonly state?: SessionState | 'waiting'
  readonly label?: Labels
  readonly since?: number
  readonly until?: number
  readonly limit?: number
}

async function select(
  log: Turnlog,
  flags: ListFlags,
  onProgress: OnProgress | undefined,
): Promise<{ sessions: SessionSummary[]; problems: readonly StoreProblem[] }> {
  const { state, label: labels = {}, since = -Infinity, until = Infinity, limit } = flags
  const filters = await sessionFilters(log, flags)
  const matches = sessionMatcher(filters)
  const isWanted = (summary: SessionSummary): boolean =>
    (!state || summary.state === state || shownState(summary) === state) &&
    summary.lastActivity >= since &&
    summary.lastActivity <= until &&
    Object.entries(labels).every(([key, value]) => summary.labels[key] === value) &&
    matches(summary)
  // A folder reads every summary for each page, so there one pass is quicker.
  if (limit === undefined || !log.sessions.core.backend.summaries) {
    const all = await log.query.summarizeSessions(filters, { onProgress })
    const sessions = all.filter(isWanted).sort((a, b) => b.lastActivity - a.lastActivity)
    return { sessions: sessions.slice(0, limit), problems: all.problems }
  }
  const storedState = state === 'waiting' ? 'idle' : state
  const sessions: SessionSummary[] = []
  const problems: StoreProblem[] = []
  for (let cursor: string | undefined, size = limit; sessions.length < limit; size *= 2) {
    const request = { cursor, state: storedState, labels, subagents: true, limit: Math.min(size, MOST_PER_PAGE) }
    const page = await log.query.pageSessions(request, { onProgress })
    sessions.push(...page.items.filter(isWanted))
    problems.push(...(page.problems ?? []))
    cursor = page.nextCursor
    if (!cursor || page.items.at(-1)!.lastActivity < since) break
  }
  return { sessions: sessions.slice(0, limit), problems }
}

export function ls(flags: ListFlags): Promise<void> {
  const { store: _store, json: _json, ...selection } = flags
  return withStore(flags, async (log) => {
    const { sessions, problems } = await withProgress('read', (onProgress) => select(log, flags, onProgress))
    const showsTenants = flags.tenant === undefined && sessions.some(({ header }) => header.tenant !== undefined)
    if (flags.json) {
      const array = jsonArrayPrinter()
      for (const { header, title, state, isWaiting, lastActivity, events, labels } of sessions)
        array.add({ ...header, title, state, isWaiting, lastActivity, events, labels })
      array.end()
    } else if (sessions.length > 0) {
      const rows = sessions.map((summary) => [
        summary.header.id,
        ...(showsTenants ? [summary.header.tenant ?? ''] : []),
        formatTime(summary.lastActivity),
        shownState(summary),
        summary.title ?? '',
        summary.header.cwd ?? '',
      ])
      printTable(['ID', ...(showsTenants ? ['TENANT'] : []), 'LAST ACTIVE', 'STATE', 'TITLE', 'DIRECTORY'], rows)
    } else tell(`no ${Object.keys(selection).length > 0 ? 'such ' : ''}sessions in ${log.location}`)
    tellProblems(problems)
  })
}
