import { formatTime, jsonArrayPrinter, printTable, tell } from './output.ts'
import { type CommonFlags, withStore } from './store.ts'

export function ls(flags: CommonFlags): Promise<void> {
  return withStore(flags, async (log) => {
    const { sessions, problems } = await log.persistence.scan()
    const headers = sessions
      .map(({ header }) => header)
      .sort((a, b) => b.createdAt - a.createdAt || (a.id < b.id ? -1 : 1))
    if (flags.json) {
      const array = jsonArrayPrinter()
      for (const header of headers) array.add(header)
      array.end()
    } else if (headers.length > 0) {
      const rows = headers.map(({ id, createdAt, cwd = '', parentSession = '' }) => [
        id,
        formatTime(createdAt),
        cwd,
        parentSession,
      ])
      printTable(['ID', 'CREATED', 'DIRECTORY', 'PARENT'], rows)
    } else tell(`no sessions in ${log.location}`)
    for (const { message } of problems) tell(message)
  })
}
