import { messageOf, TurnlogError } from '../events/errors.ts'
import { SurfaceError } from '../session/surface.ts'
import { SessionNotFoundError, SessionPersistenceCorruptionError } from '../contract/errors.ts'

type Cause =
  | 'SESSION_NOT_FOUND'
  | 'EVENT_NOT_FOUND'
  | 'INVALID_CONFIG'
  | 'INVALID_FILTER'
  | 'INVALID_LIMIT'
  | 'INVALID_WINDOW'
  | 'INVALID_QUERY'
  | 'INVALID_CURSOR'
  | 'STALE_CURSOR'
  | 'INVALID_LINEAGE'
  | 'INVALID_SURFACE'
  | 'CORRUPT_SESSION'
  | 'PERSISTENCE_FAILED'
  | 'SOURCE_CONFLICT'
  | 'INDEX_FAILED'
  | 'SEARCH_DISABLED'
  | 'ABORTED'
  | `TOOL_${'UNAUTHORIZED' | 'MISSING_AGENT' | 'NO_CURRENT_STEP' | 'FAILED'}`

export type SessionQueryErrorCode = `SESSION_QUERY_${Cause}`

export class SessionQueryError extends TurnlogError {
  override readonly name = 'SessionQueryError'
  readonly code: SessionQueryErrorCode

  constructor(message: string, code: SessionQueryErrorCode, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

export const queryError = (cause: Cause, message: string, underlying?: unknown): SessionQueryError =>
  new SessionQueryError(message, `SESSION_QUERY_${cause}`, underlying === undefined ? undefined : { cause: underlying })

/** A failure of the store, in the query's terms. An abort keeps its reason. */
export function fromStore(error: unknown, signal?: AbortSignal): unknown {
  if (error instanceof SessionQueryError || (signal?.aborted && error === signal.reason)) return error
  if (error instanceof SessionNotFoundError) return queryError('SESSION_NOT_FOUND', error.message, error)
  if (!(error instanceof SessionPersistenceCorruptionError))
    return queryError('PERSISTENCE_FAILED', messageOf(error), error)
  return queryError(error.cause instanceof SurfaceError ? 'INVALID_SURFACE' : 'CORRUPT_SESSION', error.message, error)
}
