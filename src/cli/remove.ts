import { createInterface } from 'node:readline/promises'
import { pruneSessions, type RemovalReport, removeSessions } from '../maintenance/remove.ts'
import { findIds } from './names.ts'
import { oneLine, print, printJson } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withStore } from './store.ts'

interface RemovalFlags extends CommonFlags {
  readonly yes?: boolean
  readonly force?: boolean
  readonly dryRun?: boolean
}

async function confirm(ids: readonly string[]): Promise<void> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr })
  const closed = new Promise<string>((resolve) => prompt.once('close', () => resolve('')))
  const answer = await Promise.race([prompt.question(`Delete ${oneLine(ids.join(', '))} for good? [y/N] `), closed])
  prompt.close()
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error('nothing was deleted; answer y, or give --yes')
}

function report({ removed, forks, problems }: RemovalReport, { json, dryRun }: RemovalFlags): void {
  if (json) printJson({ removed, forks, problems })
  else {
    for (const id of removed) print(oneLine(`${dryRun ? 'would delete' : 'deleted'} ${id}`))
    for (const id of forks) print(oneLine(`fork ${id} stays, with the events that it inherited`))
    if (removed.length + problems.length === 0) print('nothing to delete')
  }
  tellProblems(problems.slice(1))
  if (problems[0]) throw new Error(problems[0].message)
}

export function rm(names: string[], flags: RemovalFlags): Promise<void> {
  return withStore(flags, async (log) => {
    const ids = (await findIds(log, names))!
    if (!flags.yes) await confirm(ids)
    report(await withProgress('deleted', (onProgress) => removeSessions(log, ids, { ...flags, onProgress })), flags)
  })
}

export function prune(flags: RemovalFlags & { olderThan: number }): Promise<void> {
  return withStore(flags, async (log) => {
    report(
      await withProgress('went through', (onProgress) =>
        pruneSessions(log, { ...flags, before: flags.olderThan, onProgress }),
      ),
      flags,
    )
  })
}
