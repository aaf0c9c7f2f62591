import { finishIntents } from '../maintenance/intents.ts'
import { pendingRemovals, pruneSessions, type RemovalReport, removeSessions } from '../maintenance/remove.ts'
import { removeTenant } from '../maintenance/tenants.ts'
import type { Turnlog } from '../open.ts'
import { confirm } from './confirm.ts'
import { findId, findIds, findIdToChange, NoSuchSession } from './names.ts'
import { oneLine, print, printJson } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withStore } from './store.ts'

interface RemovalFlags extends CommonFlags {
  readonly all?: boolean
  readonly yes?: boolean
  readonly force?: boolean
  readonly dryRun?: boolean
}

function report({ removed, subagents, forks, problems }: RemovalReport, { json, dryRun }: RemovalFlags): void {
  if (json) printJson({ removed, subagents, forks, problems })
  else {
    for (const id of removed)
      print(oneLine(`${dryRun ? 'would delete' : 'deleted'} ${subagents.includes(id) ? 'subagent ' : ''}${id}`))
    for (const id of forks) print(oneLine(`fork ${id} stays, with the events that it inherited`))
    if (removed.length + problems.length === 0) print('nothing to delete')
  }
  tellProblems(problems.slice(1))
  if (problems[0]) throw new Error(problems[0].message)
}

function rmTenant(names: string[], flags: RemovalFlags): Promise<void> {
  const { tenant } = flags
  if (tenant === undefined || names.length > 0) throw new Error('--all needs --tenant, and takes no sessions')
  return withStore(flags, async (log) => {
    if (!flags.yes && !(await confirm(`Delete everything of tenant ${oneLine(tenant)} for good?`)))
      throw new Error('nothing was deleted; answer y, or give --yes')
    report(
      await withProgress('deleted', (onProgress) => removeTenant(log, tenant, { force: flags.force, onProgress })),
      flags,
    )
  })
}

export function rm(names: string[], flags: RemovalFlags): Promise<void> {
  if (flags.all) return rmTenant(names, flags)
  if (names.length === 0) throw new Error('name the sessions to delete, or give --tenant and --all')
  return withStore(flags, async (log) => {
    const { core } = log.sessions
    // A killed run may have taken a session's log and not its other copies. Its id still names it.
    const pending = await pendingRemovals(core)
    const find = async (_: Turnlog, name: string): Promise<string> => {
      if (pending.has(name)) return name
      // One that is gone already must not keep the others from going. The removal reports it.
      return (flags.yes ? findIdToChange(log, name, { mayAsk: false }) : findId(log, name)).catch((error: unknown) =>
        error instanceof NoSuchSession && names.length > 1 ? name : Promise.reject(error),
      )
    }
    const ids = (await findIds(log, names, find).catch(async (error: unknown) => {
      await finishIntents(core)
      throw error
    }))!
    if (!flags.yes && !(await confirm(`Delete ${oneLine(ids.join(', '))}, with any subagents, for good?`)))
      throw new Error('nothing was deleted; answer y, or give --yes and each id in full')
    report(
      await withProgress('deleted', (onProgress) => removeSessions(log, ids, { force: flags.force, onProgress })),
      flags,
    )
  })
}

export function prune(flags: RemovalFlags & { olderThan: number }): Promise<void> {
  return withStore(flags, async (log) => {
    report(
      await withProgress('went through', (onProgress) =>
        pruneSessions(log, { before: flags.olderThan, dryRun: flags.dryRun, force: flags.force, onProgress }),
      ),
      flags,
    )
  })
}
