import { messageOf, SessionFormatUnsupportedError, SessionTooLargeError } from '../events/errors.ts'
import type { StoreProblem } from '../contract/backend.ts'
import { SessionLockedError, SessionNotFoundError, SessionPersistenceCorruptionError } from '../contract/errors.ts'

/** Whether an error is about what a log holds, and not about reaching it. */
export const isUnreadable = (error: unknown): boolean =>
  error instanceof SessionPersistenceCorruptionError ||
  error instanceof SessionFormatUnsupportedError ||
  error instanceof SessionTooLargeError

/** Why a session could not be read, to be reported beside the results for the others. */
export function problemFrom(sessionId: string, error: unknown, fallbackPath = sessionId): StoreProblem {
  const message = messageOf(error)
  if (error instanceof SessionPersistenceCorruptionError)
    return { path: error.location.path, sessionId, kind: 'damaged', message }
  if (error instanceof SessionNotFoundError || error instanceof SessionLockedError) {
    const reason = error instanceof SessionLockedError ? 'locked' : 'not-found'
    return { path: fallbackPath, sessionId, kind: 'unreadable', message, reason }
  }
  if (error instanceof SessionTooLargeError)
    return { path: error.location?.path ?? fallbackPath, sessionId, kind: 'unreadable', message }
  if (!(error instanceof SessionFormatUnsupportedError))
    return { path: fallbackPath, sessionId, kind: 'unreadable', message }
  return { path: error.location?.path ?? fallbackPath, sessionId, kind: 'unsupported', message }
}
