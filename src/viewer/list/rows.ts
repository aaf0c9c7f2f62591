import type { StoreProblem } from '../../contract/backend.ts'
import type { SessionHeader } from '../../events/header.ts'
import { totalTokens } from '../../projections/usage-unit.ts'
import { shownState, type Summarised } from '../../query/summaries.ts'
import type { SessionRow } from '../api.ts'

export const unreadRow = ({ id, cwd, tenant, parentSession, origin, createdAt }: SessionHeader): SessionRow => ({
  id,
  cwd,
  tenant,
  parent: parentSession,
  isSubagent: origin === 'subagent' || undefined,
  lastActivity: createdAt,
})

/** A path would fill the row before the cause began. */
export const causeOf = ({ path, message }: StoreProblem): string =>
  message.replace(`${path}: `, '').replace(`${path} is`, 'The log is')

export function rowOf({ summary, problem }: Summarised): SessionRow {
  const { header, title, labels, lastActivity, usage } = summary
  const tokens = totalTokens(usage)
  return {
    ...unreadRow(header),
    title: title ?? undefined,
    state: shownState(summary),
    labels,
    lastActivity,
    tokens,
    cause: problem && causeOf(problem),
  }
}
