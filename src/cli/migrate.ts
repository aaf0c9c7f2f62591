import { migrate as migrateStore } from '../maintenance/migrate.ts'
import { print, printJson } from './output.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withLocation } from './store.ts'

export const migrate = (flags: CommonFlags): Promise<void> =>
  withLocation(flags, async (log) => {
    await withProgress('summarised', (onProgress) => migrateStore(log, { onProgress }))
    if (flags.json) printJson({ location: log.location })
    else print(`${log.location} is ready.`)
  })
