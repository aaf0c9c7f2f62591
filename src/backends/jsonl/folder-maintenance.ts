import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { refuse } from '../../events/errors.ts'
import { headerLine, type SessionHeader } from '../../events/header.ts'
import { encodeLines, linePieces } from '../../events/lines.ts'
import { isPackedRow, type StorageRecord } from '../../events/packed-rows.ts'
import type { Replacement, UpkeepClaim } from '../../store/backend.ts'
import { makeFolders } from '../folders.ts'
import type { Catalog } from './catalog.ts'
import { encodingOf } from './encodings.ts'
import { type FileSystem, syncFolder, withFileAsync, writeAll } from './file-system.ts'
import { FolderLock } from './folder-lock.ts'
import { LogFile, peekAt } from './log-file.ts'
import { derivedFolder, LOCK_FILE, properFolder } from './paths.ts'
import { idOf, type SessionFolder } from './session-folder.ts'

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

/** The lock on a session's folder, for work on its files as a whole. Its log need not be readable. */
export class FolderUpkeep implements UpkeepClaim {
  readonly #root: string
  readonly #disk: FileSystem
  readonly #catalog: Catalog
  readonly #lock: FolderLock
  readonly #id: string
  #path: string

  constructor(
    { root, disk, catalog }: { root: string; disk: FileSystem; catalog: Catalog },
    lock: FolderLock,
    found: SessionFolder,
  ) {
    this.#root = root
    this.#disk = disk
    this.#catalog = catalog
    this.#lock = lock
    this.#id = idOf(found)
    this.#path = join(root, found.folder, found.fileName)
  }

  foreignWriteTime(): number | undefined {
    const { size, mtimeMs } = fs.statSync(this.#path)
    return FolderLock.vouchesFor(this.#path, size) ? undefined : mtimeMs
  }

  async replace({
    header,
    records,
    keepOriginal,
    accept,
  }: Replacement): Promise<{ isReplaced: boolean; keptAt?: string }> {
    const path = this.#path
    const encoding = encodingOf(path)
    const before = fs.statSync(path)
    // It keeps the log's ending, which tells its encoding.
    const temporary = join(dirname(path), `tmp-${randomBytes(6).toString('hex')}-${basename(path)}`)
    try {
      await withFileAsync(temporary, 'ax', async (fd) => {
        await writeAll(this.#disk, fd, await encoding.encode(Buffer.from(headerLine(header))))
        for (const text of piecesOf(records))
          await writeAll(this.#disk, fd, await encoding.encode(text, { thorough: true }))
        await this.#disk.sync(fd)
      })
      if (!(await accept(new LogFile(peekAt(temporary))))) return { isReplaced: false }
      const keptAt = keepOriginal ? await this.#keepOriginal() : undefined
      const now = fs.statSync(path)
      if (now.size !== before.size || now.mtimeMs !== before.mtimeMs)
        refuse(`another program wrote ${path} meanwhile, so it was left as it is`)
      this.#lock.noteWriting()
      await this.#disk.rename(temporary, path)
      await syncFolder(this.#disk, dirname(path))
      this.#removeDerived()
      return { isReplaced: true, keptAt }
    } finally {
      fs.rmSync(temporary, { force: true })
    }
  }

  /** The header decides which session a log is, so it opens at either place if this is interrupted. */
  async relocate(header: SessionHeader): Promise<void> {
    const [from, to] = [dirname(this.#path), join(this.#root, properFolder(header))]
    if (from === to) return
    makeFolders(dirname(to))
    await syncFolder(this.#disk, this.#root)
    await this.#disk.rename(from, to)
    this.#path = join(to, basename(this.#path))
    await Promise.all([from, to].map((folder) => syncFolder(this.#disk, dirname(folder))))
  }

  /** Copies go first, or one would take the session's place. The lock goes last, so that nobody gets in meanwhile. */
  async remove(): Promise<void> {
    const own = dirname(this.#path)
    this.#removeDerived()
    for (const folder of await this.#catalog.foldersOf(this.#id)) {
      const path = join(this.#root, folder)
      if (fs.existsSync(path) && fs.realpathSync(path) !== fs.realpathSync(own)) fs.rmSync(path, { recursive: true })
    }
    const last = [basename(this.#path), LOCK_FILE]
    for (const name of [...fs.readdirSync(own).filter((each) => !last.includes(each)), ...last]) {
      fs.rmSync(join(own, name), { recursive: true, force: true })
    }
    await syncFolder(this.#disk, own)
    this.#lock.releaseAndRemove()
  }

  async release(): Promise<void> {
    this.#lock.release(fs.statSync(this.#path, { throwIfNoEntry: false })?.size)
  }

  #removeDerived(): void {
    fs.rmSync(derivedFolder(this.#root, this.#id), { recursive: true, force: true, maxRetries: 3 })
  }

  async #keepOriginal(): Promise<string> {
    const keptAt = `${this.#path}.original-${Date.now()}`
    await fs.promises.copyFile(this.#path, keptAt, fs.constants.COPYFILE_EXCL)
    await withFileAsync(keptAt, 'r', (fd) => this.#disk.sync(fd))
    await syncFolder(this.#disk, dirname(keptAt))
    return keptAt
  }
}
