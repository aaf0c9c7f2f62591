import { messageOf, TurnlogError } from '../events/errors.ts'
import { fieldsOf, isName } from '../events/json.ts'
import type { CancelCause, Failure } from '../events/shapes.ts'

/** The model's stream ended with a failure. */
export class ModelError extends TurnlogError {
  override readonly name = 'ModelError'
  readonly failure: Failure

  constructor(failure: Failure) {
    super(failure.message)
    this.failure = failure
  }
}

/** An error's message can hold a whole response body, and closing a turn must never be refused for its size. */
const LONGEST_MESSAGE = 100_000

export function failureOf(error: unknown): Failure {
  if (error instanceof ModelError) return error.failure
  const { code, status } = fieldsOf(error)
  return {
    message: messageOf(error).slice(0, LONGEST_MESSAGE),
    code: isName(code) ? code : 'UNKNOWN',
    ...(Number.isFinite(status) && { status: status as number }),
  }
}

/** A signal's reason may be a cause itself. Any other abort is put down to the user. */
export function cancelCauseOf(signalReason: unknown): CancelCause {
  const { kind, reason } = fieldsOf(signalReason)
  if (kind === 'hook' && typeof reason === 'string') return { kind, reason }
  return { kind: kind === 'parent' || kind === 'disposed' ? kind : 'user' }
}
