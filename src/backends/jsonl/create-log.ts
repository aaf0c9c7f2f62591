import { randomBytes } from 'node:crypto'
import { rmSync, statSync } from 'node:fs'
import { codeOf, messageOf } from '../../events/errors.ts'
import { headerLine, type SessionHeader, toStoredHeader } from '../../events/header.ts'
import type { FirstBatch } from '../../contract/lock.ts'
import { SessionExistsError, SessionOwnershipLostError } from '../../contract/errors.ts'
import { blockRuns } from './block-reader.ts'
import { encodingOf } from './encodings.ts'
import { type FileSystem, renameWhenClosed, statIfPresent, syncFolder, withFileAsync, writeAll } from './file-system.ts'
import { emptyLayout, type FoundLog, LogFile } from './log-file.ts'
import type { Layout } from './scanner.ts'
import { type WriteTarget, writeRecords } from './write-records.ts'

const NO_HARD_LINKS: readonly unknown[] = ['EPERM', 'EACCES', 'ENOTSUP', 'ENOSYS', 'EMLINK', 'EXDEV', 'EISDIR']

/** Copies the parent's whole blocks as they are stored. */
async function copyInherited(
  { disk, fd, encoding, layout }: WriteTarget,
  inherited: FirstBatch['inherited'],
): Promise<void> {
  const parent = inherited?.log
  if (!(parent instanceof LogFile) || parent.encoding !== encoding || !parent.layout.isTidy) return
  const { table } = parent.layout
  // The runs are fixed before the first `await`, because the parent's last block may grow past the fork.
  const runs = [...blockRuns(table, 1, table.indexOf(inherited!.length))]
  let writing: Promise<void> | undefined
  try {
    for (const run of runs) {
      // Each run is read and checked while another thread writes the one before it.
      const bytes = parent.readBlocks(run)
      await writing
      writing = writeAll(disk, fd, bytes)
      const offset = run[0]!.start
      for (const { start, end, endSeq, endLine } of run)
        layout.table.add(bytes.subarray(start - offset, end - offset), endSeq, endLine)
    }
  } finally {
    await writing
  }
}

/** Gives the file its name without replacing a log that has it. */
async function publish(disk: FileSystem, temporary: string, path: string, id: string): Promise<void> {
  try {
    await disk.link(temporary, path)
  } catch (error) {
    if (statIfPresent(path)) throw new SessionExistsError(id, 'stored')
    if (!NO_HARD_LINKS.includes(codeOf(error))) throw error
    // The session's lock keeps other writers out between that look and this rename.
    await renameWhenClosed(disk, temporary, path)
  }
}

export interface NewLog {
  readonly path: string
  readonly header: SessionHeader
  readonly batch: FirstBatch
  /** The folders whose entries lead to the file and may not be durable yet. */
  readonly folders: readonly string[]
}

/** Stores a header and a first batch under a name that appears only once both are durable. */
export async function createLog(disk: FileSystem, log: NewLog): Promise<{ found: FoundLog; layout: Layout }> {
  const { path, header, batch } = log
  const encoding = encodingOf(path)
  const layout = emptyLayout()
  const temporary = `${path}.${randomBytes(6).toString('hex')}.tmp`
  try {
    await withFileAsync(temporary, 'ax', async (fd) => {
      const target = { disk, fd, encoding, layout }
      const first = await encoding.encode(Buffer.from(headerLine(header)))
      await writeAll(disk, fd, first)
      layout.table.add(first, 0, 1)
      await copyInherited(target, batch.inherited)
      await writeRecords(target, batch.records(layout.table.endSeq))
      await disk.sync(fd)
    })
    await publish(disk, temporary, path, header.id)
  } finally {
    rmSync(temporary, { force: true })
  }

  const syncs = await Promise.allSettled(log.folders.map((folder) => syncFolder(disk, folder)))
  const failed = syncs.find((sync) => sync.status === 'rejected')
  if (!failed) return { found: { path, header: toStoredHeader(header), stats: statSync(path) }, layout }
  try {
    // The retry then makes the entry anew, instead of trusting a second sync of this one.
    rmSync(path)
  } catch (error) {
    throw new SessionOwnershipLostError(
      header.id,
      `its creation failed and could not be undone (${messageOf(error)})`,
      failed.reason,
    )
  }
  throw failed.reason
}
