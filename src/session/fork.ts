import { quote, TurnlogError } from '../events/errors.ts'
import { createHeader, type SessionHeader } from '../events/header.ts'
import { isUint } from '../events/json.ts'
import { Session } from './session.ts'
import type { Timeline } from './timeline.ts'

export type SessionForkErrorCode =
  | 'SESSION_ALREADY_EXISTS'
  | 'SESSION_NOT_FOUND'
  | 'SESSION_NOT_LIVE'
  | 'INVALID_BOUNDARY'
  | 'OPEN_TURN'

export class SessionForkError extends TurnlogError {
  override readonly name = 'SessionForkError'
  readonly code: SessionForkErrorCode

  constructor(message: string, code: SessionForkErrorCode) {
    super(message)
    this.code = code
  }
}

export const childExists = (childId: string): SessionForkError =>
  new SessionForkError(`session ${quote(childId)} already exists`, 'SESSION_ALREADY_EXISTS')

/** A detached child that inherits the parent's events up to and including seq `boundary`, or else all of them. */
export function forkSession(
  parent: SessionHeader,
  timeline: Timeline,
  boundary: number | undefined,
  childId: string,
): Session {
  const { seq } = timeline.state
  if (boundary !== undefined && !(isUint(boundary) && boundary < seq)) {
    const range = seq === 0 ? 'it has no events' : `its seqs are 0 to ${seq - 1}`
    throw new SessionForkError(`cannot fork ${quote(parent.id)} at ${quote(boundary)}: ${range}`, 'INVALID_BOUNDARY')
  }
  const seedLength = boundary === undefined ? seq : boundary + 1
  const header = createHeader(childId, { cwd: parent.cwd, parentSession: parent.id, seedLength, tenant: parent.tenant })
  const inherited = timeline.fork(childId, seedLength)
  const { inTurn, turn } = inherited.state.lifecycle
  if (inTurn) {
    const reason = `cannot fork ${quote(parent.id)} inside turn ${turn}; choose the seq of a turn/end`
    throw new SessionForkError(reason, 'OPEN_TURN')
  }
  return Session.around(header, inherited, { isSeeded: true })
}
