import { codeOf } from '../events/errors.ts'
import { SessionStorageError } from '../contract/errors.ts'

export const isOutOfDescriptors = (error: unknown): boolean => codeOf(error) === 'EMFILE' || codeOf(error) === 'ENFILE'

let knownLimit: string | undefined

/** The diagnostic report is the one place where Node tells the limit. */
function openFileLimit(): string {
  const report = process.report as typeof process.report & { excludeNetwork?: boolean }
  const { excludeNetwork = false } = report
  report.excludeNetwork = true
  const { userLimits } = report.getReport() as { userLimits?: { open_files?: { soft: unknown } } }
  report.excludeNetwork = excludeNetwork
  return userLimits?.open_files ? `${userLimits.open_files.soft} ` : ''
}

function adviceFor(error: unknown): string {
  if (!isOutOfDescriptors(error)) return ''
  knownLimit ??= openFileLimit()
  return `. The limit of ${knownLimit}open files is reached, and each live session holds one: release some, or raise "ulimit -n".`
}

/** A failure of the system, with what was being done. Any other error already says so, and is left as it is. */
export function explain(error: unknown, failed: string): unknown {
  const isFromSystem = /^E[A-Z]+$/.test(String(codeOf(error))) && !(error instanceof SessionStorageError)
  return isFromSystem ? new SessionStorageError(failed, error, adviceFor(error)) : error
}

/** Runs work, and explains a failure of the system. */
export async function explaining<T>(failed: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (error) {
    throw explain(error, failed)
  }
}
