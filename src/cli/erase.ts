import { createInterface } from 'node:readline/promises'
import { Writable } from 'node:stream'
import { text as readAll } from 'node:stream/consumers'
import { eraseMessage, eraseText, eraseTextEverywhere } from '../maintenance/erase/erase.ts'
import { ErasureIncompleteError, type ErasureReport } from '../maintenance/erase/erasure.ts'
import { MessageNotFoundError } from '../recorder/failures.ts'
import { findIdToChange, NoSuchSession } from './names.ts'
import { oneLine, print, printJson } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type CommonFlags, withStore } from './store.ts'

interface EraseFlags extends CommonFlags {
  readonly all?: boolean
  readonly message?: string
  readonly dryRun?: boolean
  readonly force?: boolean
}

const NOT_AN_ARGUMENT =
  'the text is read from a prompt or standard input, because arguments stay in the history of a shell'

/** A terminal does not show what is typed. A pipe or a file may have several lines, and its last line break is not part of the text. */
async function readSecret(): Promise<string> {
  if (!process.stdin.isTTY) return (await readAll(process.stdin)).replace(/[\r\n]+$/, '')
  const output = new Writable({ write: (_chunk, _encoding, done) => done() })
  const prompt = createInterface({ input: process.stdin, output, terminal: true })
  process.stderr.write('Text to erase (not shown): ')
  const closed = new Promise<string>((resolve) => prompt.once('close', () => resolve('')))
  const secret = await Promise.race([prompt.question('').catch(() => ''), closed])
  prompt.close()
  process.stderr.write('\n')
  return secret
}

function show(report: ErasureReport, { json, dryRun }: EraseFlags): void {
  tellProblems(report.problems.slice(1))
  if (json) return printJson(report)
  const some = (count: number, noun: string): string[] =>
    count === 0 ? [] : [`${count} ${noun}${count === 1 ? '' : 's'}`]
  for (const { id, seqs, blobs, files } of report.changed) {
    const places = [...some(seqs.length, 'event'), ...some(blobs, 'attachment'), ...some(files.length, 'kept file')]
    print(oneLine(`${dryRun ? 'would erase' : 'erased'} from ${id}: ${places.join(', ') || 'a torn tail'}`))
  }
  if (report.changed.length + report.problems.length === 0)
    print('nothing to erase: no session that was searched has it')
  print('out of reach:')
  for (const place of report.unreached) print(oneLine(`  ${place}`))
}

export function erase(names: string[], flags: EraseFlags): Promise<void> {
  const { all, message, dryRun, force } = flags
  const [name] = names
  // No error repeats an argument, which may be the secret.
  if (names.length > (all ? 0 : 1)) throw new Error(`name one session, or give --all; ${NOT_AN_ARGUMENT}`)
  if (name === undefined && !all) throw new Error('name one session, or give --all')
  return withStore(flags, async (log) => {
    const id =
      name &&
      (await findIdToChange(log, name).catch((error: unknown) =>
        Promise.reject(
          error instanceof NoSuchSession ? new Error(`there is no such session; ${NOT_AN_ARGUMENT}`) : error,
        ),
      ))
    const secret = message === undefined ? await readSecret() : ''
    const run = withProgress('searched', async (onProgress) => {
      const options = { dryRun, force, onProgress }
      if (id === undefined) return eraseTextEverywhere(log, secret, options)
      if (message === undefined) return eraseText(log, id, secret, options)
      const byId = eraseMessage(log, id, message, options)
      // An imported message may have a number as its id, and that is tried first.
      return byId.catch((error: unknown) =>
        error instanceof MessageNotFoundError && /^\d{1,15}$/.test(message)
          ? eraseMessage(log, id, Number(message), options)
          : Promise.reject(error),
      )
    })
    show(
      await run.catch((error: unknown) => {
        if (error instanceof ErasureIncompleteError) show(error.report, flags)
        throw error
      }),
      flags,
    )
  })
}
