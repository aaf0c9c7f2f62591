// Each intent is a file whose name says everything, because an empty file can be made even on a full disk.
import fs from 'node:fs'
import { join } from 'node:path'
import type { Intent, MaintenanceJournal } from '../../contract/journal.ts'
import { FILE_MODE, makeFolders } from '../folders.ts'
import { explain } from '../system-errors.ts'
import { type FileSystem, isAbsent, syncFolder, withFileAsync } from './file-system.ts'
import { DERIVED_FOLDER, idFolderName, idOfFolderName, MAX_NAME_LENGTH } from './paths.ts'

/** An id that does not fit in the name is the file's content instead. */
function fileOf({ kind, token, tenantKey, sessionId }: Intent): { name: string; content: string } {
  const [prefix, id] = [`${kind}-${token}${tenantKey}-`, idFolderName(sessionId)]
  return prefix.length + id.length <= MAX_NAME_LENGTH
    ? { name: prefix + id, content: '' }
    : { name: prefix, content: id }
}

export function journalFiles(root: string, disk: FileSystem): MaintenanceJournal {
  const folder = join(root, DERIVED_FOLDER, 'journal')

  function intentIn(name: string): Intent[] {
    const [, kind, token, tenantKey = '', named] =
      /^(remove|erase|move)-([0-9a-f]{32})([0-9a-f]{32})?-(.*)$/.exec(name) ?? []
    const id = token && (named || fs.readFileSync(join(folder, name), 'latin1'))
    return id ? [{ kind: kind as Intent['kind'], token, tenantKey, sessionId: idOfFolderName(id) }] : []
  }

  return {
    async add(intent) {
      const { name, content } = fileOf(intent)
      try {
        const changed = makeFolders(folder)
        fs.writeFileSync(join(folder, name), content, { mode: FILE_MODE })
        if (content) await withFileAsync(join(folder, name), 'a', (fd) => disk.sync(fd))
        for (const each of [folder, ...changed]) await syncFolder(disk, each)
      } catch (error) {
        throw explain(error, `could not write ${folder}`)
      }
    },
    async pending() {
      try {
        return fs.readdirSync(folder).flatMap(intentIn)
      } catch (error) {
        if (isAbsent(error)) return []
        throw explain(error, `could not read ${folder}`)
      }
    },
    async finish(intents) {
      for (const intent of intents) fs.rmSync(join(folder, fileOf(intent).name), { force: true })
    },
  }
}
