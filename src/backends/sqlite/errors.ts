import { closeSync, openSync, rmSync, statSync, writeSync } from 'node:fs'
import { SessionStorageError } from '../../contract/errors.ts'
import { codeOf, messageOf } from '../../events/errors.ts'
import { FILE_MODE } from '../folders.ts'
import { explain } from '../system-errors.ts'
import { resultCodeOf, SQLITE } from './driver.ts'

const PROBE_BYTES = 64 * 1024
const HIDES_THE_CAUSE: readonly unknown[] = [SQLITE.IOERR, SQLITE.FULL, SQLITE.CANTOPEN]
const CAUSES: Readonly<Record<string, string>> = {
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is used up',
  EFBIG: 'the limit on the size of a file is reached',
}

/** SQLite does not pass on the system's error, so this makes a write like its own beside the database, to get one. */
function probeWrite(path: string): string | undefined {
  const probe = `${path}-probe-${process.pid}`
  try {
    const sizes = ['', '-wal'].map((suffix) => statSync(path + suffix, { throwIfNoEntry: false })?.size ?? 0)
    const fd = openSync(probe, 'w', FILE_MODE)
    try {
      for (let written = 0; written < PROBE_BYTES;)
        written += writeSync(fd, Buffer.alloc(PROBE_BYTES), 0, PROBE_BYTES, Math.max(...sizes) + written) || Infinity
    } finally {
      closeSync(fd)
      rmSync(probe, { force: true })
    }
    return undefined
  } catch (error) {
    return String(codeOf(error))
  }
}

/** As `explain`, also for SQLite's own errors. A lack of space is named, and gets the system's code. */
export function explainSqlite(error: unknown, failed: string, path: string): unknown {
  const result = resultCodeOf(error)
  if (result === undefined) return explain(error, failed)
  const probed = HIDES_THE_CAUSE.includes(result) && path !== ':memory:' ? probeWrite(path) : undefined
  const code = probed ?? (result === SQLITE.FULL ? 'ENOSPC' : '')
  if (!CAUSES[code]) return new SessionStorageError(failed, error)
  const cause = new Error(`${CAUSES[code]} (${code}; SQLite says "${messageOf(error)}")`, { cause: error })
  return new SessionStorageError(failed, Object.assign(cause, { code }))
}
