import { messageOf, quote, TurnlogError } from '../events/errors.ts'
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

/** A request was refused for its size, even with its attachments and huge results left out. `cause` is the provider's error. */
export class ContextOverflowError extends TurnlogError {
  override readonly name = 'ContextOverflowError'
  readonly status: number | undefined

  constructor(cause: unknown) {
    const remedy = 'set the option compaction, or lower its budget, unless the new prompt or its files are the cause'
    super(`the request does not fit the model's context; ${remedy}. The provider said: ${messageOf(cause)}`, { cause })
    this.status = failureOf(cause).status
  }
}

/** An error's message can hold a whole response body, and closing a turn must never be refused for its size. */
const LONGEST_MESSAGE = 100_000
/** These say to try the same request later. */
const TRY_LATER = new Set([408, 409, 425, 429])
/** The errors with which the frameworks' own packages refuse a request before they send it. */
const REFUSED_BY_PACKAGE =
  /^(AI_(Unsupported\w+|Invalid(Prompt|DataContent|Argument)Error|DownloadError|NoSuchProviderReferenceError)|UserError)$/

/** After several tries, the AI SDK throws an error that holds the last one. */
const lastErrorOf = (error: unknown): unknown => fieldsOf(error).lastError ?? error

export function failureOf(error: unknown): Failure {
  if (error instanceof ModelError) return error.failure
  const { code, statusCode, status = statusCode } = fieldsOf(lastErrorOf(error))
  return {
    message: messageOf(error).slice(0, LONGEST_MESSAGE),
    code: isName(code) ? code : 'UNKNOWN',
    ...(typeof status === 'number' && Number.isFinite(status) && { status }),
  }
}

/** Whether the same request would fail again. An error that does not show that is taken for an outage, which costs no history. */
export function isRefusal(error: unknown): boolean {
  const { status } = failureOf(error)
  if (status === undefined) return REFUSED_BY_PACKAGE.test(String(fieldsOf(lastErrorOf(error)).name))
  return status >= 400 && status < 500 && !TRY_LATER.has(status)
}

const TOO_LONG =
  /context[ _](length|window)|(prompt|input) is too long|exceeds the maximum number of tokens|too large for model/i

/** Only the name of an error rests on the provider's wording. Nothing that is sent or stored does. */
export function explained(error: unknown): unknown {
  const { status, message } = failureOf(error)
  return isRefusal(error) && (status === 413 || TOO_LONG.test(message)) ? new ContextOverflowError(error) : error
}

/** A signal's reason may be a cause itself. Any other abort is put down to the user. */
export function cancelCauseOf(signalReason: unknown): CancelCause {
  const { kind, reason } = fieldsOf(signalReason)
  if (kind === 'hook' && typeof reason === 'string') return { kind, reason }
  return { kind: kind === 'parent' || kind === 'disposed' ? kind : 'user' }
}
