import type { Labels } from '../projections/overview-unit.ts'
import { findId, findIdToChange } from './names.ts'
import { oneLine, print, printJson } from './output.ts'
import { type CommonFlags, withStore } from './store.ts'

interface LabelFlags extends CommonFlags {
  readonly remove?: readonly string[]
  readonly force?: boolean
}

export function label(name: string, given: Labels, flags: LabelFlags): Promise<void> {
  const changes = { ...Object.fromEntries((flags.remove ?? []).map((key) => [key, null])), ...given }
  const isChange = Object.keys(changes).length > 0
  return withStore(flags, async (log) => {
    const id = await (isChange ? findIdToChange(log, name) : findId(log, name))
    if (isChange) await log.labels.set(id, changes, { force: flags.force })
    const labels = await log.labels.get(id)
    if (flags.json) printJson(labels)
    else for (const [key, value] of Object.entries(labels)) print(oneLine(`${key}=${value}`))
  })
}
