import { SessionExistsError } from '../contract/errors.ts'
import { quote } from '../events/errors.ts'
import { fieldsOf } from '../events/json.ts'
import type { ChatFormat } from '../formats/formats.ts'
import { importChats } from '../formats/import-many.ts'
import { importSession } from '../maintenance/import.ts'
import type { Turnlog } from '../open.ts'
import { isChatFile, readChatFile } from './chat-file.ts'
import { findRef } from './names.ts'
import { oneLine, print, printJson, tell } from './output.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withLocation } from './store.ts'

interface ImportFlags extends CommonFlags {
  readonly id?: string
  readonly format?: ChatFormat
}

const counted = (count: number): string => `${count.toLocaleString('en')} ${count === 1 ? 'chat' : 'chats'}`

async function importFile(log: Turnlog, path: string, { id, format, json }: ImportFlags): Promise<void> {
  const { chats, placeOf } = await readChatFile(path)
  const single: unknown = Array.isArray(chats) && chats.length === 1 ? chats[0] : undefined
  if (id !== undefined && single === undefined) throw new Error('--id is for one chat, and this file has several')
  const given =
    id === undefined ? chats : [{ ...(Array.isArray(single) ? { messages: single } : fieldsOf(single)), id }]
  let [done, lastId] = [0, '']
  const report = await withProgress('imported', (onProgress) =>
    importChats(log, given, {
      format,
      onChat(chat) {
        lastId = chat.id
        onProgress({ done: ++done })
      },
    }),
  )
  const { imported, unchanged, notes } = report
  const problems = report.problems.map((problem) => ({ place: placeOf(problem.position), ...problem }))
  if (json) printJson({ ...(single !== undefined && done > 0 && { id: lastId }), ...report, problems })
  else if (single === undefined)
    print(`imported ${counted(imported)}${unchanged > 0 ? `; the store had ${counted(unchanged)} already` : ''}`)
  else if (done > 0) print(oneLine(lastId))
  for (const [note, count] of Object.entries(notes)) tell(single === undefined ? `in ${counted(count)}: ${note}` : note)
  const lines = problems.map(
    (each) => `${each.place}${each.id === undefined ? '' : `, chat ${quote(each.id)}`}: ${each.message}`,
  )
  if (single !== undefined && lines[0]) throw new Error(lines[0])
  for (const line of lines) tell(line)
  if (lines.length > 0) throw new Error(`${counted(lines.length)} could not be imported; mend them, and run this again`)
}

export function importCommand(name: string, flags: ImportFlags): Promise<void> {
  return withLocation(flags, async (log) => {
    const ref = await findRef(log, name)
    if (typeof ref !== 'string' && (await isChatFile(ref.file))) return importFile(log, ref.file, flags)
    const report = await importSession(log, ref, flags).catch((error: unknown) => {
      throw error instanceof SessionExistsError ? new Error(`${error.message}; give another id with --id`) : error
    })
    if (flags.json) return printJson(report)
    print(oneLine(report.header.id))
    for (const note of report.notes) tell(note)
  })
}
