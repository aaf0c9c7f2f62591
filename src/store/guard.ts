import { quote } from '../events/errors.ts'
import type { LogLock } from '../contract/lock.ts'
import { SessionStateError } from '../contract/errors.ts'
import type { SessionStore } from './session-store.ts'

const RECENT_MS = 10 * 60_000

export interface Store {
  readonly sessions: SessionStore
}

export interface ChangeOptions {
  /** Go ahead even if another program wrote the log in the last ten minutes. */
  readonly force?: boolean
}

/** dsh takes no lock, so a log that another program wrote a moment ago may still be in use. */
export function checkNotInForeignUse(id: string, lock: LogLock, { force }: ChangeOptions): void {
  const writtenAt = force ? undefined : lock.file?.foreignWriteTime()
  if (writtenAt === undefined || Date.now() - writtenAt > RECENT_MS) return
  throw new SessionStateError(
    `another program wrote session ${quote(id)} in the last ten minutes and may still be using it; stop it, then add --force`,
  )
}
