import { SessionLockedError, SessionNotFoundError } from '../contract/errors.ts'
import type { Conversation } from '../conversation/conversation.ts'
import type { ChatMessage } from '../conversation/message.ts'
import { fieldsOf } from '../events/json.ts'
import { withLoadedFiles } from '../formats/ui-files.ts'
import { liveTails, readConversation } from '../store/conversations.ts'
import { type ChatAddress, checkServed } from './address.ts'
import { ChatRun } from './chat-run.ts'
import type { Answering, Driver, DriverSource } from './driver.ts'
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

/** The metadata of the prompt that a turn will answer. */
export async function metadataFor({ session }: ChatRun, { prompt, rewindFrom = Infinity }: TurnPlan): Promise<unknown> {
  if (prompt) return prompt.metadata
  const promptIn = ({ messages }: Conversation): ChatMessage | undefined =>
    messages.findLast(({ role, seq }) => role === 'user' && seq < rewindFrom)
  const { conversation } = await readConversation(liveTails(session), { until: (read) => !!promptIn(read) })
  return fieldsOf(promptIn(conversation)?.extras).metadata
}

export async function startTurn(
  chat: ChatAddress,
  run: ChatRun,
  plan: TurnPlan,
  source: DriverSource,
): Promise<Answering & Pick<Driver, 'responseInit'>> {
  const writer = new BufferedWriter()
  const driver =
    typeof source === 'function' ? await source({ writer, metadata: await metadataFor(run, plan) }) : source
  run.stopOn(driver.abortSignal)
  return { ...(await driver.answer(new PageTurn(chat, run, plan, driver, writer))), responseInit: driver.responseInit }
}

async function serveInRun(
  chat: ChatAddress,
  run: ChatRun,
  request: ChatRequest,
  source: DriverSource,
): Promise<Served> {
  checkServed(chat, run.session.header)
  const plan = await planFor(chat, run.session, request)
  if ('replay' in plan) {
    await run.close()
    const chunks = ReadableStream.from(await withLoadedFiles(plan.replay, chat.files))
    return { response: sseResponse(chunks, typeof source === 'function' ? {} : source.responseInit) }
  }
  const { stream, ended, responseInit } = await startTurn(chat, run, plan, source)
  return {
    response: sseResponse(stream, responseInit),
    ended: ended.then(() => chat.log.titles.settled(run.session)),
  }
}

async function serveRequest(chat: ChatAddress, request: ChatRequest, source: DriverSource): Promise<Served> {
  const { log, id, runOptions } = chat
  const acquire = (lockWaitMs: number): Promise<ChatRun> => ChatRun.acquire(log, id, { ...runOptions, lockWaitMs })
  let run = await acquire(0).catch(absentIf(SessionLockedError))
  if (!run) {
    const from = await runningAnswerTo(chat, request).catch(absentIf(SessionNotFoundError))
    if (from !== undefined) return { response: sseResponse(reconnect(chat, from)) }
    run = await acquire(runOptions.lockWaitMs ?? TURN_WAIT_MS)
  }
  return serveInRun(chat, run, request, source).catch((error: unknown) => run.fail(error))
}

/** A request that the client got wrong gives a response with a status of 4xx. Any other failure to begin is thrown. */
export async function serve(chat: ChatAddress, body: unknown, source: DriverSource): Promise<Served> {
  try {
    return await serveRequest(chat, parseChatRequest(body, chat.id, chat.maxBodyBytes), source)
  } catch (error) {
    return { response: refusalResponse(error) }
  }
}
