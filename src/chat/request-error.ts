import { SessionExistsError, SessionLockedError, SessionNotFoundError, StoreDrainingError } from '../contract/errors.ts'
import { TurnlogError } from '../events/errors.ts'
import { MessageNotFoundError } from '../recorder/failures.ts'
import { SessionForkError } from '../session/fork.ts'

export type RequestErrorCode =
  | 'bad_request'
  | 'unauthorized'
  | 'route_not_found'
  | 'chat_not_found'
  | 'message_not_found'
  | 'out_of_date'
  | 'erased'
  | 'nothing_to_answer'
  | 'busy'
  | 'too_large'
  | 'not_json'
  | 'shutting_down'

/** Why a request is not served, where that is no failure of the server's. Its message is safe to send back. */
export class RequestError extends TurnlogError {
  override readonly name = 'RequestError'
  readonly status: number
  readonly code: RequestErrorCode

  constructor(status: number, code: RequestErrorCode, message: string) {
    super(message)
    this.status = status
    this.code = code
  }
}

export const BLANK_PROMPT = 'the prompt is blank; give some text or a file'

export function badRequest(message: string): never {
  throw new RequestError(400, 'bad_request', message)
}

export const noSuchChat = (): RequestError => new RequestError(404, 'chat_not_found', 'there is no such chat')

export const tooLarge = (limit: number): RequestError =>
  new RequestError(413, 'too_large', `the request is over the limit of ${limit} bytes`)

function asRequestError(error: unknown): RequestError | undefined {
  if (error instanceof RequestError) return error
  // An id that is taken is another tenant's, which must read as absent.
  if (error instanceof SessionNotFoundError || error instanceof SessionExistsError) return noSuchChat()
  if (error instanceof SessionForkError && error.code === 'SESSION_NOT_FOUND') return noSuchChat()
  if (error instanceof MessageNotFoundError) return new RequestError(404, 'message_not_found', error.message)
  if (error instanceof StoreDrainingError)
    return new RequestError(503, 'shutting_down', 'this server is shutting down; try again')
  if (error instanceof SessionLockedError)
    return new RequestError(409, 'busy', 'the chat is still answering; try again later')
  return undefined
}

/** The response for an error that the client can act on. Any other error is thrown on. */
export function refusalResponse(error: unknown): Response {
  const refusal = asRequestError(error)
  if (!refusal) throw error
  // On a connection that is kept alive, each retry would reach this same server, and keep it from closing.
  const headers = refusal.status === 503 ? { 'retry-after': '1', connection: 'close' } : undefined
  return Response.json({ error: refusal.message, code: refusal.code }, { status: refusal.status, headers })
}
