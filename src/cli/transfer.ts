import { writeFile } from 'node:fs/promises'
import { SessionExistsError } from '../contract/errors.ts'
import { exportBlobs } from '../maintenance/carry-blobs.ts'
import { type ExportOptions, exportSession } from '../maintenance/export.ts'
import { importSession } from '../maintenance/import.ts'
import { findRef } from './names.ts'
import { oneLine, print, printExactly, printJson, tell } from './output.ts'
import { type CommonFlags, withLocation } from './store.ts'

export function exportCommand(
  name: string,
  flags: CommonFlags & Partial<ExportOptions> & { output?: string },
): Promise<void> {
  const { output, mask, format = flags.json || output?.endsWith('.jsonl') ? 'jsonl' : 'md' } = flags
  return withLocation(flags, async (log) => {
    const ref = await findRef(log, name)
    const pieces = exportSession(log, ref, { format, mask })
    // The session is read first, so that a failure leaves no empty file.
    const first = await pieces.next()
    const all = (async function* () {
      yield first.value ?? ''
      yield* pieces
    })()
    if (output !== undefined) await writeFile(output, all, { flag: 'wx', mode: 0o600 })
    else for await (const piece of all) printExactly(piece)
    const files = output !== undefined && format === 'jsonl' ? await exportBlobs(log, ref, output) : 0
    if (files > 0) tell(`${files} of its files are in ${output}.blobs; keep that folder beside the log`)
  })
}

export function importCommand(name: string, flags: CommonFlags & { id?: string }): Promise<void> {
  return withLocation(flags, async (log) => {
    const report = await importSession(log, await findRef(log, name), flags).catch((error: unknown) => {
      throw error instanceof SessionExistsError ? new Error(`${error.message}; give another id with --id`) : error
    })
    if (flags.json) return printJson(report)
    print(oneLine(report.header.id))
    for (const note of report.notes) tell(note)
  })
}
