import { normaliseTitle } from '../titles/normalise.ts'
import { findIdToChange } from './names.ts'
import { print, printJson } from './output.ts'
import { checkWritableVersion } from '../events/header.ts'
import { checkNotInForeignUse } from '../maintenance/guard.ts'
import { type CommonFlags, withStore } from './store.ts'

export function rename(name: string, title: string, flags: CommonFlags & { force?: boolean }): Promise<void> {
  // Checked first, because resuming already writes to the log.
  if (normaliseTitle(title, 4) === '') throw new Error('give a title with some visible text')
  return withStore(flags, async (log) => {
    const id = await findIdToChange(log, name)
    checkWritableVersion((await log.sessions.core.reader.peek(id)).header, { kind: 'store', path: id })
    await log.sessions.core.pool.withLock(id, {}, async (lock) => checkNotInForeignUse(id, lock, flags))
    const session = await log.sessions.resume(id)
    const renamed = log.titles.rename(session, title)
    await log.sessions.release(session)
    if (flags.json) printJson(renamed)
    else print(renamed.title)
  })
}
