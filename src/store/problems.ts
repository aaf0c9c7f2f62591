import { messageOf, SessionFormatUnsupportedError } from '../events/errors.ts'
import type { StoreProblem } from './backend.ts'
import { SessionPersistenceCorruptionError } from './errors.ts'

/** Why a session could not be read, to be reported beside the results for the others. */
export function problemFrom(sessionId: string, error: unknown, fallbackPath = sessionId): StoreProblem {
  const message = messageOf(error)
  if (error instanceof SessionPersistenceCorruptionError)
    return { path: error.location.path, sessionId, kind: 'damaged', message }
  if (!(error instanceof SessionFormatUnsupportedError))
    return { path: fallbackPath, sessionId, kind: 'unreadable', message }
  return { path: error.location?.path ?? fallbackPath, sessionId, kind: 'unsupported', message }
}
