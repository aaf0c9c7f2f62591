import type { Turnlog } from '../open.ts'
import { snapshotOfLog } from '../projections/stored-snapshot.ts'
import { totalTokens } from '../projections/usage-unit.ts'
import type { StoreTotals } from '../query/summaries.ts'
import { findId, findRef } from './names.ts'
import { print, printJson, printTable } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type SelectionFlags, sessionFilters } from './selection.ts'
import { checkStoreExists, withLocation, withStore } from './store.ts'

const count = (number: number): string => number.toLocaleString('en')
const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(1)} s`

async function totalsOfOne(log: Turnlog, name: string, withSubagents: boolean | undefined): Promise<StoreTotals> {
  if (withSubagents) return log.query.totalsWithSubagents(await findId(log, name))
  const { sessionStats, tokenUsage } = (await snapshotOfLog(log, await findRef(log, name))).values
  return { sessions: 1, stats: sessionStats!, usage: tokenUsage!, problems: [] }
}

function statsByTenant(flags: SelectionFlags): Promise<void> {
  return withStore(flags, async (log) => {
    const filters = await sessionFilters(log, flags)
    const tenants = await withProgress('read', (onProgress) => log.query.totalsByTenant(filters, { onProgress }))
    tellProblems(tenants.problems)
    if (flags.json) return printJson(tenants)
    const rows = tenants.map(({ tenant, sessions, stats: { turns, llmMs }, usage }) => [
      tenant ?? '(none)',
      count(sessions),
      count(turns),
      seconds(llmMs),
      count(totalTokens(usage)),
    ])
    printTable(['TENANT', 'SESSIONS', 'TURNS', 'MODEL TIME', 'TOKENS'], rows)
  })
}

export function stats(
  name: string | undefined,
  flags: SelectionFlags & { readonly by?: 'tenant'; readonly subagents?: boolean },
): Promise<void> {
  if (flags.by && name !== undefined) throw new Error('--by groups many sessions, so name none')
  if (flags.by) return statsByTenant(flags)
  return withLocation(flags, async (log) => {
    if (name === undefined) await checkStoreExists(log)
    const filters = await sessionFilters(log, flags)
    const { problems, ...totals } = await (name === undefined
      ? withProgress('read', (onProgress) => log.query.totals(filters, { onProgress }))
      : totalsOfOne(log, name, flags.subagents))
    tellProblems(problems)
    if (flags.json) return printJson(totals)

    const { turns, steps, llmMs, toolMs, ttftMs, ttftSteps, decodeMs, decodeTokens } = totals.stats
    print(`sessions      ${count(totals.sessions)}\nturns         ${count(turns)}\nsteps         ${count(steps)}`)
    print(`model time    ${seconds(llmMs)}\ntool time     ${seconds(toolMs)}`)
    if (ttftSteps > 0) print(`first token   ${count(Math.round(ttftMs / ttftSteps))} ms on average`)
    if (decodeMs > 0) print(`output speed  ${count(Math.round((decodeTokens / decodeMs) * 1000))} tokens a second`)
    if (totals.usage.length === 0) return
    const rows = totals.usage.map((each) => [
      `${each.provider}/${each.model}`,
      ...[each.requests, each.inputTokens, each.cacheReadTokens, each.cacheWriteTokens, each.outputTokens].map(count),
    ])
    print()
    printTable(['MODEL', 'REQUESTS', 'INPUT', 'CACHE READ', 'CACHE WRITE', 'OUTPUT'], rows)
  })
}
