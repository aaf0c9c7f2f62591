import type { SessionState, SessionSummary } from '../query/summaries.ts'
import { formatTime, jsonArrayPrinter, printTable, tell } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type SelectionFlags, sessionFilters } from './selection.ts'
import { withStore } from './store.ts'

interface ListFlags extends SelectionFlags {
  readonly state?: SessionState
  readonly since?: number
  readonly until?: number
  readonly limit?: number
}

export function ls(flags: ListFlags): Promise<void> {
  const { state: wanted, since = -Infinity, until = Infinity, limit } = flags
  const isWanted = ({ state, lastActivity }: SessionSummary): boolean =>
    (!wanted || state === wanted) && lastActivity >= since && lastActivity <= until
  return withStore(flags, async (log) => {
    const filters = await sessionFilters(log, flags)
    const all = await withProgress('read', (onProgress) => log.query.summarizeSessions(filters, { onProgress }))
    const sessions = all
      .filter(isWanted)
      .sort((a, b) => b.lastActivity - a.lastActivity)
      .slice(0, limit)
    if (flags.json) {
      const array = jsonArrayPrinter()
      for (const { header, title, state, lastActivity, events } of sessions)
        array.add({ ...header, title, state, lastActivity, events })
      array.end()
    } else if (sessions.length > 0) {
      const rows = sessions.map(({ header, title, state, lastActivity }) => [
        header.id,
        formatTime(lastActivity),
        state,
        title ?? '',
        header.cwd ?? '',
      ])
      printTable(['ID', 'LAST ACTIVE', 'STATE', 'TITLE', 'DIRECTORY'], rows)
    } else tell(`no ${all.length > 0 || filters.length > 0 ? 'such ' : ''}sessions in ${log.location}`)
    tellProblems(all.problems)
  })
}
