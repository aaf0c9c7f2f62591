import { normaliseTitle } from '../projections/normalise-title.ts'
import { findIdToChange } from './names.ts'
import { print, printJson } from './output.ts'
import { type CommonFlags, withStore } from './store.ts'

export function rename(name: string, title: string, flags: CommonFlags & { force?: boolean }): Promise<void> {
  if (normaliseTitle(title, 4) === '') throw new Error('give a title with some visible text')
  return withStore(flags, async (log) => {
    const id = await findIdToChange(log, name)
    await log.titles.rename(id, title, { force: flags.force })
    const renamed = (await log.query.readTitle(id))!
    if (flags.json) printJson(renamed)
    else print(renamed.title)
  })
}
