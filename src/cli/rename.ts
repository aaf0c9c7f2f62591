import { normaliseTitle } from '../titles/normalise.ts'
import { print, printJson } from './output.ts'
import { checkNotInForeignUse, type CommonFlags, findId, withStore } from './store.ts'

export function rename(name: string, title: string, flags: CommonFlags & { force?: boolean }): Promise<void> {
  // Checked first, because resuming already writes to the log.
  if (normaliseTitle(title, 4) === '') throw new Error('give a title with some visible text')
  return withStore(flags, async (log) => {
    const id = await findId(log, name)
    await checkNotInForeignUse(log, id, flags)
    const session = await log.sessions.resume(id)
    const renamed = log.titles.rename(session, title)
    await log.sessions.release(session)
    if (flags.json) printJson(renamed)
    else print(renamed.title)
  })
}
