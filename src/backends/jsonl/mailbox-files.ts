import fs from 'node:fs'
import { join } from 'node:path'
import type { Letter, Mailbox } from '../../contract/mailbox.ts'
import { FILE_MODE } from '../folders.ts'
import { explaining } from '../system-errors.ts'
import { checksummed, makeFoldersFor, readChecksummed } from './derived-files.ts'
import { DERIVED_FOLDER } from './paths.ts'

/** One file for each queued request. One that is still being written fails its checksum, and is read at the next poll. */
export function mailboxFiles(root: string): Mailbox {
  const folder = join(root, DERIVED_FOLDER, 'letters')
  return {
    post: (letter) =>
      explaining(`could not write ${folder}`, async () => {
        makeFoldersFor(root, join(folder, letter.token))
        fs.writeFileSync(join(folder, letter.token), checksummed(letter), { mode: FILE_MODE })
      }),
    async letters() {
      const tokens = fs.existsSync(folder) ? fs.readdirSync(folder).sort() : []
      return tokens.flatMap((token) => readChecksummed(join(folder, token)).values as Letter[])
    },
    async remove(tokens) {
      for (const token of tokens) fs.rmSync(join(folder, token), { force: true })
    },
  }
}
