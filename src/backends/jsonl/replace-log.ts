import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { basename, dirname, join } from 'node:path'
import type { Replacement } from '../../contract/lock.ts'
import { refuse } from '../../events/errors.ts'
import { headerLine } from '../../events/header.ts'
import { encodeLines, linePieces } from '../../events/lines.ts'
import { isPackedRow, type StorageRecord } from '../../events/packed-rows.ts'
import { FILE_MODE } from '../folders.ts'
import { encodingOf } from './encodings.ts'
import { type FileSystem, renameWhenClosed, syncFolder, withFileAsync, writeAll } from './file-system.ts'
import { LogFile, peekAt } from './log-file.ts'
import { isTemporaryName } from './paths.ts'

const FRAME_CHARACTERS = 1024 * 1024

/** Text in pieces of about a megabyte. Each ends with a turn, unless the turn is several times longer. */
function* piecesOf(records: Iterable<StorageRecord>): Generator<Buffer> {
  let endsTurn = false
  function* watched(): Generator<StorageRecord> {
    for (const record of records) {
      endsTurn = !isPackedRow(record) && record.type === 'turn/end'
      yield record
    }
  }
  let piece = { lines: [] as string[], characters: 0, endSeq: 0 }
  for (const { lines, characters } of linePieces(watched(), 0)) {
    piece.lines.push(...lines)
    piece.characters += characters
    if (piece.characters < FRAME_CHARACTERS * (endsTurn ? 1 : 4)) continue
    yield encodeLines(piece)
    piece = { lines: [], characters: 0, endSeq: 0 }
  }
  if (piece.lines.length > 0) yield encodeLines(piece)
}

/** Deletes the files that a killed writer left half made. The caller must have the folder's lock. */
export function removeTemporaryFiles(folder: string): void {
  for (const name of fs.readdirSync(folder)) if (isTemporaryName(name)) fs.rmSync(join(folder, name), { force: true })
}

async function keepOriginal(disk: FileSystem, path: string): Promise<string> {
  const keptAt = `${path}.original-${Date.now()}`
  await fs.promises.copyFile(path, keptAt, fs.constants.COPYFILE_EXCL)
  // The copy has the log's mode, which may not allow the writing that a sync needs.
  fs.chmodSync(keptAt, FILE_MODE)
  await withFileAsync(keptAt, 'r+', (fd) => disk.sync(fd))
  await syncFolder(disk, dirname(keptAt))
  return keptAt
}

/** Writes a new log beside the old one and renames it into place. Resolves to whether it did. */
export async function replaceLog(
  disk: FileSystem,
  path: string,
  { header, records, isWorthwhile, verify, onOriginalKept }: Replacement,
  beforeRename: () => void,
): Promise<boolean> {
  const encoding = encodingOf(path)
  const before = fs.statSync(path)
  removeTemporaryFiles(dirname(path))
  // It keeps the log's ending, which tells its encoding.
  const temporary = join(dirname(path), `tmp-${randomBytes(6).toString('hex')}-${basename(path)}`)
  try {
    await withFileAsync(temporary, 'ax', async (fd) => {
      await writeAll(disk, fd, await encoding.encode(Buffer.from(headerLine(header))))
      for (const text of piecesOf(records)) await writeAll(disk, fd, await encoding.encode(text, { thorough: true }))
      await disk.sync(fd)
    })
    if (isWorthwhile?.(fs.statSync(temporary).size) === false) return false
    await verify?.(new LogFile(peekAt(temporary)))
    onOriginalKept?.(await keepOriginal(disk, path))
    const now = fs.statSync(path)
    if (now.size !== before.size || now.mtimeMs !== before.mtimeMs)
      refuse(`another program wrote ${path} meanwhile, so it was left as it is`)
    beforeRename()
    await renameWhenClosed(disk, temporary, path)
    await syncFolder(disk, dirname(path))
    return true
  } finally {
    fs.rmSync(temporary, { force: true })
  }
}
