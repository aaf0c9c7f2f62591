import { resolve } from 'node:path'
import { moveSession, vacuum as vacuumStore } from '../maintenance/rewrite.ts'
import { findIds, findIdToChange } from './names.ts'
import { oneLine, print, printJson } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withStore } from './store.ts'

type Flags = CommonFlags & { readonly force?: boolean }

export function mv(name: string, directory: string, flags: Flags): Promise<void> {
  return withStore(flags, async (log) => {
    const header = await moveSession(log, await findIdToChange(log, name), resolve(directory), flags)
    if (flags.json) printJson(header)
    else print(oneLine(`${header.id} now belongs to ${header.cwd}`))
  })
}

export function vacuum(names: string[], flags: Flags): Promise<void> {
  return withStore(flags, async (log) => {
    const ids = await findIds(log, names, findIdToChange)
    const report = await withProgress('repacked', (onProgress) => vacuumStore(log, { ...flags, ids, onProgress }))
    const [before, after] = [report.bytesBefore, report.bytesAfter].map((bytes) => bytes.toLocaleString('en'))
    if (flags.json) printJson(report)
    else print(`${before} bytes became ${after}. Skipped as running or read-only: ${report.skipped.length}.`)
    tellProblems(report.problems)
    if (report.problems.length > 0)
      throw new Error(`sessions left as they were: ${report.problems.length}; see the causes above`)
  })
}
