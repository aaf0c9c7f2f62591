import { expandRow, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { findSession } from './names.ts'
import { print, printJson } from './output.ts'
import { tellOddities } from './problems.ts'
import { type CommonFlags, withLocation } from './store.ts'

export function cat(name: string, flags: CommonFlags & { from?: number }): Promise<void> {
  const { from = 0 } = flags
  const visit = (record: StorageRecord): void => {
    if (!isPackedRow(record)) printJson(record)
    else
      print(
        expandRow(record, [], from)
          .map((event) => JSON.stringify(event))
          .join('\n'),
      )
  }
  return withLocation(flags, async (log) => {
    const { stored } = await findSession(log, name)
    tellOddities(await log.sessions.core.reader.read(stored, { from, visit }))
  })
}
