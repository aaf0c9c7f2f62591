import { SessionLockedError, SessionNotFoundError } from '../contract/errors.ts'
import { fieldsOf } from '../events/json.ts'
import { ChatRun } from './chat-run.ts'
import type { ChatAddress } from './address.ts'
import { findExchange, liveTails } from '../integrations/ai-sdk/ui/conversation.ts'
import type { RespondSettings } from '../integrations/ai-sdk/respond-options.ts'
import { PageTurn } from './page-turn.ts'
import { planFor, runningAnswerTo, type TurnPlan } from './plan.ts'
import { reconnect } from './reconnect.ts'
import { type ChatRequest, parseChatRequest } from './request-body.ts'
import { refusalResponse } from './request-error.ts'
import { sseResponse } from './sse-response.ts'
import { BufferedWriter } from './writer.ts'

/** How long a message waits for the answer before it. */
export const TURN_WAIT_MS = 30_000

export interface Served {
  readonly response: Response
  /** Resolves once the turn, and any title that it began, are stored. It never rejects. */
  readonly ended?: Promise<void>
}

const absentIf =
  (Kind: new (...given: never[]) => Error) =>
  (error: unknown): undefined | Promise<never> =>
    error instanceof Kind ? undefined : Promise.reject(error)

async function metadataFor({ session }: ChatRun, { prompt, rewindFrom = Infinity }: TurnPlan): Promise<unknown> {
  if (prompt) return prompt.metadata
  const { exchange } = await findExchange(liveTails(session), ({ afterPrompt }) => afterPrompt <= rewindFrom)
  return fieldsOf(exchange?.prompt?.extras).metadata
}

async function serveWithSession(
  chat: ChatAddress,
  run: ChatRun,
  request: ChatRequest,
  settings: RespondSettings,
): Promise<Served> {
  const plan = await planFor(chat, run.session, request)
  if ('replay' in plan) {
    await run.close()
    return {
      response: sseResponse(
        ReadableStream.from(plan.replay),
        typeof settings === 'function' ? {} : settings.responseInit,
      ),
    }
  }
  const writer = new BufferedWriter()
  const options =
    typeof settings === 'function' ? await settings({ writer, metadata: await metadataFor(run, plan) }) : settings
  run.stopOn(options.abortSignal)
  const { stream, ended } = await new PageTurn(chat, run, plan, options, writer).start(request.answer)
  return {
    response: sseResponse(stream, options.responseInit),
    ended: ended.then(() => chat.log.titles.settled(run.session)),
  }
}

async function serveRequest(chat: ChatAddress, request: ChatRequest, settings: RespondSettings): Promise<Served> {
  const { log, id, runOptions } = chat
  const acquire = (lockWaitMs: number): Promise<ChatRun> => ChatRun.acquire(log, id, { ...runOptions, lockWaitMs })
  let run = await acquire(0).catch(absentIf(SessionLockedError))
  if (!run) {
    const from = await runningAnswerTo(chat, request).catch(absentIf(SessionNotFoundError))
    if (from !== undefined) return { response: sseResponse(reconnect(chat, from)) }
    run = await acquire(runOptions.lockWaitMs ?? TURN_WAIT_MS)
  }
  return serveWithSession(chat, run, request, settings).catch((error: unknown) => run.fail(error))
}

/** A request that the client got wrong gives a response with a status of 4xx. Any other failure to begin is thrown. */
export async function serve(chat: ChatAddress, body: unknown, settings: RespondSettings): Promise<Served> {
  try {
    return await serveRequest(chat, parseChatRequest(body, chat.id, chat.maxBodyBytes), settings)
  } catch (error) {
    return { response: refusalResponse(error) }
  }
}
