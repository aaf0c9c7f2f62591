import { copySessions } from '../maintenance/copy.ts'
import { findIds } from './names.ts'
import { print, printJson } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withLocation, withStore } from './store.ts'

export function copy(names: string[], flags: CommonFlags & { to: string }): Promise<void> {
  return withStore(flags, (from) =>
    withLocation({ store: flags.to, tenant: flags.tenant }, async (to) => {
      const ids = await findIds(from, names)
      const report = await withProgress('copied', (onProgress) => copySessions(from, to, { ids, onProgress }))
      if (flags.json) printJson(report)
      else print(`Copied and verified: ${report.copied.length}. Already there: ${report.unchanged.length}.`)
      tellProblems(report.problems)
      if (report.problems.length > 0)
        throw new Error(`sessions with problems: ${report.problems.length}; mend the causes above and run this again`)
    }),
  )
}
