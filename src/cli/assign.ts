import { assignTenant } from '../maintenance/tenants.ts'
import { findIds, findIdToChange } from './names.ts'
import { print, printJson, tell } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withStore } from './store.ts'

export function assign(
  names: string[],
  { store, tenant, json, force }: CommonFlags & { force?: boolean },
): Promise<void> {
  if (tenant === undefined) throw new Error('give the tenant with --tenant')
  return withStore({ store }, async (log) => {
    const ids = (await findIds(log, names, findIdToChange))!
    const report = await withProgress('assigned', (onProgress) => assignTenant(log, ids, tenant, { force, onProgress }))
    if (json) printJson(report)
    else print(`Assigned: ${report.assigned.length}. Already the tenant's: ${report.unchanged.length}.`)
    for (const id of report.forks)
      tell(`fork ${id} is not the tenant's, and has the events that it inherited; assign it too`)
    tellProblems(report.problems)
    if (report.problems.length > 0) throw new Error(`sessions not assigned: ${report.problems.length}`)
  })
}
