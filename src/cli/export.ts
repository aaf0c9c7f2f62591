import { writeFile } from 'node:fs/promises'
import { toJson } from '../events/lines.ts'
import { exportChat, exportChats } from '../formats/export.ts'
import type { ChatFormat } from '../formats/formats.ts'
import { exportBlobs } from '../maintenance/carry-blobs.ts'
import { type ExportOptions, exportSession } from '../maintenance/export.ts'
import type { StoreProblem } from '../contract/backend.ts'
import type { Turnlog } from '../open.ts'
import { findId, findRef } from './names.ts'
import { printExactly, tell } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withLocation, withStore } from './store.ts'

interface ExportFlags extends CommonFlags {
  readonly format?: ExportOptions['format'] | ChatFormat
  readonly mask?: boolean
  readonly output?: string
  readonly all?: boolean
}

async function write(pieces: AsyncGenerator<string, void>, output: string | undefined): Promise<void> {
  // The first piece is read first, so that a failure leaves no empty file.
  const first = await pieces.next()
  const all = (async function* () {
    yield first.value ?? ''
    yield* pieces
  })()
  if (output !== undefined) await writeFile(output, all, { flag: 'wx', mode: 0o600 })
  else for await (const piece of all) printExactly(piece)
}

async function writeChats(
  log: Turnlog,
  name: string | undefined,
  format: ChatFormat,
  output: string | undefined,
): Promise<void> {
  const notes = new Set<string>()
  const problems: StoreProblem[] = []
  const options = { format, onNote: (note: string) => void notes.add(note) }
  const chats =
    name === undefined
      ? exportChats(log, { ...options, onProblem: (problem) => problems.push(problem) })
      : [await exportChat(log, await findId(log, name), options)]
  let done = 0
  await withProgress('exported', (onProgress) => {
    const lines = async function* (): AsyncGenerator<string, void> {
      for await (const chat of chats) {
        yield `${toJson(chat)}\n`
        onProgress({ done: ++done })
      }
    }
    return write(lines(), output)
  })
  if (output !== undefined) tell(`wrote ${done} ${done === 1 ? 'chat' : 'chats'} to ${output}`)
  for (const note of notes) tell(note)
  tellProblems(problems)
  if (problems.length > 0)
    throw new Error(`${problems.length} of the sessions could not be exported; run "turnlog doctor"`)
}

export function exportCommand(name: string | undefined, flags: ExportFlags): Promise<void> {
  const { output, mask, all, format = flags.json || output?.endsWith('.jsonl') ? 'jsonl' : 'md' } = flags
  if ((name === undefined) === !all) throw new Error('name one session, or give --all')
  if (format !== 'md' && format !== 'jsonl') return withStore(flags, (log) => writeChats(log, name, format, output))
  if (name === undefined)
    throw new Error('--all needs --format openai, anthropic or ui; "turnlog copy" copies exact logs')
  return withLocation(flags, async (log) => {
    const ref = await findRef(log, name)
    await write(exportSession(log, ref, { format, mask }), output)
    const files = output !== undefined && format === 'jsonl' ? await exportBlobs(log, ref, output) : 0
    if (files > 0) tell(`${files} of its files are in ${output}.blobs; keep that folder beside the log`)
  })
}
