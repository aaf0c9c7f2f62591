import { messageOf, quote, TurnlogError } from '../events/errors.ts'
import { fieldsOf, isName } from '../events/json.ts'
import type { CancelCause, Failure } from '../events/shapes.ts'
import { detailsOf, kindOf, statusOf } from './error-kinds.ts'

/** The model's stream ended with a failure. */
export class ModelError extends TurnlogError {
  override readonly name = 'ModelError'
  readonly failure: Failure

  constructor(failure: Failure) {
    super(failure.message)
    this.failure = failure
  }
}

/** A call gave no prompt, and the history does not end in anything that a model could answer. */
export class NothingToAnswerError extends TurnlogError {
  override readonly name = 'NothingToAnswerError'

  constructor() {
    super('there is nothing to go on from: the conversation is empty or ends with an answer, so give a prompt')
  }
}

/** No prompt or answer of the conversation has this id. One that was taken back no longer counts. */
export class MessageNotFoundError extends TurnlogError {
  override readonly name = 'MessageNotFoundError'

  constructor(sessionId: string, messageId: string | number) {
    const what = typeof messageId === 'number' ? 'message at seq' : 'prompt or answer with the id'
    super(`session ${quote(sessionId)} has no ${what} ${quote(messageId)}`)
  }
}

/** A request was refused for its size, even after compaction and with earlier files left out. `cause` is the provider's error. */
export class ContextOverflowError extends TurnlogError {
  override readonly name = 'ContextOverflowError'
  readonly status: number | undefined

  constructor(cause: unknown) {
    const remedy = 'send a shorter prompt or smaller files, and leave compaction on'
    super(`the request does not fit the model's context; ${remedy}. The provider said: ${messageOf(cause)}`, { cause })
    this.status = failureOf(cause).status
  }
}

/** An error's message can hold a whole response body, and closing a turn must never be refused for its size. */
const LONGEST_MESSAGE = 100_000

export function failureOf(error: unknown): Failure {
  if (error instanceof ModelError) return error.failure
  const code = detailsOf(error).find((each) => isName(each.code))?.code
  const said = detailsOf(error).find((each) => isName(each.message))?.message
  const status = statusOf(error)
  return {
    message: (error instanceof Error || !isName(said) ? messageOf(error) : said).slice(0, LONGEST_MESSAGE),
    code: isName(code) ? code : 'UNKNOWN',
    ...(status !== undefined && { status }),
  }
}

export const explained = (error: unknown): unknown =>
  kindOf(error) === 'too-long' ? new ContextOverflowError(error) : error

/** A signal's reason may be a cause itself. Any other abort is put down to the user. */
export function cancelCauseOf(signalReason: unknown): CancelCause {
  const { kind, reason } = fieldsOf(signalReason)
  if (kind === 'hook' && typeof reason === 'string') return { kind, reason }
  return { kind: kind === 'parent' || kind === 'disposed' ? kind : 'user' }
}
