import { codeOf, messageOf, quote, type SessionLocation, TurnlogError } from '../events/errors.ts'

/** Where in a log the damage is. Lines count from 1 in the uncompressed text; the offset is in the file's bytes. */
export interface DamagePlace {
  readonly offset?: number
  readonly line?: number
  readonly seq?: number
}

/** A stored log is damaged in a way that a crash does not explain. It was left untouched. */
export class SessionPersistenceCorruptionError extends TurnlogError {
  override readonly name = 'SessionPersistenceCorruptionError'
  readonly location: SessionLocation
  readonly place: DamagePlace

  constructor(location: SessionLocation, place: DamagePlace, cause: unknown) {
    const where = [
      place.line !== undefined && `line ${place.line}`,
      place.offset !== undefined && `byte ${place.offset}`,
      place.seq !== undefined && `seq ${place.seq}`,
    ]
    super(
      `${location.path} is damaged at ${where.filter(Boolean).join(', ')}: ${messageOf(cause)}. ` +
        'Nothing was changed; "turnlog doctor" says what can be repaired.',
      { cause },
    )
    this.location = location
    this.place = place
  }
}

export class SessionNotFoundError extends TurnlogError {
  override readonly name = 'SessionNotFoundError'
  readonly sessionId: string

  constructor(sessionId: string) {
    super(`session ${quote(sessionId)} was not found in this store`)
    this.sessionId = sessionId
  }
}

/** Someone else is the session's one writer. It can be tried again once they release it or die. */
export class SessionLockedError extends TurnlogError {
  override readonly name = 'SessionLockedError'
  readonly sessionId: string

  constructor(sessionId: string, owner = 'another writer') {
    super(`session ${quote(sessionId)} is owned by ${owner}; it can be read now, and resumed once it is released`)
    this.sessionId = sessionId
  }
}

/** The id is taken by a different session. Of another tenant's, which is `elsewhere`, nothing more is said. */
export class SessionExistsError extends TurnlogError {
  override readonly name = 'SessionExistsError'
  readonly sessionId: string

  constructor(sessionId: string, where: 'live' | 'stored' | 'elsewhere') {
    super(
      where === 'elsewhere'
        ? `the id ${quote(sessionId)} is taken; use another`
        : `session ${quote(sessionId)} already exists (it is ${where}); use acquire to continue it, or another id`,
    )
    this.sessionId = sessionId
  }
}

/** This writer can store nothing more: the log changed under it, or a failed write could not be undone. */
export class SessionOwnershipLostError extends TurnlogError {
  override readonly name = 'SessionOwnershipLostError'
  readonly sessionId: string

  constructor(sessionId: string, reason: string, cause?: unknown) {
    super(`session ${quote(sessionId)} can no longer be written: ${reason}. Release it, then resume it.`, { cause })
    this.sessionId = sessionId
  }
}

/** The disk or database failed. A flush that rejects with this can be tried again. */
export class SessionStorageError extends TurnlogError {
  override readonly name = 'SessionStorageError'
  /** The system's code, such as `ENOSPC`. */
  readonly code: unknown

  constructor(failed: string, cause: unknown, advice = '') {
    super(`${failed}: ${messageOf(cause)}${advice}`, { cause })
    this.code = codeOf(cause)
  }
}

/** The session is not live in this store, or the store is closed. */
export class SessionStateError extends TurnlogError {
  override readonly name = 'SessionStateError'
}

/** `log.drain()` was called. A turn that was open has been left for another process to finish. */
export class StoreDrainingError extends TurnlogError {
  override readonly name = 'StoreDrainingError'

  constructor(consequence: string) {
    super(`the store is draining, so ${consequence}`)
  }
}
