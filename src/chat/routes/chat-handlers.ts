// What can be asked of one chat, by method and by the last segment of the path.
import { SessionLockedError, SessionNotFoundError, SessionStateError } from '../../contract/errors.ts'
import type { Conversation } from '../../conversation/conversation.ts'
import { labelChangesOf } from '../../edits/label-changes.ts'
import { stopSession } from '../../edits/stop.ts'
import type { Fields } from '../../events/json.ts'
import { removeSessions } from '../../maintenance/remove.ts'
import { findPlace } from '../../recorder/branch.ts'
import { interruptedTurnIn } from '../../recorder/interrupted-turn.ts'
import { readConversation, storedTails } from '../../store/conversations.ts'
import type { Tail } from '../../store/tails.ts'
import { branchChat, rateMessage, rewindChat, selectChatVersion } from '../actions.ts'
import { type ChatAddress, checkServed } from '../address.ts'
import { readChat } from '../load.ts'
import { reconnect } from '../reconnect.ts'
import { badRequest, noSuchChat } from '../request-error.ts'
import { sseResponse } from '../sse-response.ts'
import { json, noContent, numberIn, textIn } from './http.ts'

export interface ChatCall {
  readonly chat: ChatAddress
  readonly query: URLSearchParams
  body(): Promise<Fields>
}

const DEFAULT_LIMIT = 100
const LARGEST_LIMIT = 1000

async function load({ chat, query }: ChatCall): Promise<Response> {
  const limit = numberIn(query, 'limit') ?? DEFAULT_LIMIT
  if (limit > LARGEST_LIMIT) badRequest(`limit must be at most ${LARGEST_LIMIT}`)
  return json(await readChat(chat, { limit, before: numberIn(query, 'before') }))
}

const isUnfinished = ({ isRunning, records }: Tail): boolean => isRunning || interruptedTurnIn(records) !== undefined

async function unfinishedAnswer({ log, id }: ChatAddress): Promise<number | undefined> {
  const until = ({ last }: Conversation): boolean => last?.role === 'user' || last?.follows !== undefined
  const { conversation, tail } = await readConversation(storedTails(log.sessions.core, id), { until })
  if (!isUnfinished(tail)) return undefined
  return tail.isRunning ? conversation.openAnswerAt : conversation.last?.seq
}

async function answerTo({ log, id }: ChatAddress, promptId: string): Promise<number | undefined> {
  const { conversation, tail, place } = await findPlace(storedTails(log.sessions.core, id), id, promptId)
  const next = conversation.messages.find(({ follows }) => follows === place.message)
  if (!next) return tail.isRunning ? conversation.openAnswerAt : undefined
  return next.role === 'user' ? undefined : next.seq
}

/**
 * The SDK takes 204 to mean that there is nothing to resume, which is also true of a chat that has yet to begin. A page
 * that names its prompt gets that answer even if it has ended since the page was loaded.
 */
async function stream({ chat, query }: ChatCall): Promise<Response> {
  const { core } = chat.log.sessions
  core.engine.turns.draining.throwIfAborted()
  const promptId = query.get('after')
  try {
    const from = await (promptId === null ? unfinishedAnswer(chat) : answerTo(chat, promptId))
    return from === undefined ? noContent() : sseResponse(reconnect(chat, from))
  } catch (error) {
    if (error instanceof SessionNotFoundError && promptId === null && !(await core.backend.catalog.has(chat.id)))
      return noContent()
    throw error
  }
}

async function stop({ chat: { log, id } }: ChatCall): Promise<Response> {
  const stopped = await stopSession(log.sessions.core, id)
  if (!stopped) await log.sessions.core.reader.peek(id)
  return json({ stopped })
}

async function update({ chat: { log, id }, body }: ChatCall): Promise<Response> {
  const given = await body()
  if (given.title === undefined && given.labels === undefined) badRequest('give a title, labels, or both')
  const labels = given.labels === undefined ? undefined : labelChangesOf(given.labels)
  if (given.title !== undefined) await log.titles.rename(id, textIn(given, 'title'))
  if (labels) await log.labels.set(id, labels)
  return noContent()
}

async function remove({ chat: { log, id } }: ChatCall): Promise<Response> {
  await stopSession(log.sessions.core, id)
  const [problem] = (await removeSessions(log, [id])).problems
  if (!problem) return noContent()
  if (problem.reason === 'not-found') throw noSuchChat()
  throw problem.reason === 'locked' ? new SessionLockedError(id) : new Error(problem.message)
}

async function rate({ chat, body }: ChatCall): Promise<Response> {
  const given = await body()
  await rateMessage(chat, textIn(given, 'messageId'), given.rating)
  return noContent()
}

async function rewind({ chat, body }: ChatCall): Promise<Response> {
  await rewindChat(chat, textIn(await body(), 'messageId'))
  return noContent()
}

async function select({ chat, body }: ChatCall): Promise<Response> {
  await selectChatVersion(chat, textIn(await body(), 'messageId'))
  return noContent()
}

/** The server chooses the new id, so that a client cannot use this to find out which ids are taken. */
async function branch({ chat, body }: ChatCall): Promise<Response> {
  const id = await branchChat(chat, textIn(await body(), 'messageId'), undefined).catch((error: unknown) =>
    Promise.reject(error instanceof SessionStateError ? new SessionLockedError(chat.id) : error),
  )
  return json({ id }, 201)
}

export const CHAT_HANDLERS: ReadonlyMap<string, (call: ChatCall) => Promise<Response>> = new Map([
  ['GET ', load],
  ['PATCH ', update],
  ['DELETE ', remove],
  ['GET stream', stream],
  ['POST stop', stop],
  ['POST rate', rate],
  ['POST rewind', rewind],
  ['POST select', select],
  ['POST branch', branch],
])

/** Refuses a subagent's session. Loading checks the header that it reads anyway, and each handler knows what an absent chat means. */
export async function checkIsChat(chat: ChatAddress, route: string): Promise<void> {
  if (CHAT_HANDLERS.get(route) === load) return
  const found = await chat.log.sessions.core.reader.peek(chat.id).catch((error: unknown) => {
    if (!(error instanceof SessionNotFoundError)) throw error
  })
  if (found) checkServed(chat, found.header)
}
