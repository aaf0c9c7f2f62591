// Decides what a posted request means, given the log: a new prompt, an edit, a regenerate, replies, or a repeat.
import type { UIMessage, UIMessageChunk } from 'ai'
import { restoredFrom } from '../events/event.ts'
import { MessageNotFoundError } from '../recorder/failures.ts'
import { canGoOn } from '../recorder/prompts.ts'
import { isRetraction } from '../recorder/replacements.ts'
import { RecoveryPlan } from '../recorder/recovery-plan.ts'
import type { Session } from '../session/session.ts'
import { messageIn } from '../session/surface.ts'
import { waitingIn } from '../integrations/ai-sdk/waiting.ts'
import type { ChatAddress } from './address.ts'
import { catchUp, wholeAnswer } from './catch-up.ts'
import {
  answerIdOf,
  type Exchange,
  findExchange,
  hasMessage,
  isRefused,
  liveTails,
  storedTails,
} from '../integrations/ai-sdk/ui/conversation.ts'
import { hasErasedText, promptMessage, saysTheSame } from '../formats/ui-prompts.ts'
import { hasUnaskedReply, repliesIn, type Reply } from './replies.ts'
import type { ChatRequest } from './request-body.ts'
import { badRequest, RequestError } from './request-error.ts'
import { StoredAnswer } from '../conversation/page/page-answer.ts'

/** A turn to run. */
export interface TurnPlan {
  /** The seq from which messages are taken back first. */
  readonly rewindFrom?: number
  readonly prompt?: UIMessage
  /** The answer that the turn goes on with. Without it, the turn begins a new one. */
  readonly answer?: StoredAnswer
  /** What the page lacks of that answer. */
  readonly prelude?: readonly UIMessageChunk[]
  readonly replies?: readonly Reply[]
  /** The calls of the answer before whose outcomes were shown in the answer that is taken back. */
  readonly earlierCalls?: readonly UIMessageChunk[]
  /** Given if the answer was interrupted. */
  readonly recovery?: RecoveryPlan
}

/** Nothing is to be done but to send the page these chunks. */
export interface ReplayPlan {
  readonly replay: readonly UIMessageChunk[]
}

export type Plan = TurnPlan | ReplayPlan

const outOfDate = (why: string): RequestError => new RequestError(409, `${why}; load the chat again`)

const notLastAnswer = (): RequestError =>
  new RequestError(409, 'only the last answer of a chat can be continued; send a prompt, or regenerate')

/** A prompt leaves the surface when it is refused or summarised, and then only the log can show that it was posted before. */
function mayHaveLeftSurface({ surfaceNodes }: Session): boolean {
  const last = surfaceNodes.findLast((node) => {
    const message = messageIn(node)
    return message.source.kind === 'user' || isRetraction(message)
  })
  return last ? last.type !== 'user/message' || restoredFrom(last) !== undefined : surfaceNodes.length > 0
}

/** The exchange that has this prompt already. For the usual new prompt, it reads nothing but the surface. */
async function exchangeWithPrompt(session: Session, id: string): Promise<{ exchange?: Exchange; isLast: boolean }> {
  const isOnSurface = session.surfaceNodes.some((node) => node.type === 'user/message' && messageIn(node).id === id)
  if (!isOnSurface && !mayHaveLeftSurface(session)) return { isLast: false }
  const { exchange, exchanges } = await findExchange(
    liveTails(session),
    ({ prompt }) => !isOnSurface || prompt?.id === id,
  )
  return { exchange: exchange?.prompt?.id === id ? exchange : undefined, isLast: exchange === exchanges.at(-1) }
}

/** Those calls have run, so the new answer shows them too. They stand before its first step. */
async function earlierCallsIn(chat: ChatAddress, exchange: Exchange): Promise<UIMessageChunk[]> {
  const { chunks } = await StoredAnswer.of(chat, exchange)
  const firstStep = chunks.findIndex(({ type }) => type === 'start-step')
  return (firstStep < 0 ? chunks : chunks.slice(0, firstStep)).filter((chunk) => 'toolCallId' in chunk)
}

async function editOf(chat: ChatAddress, exchange: Exchange, prompt: UIMessage): Promise<TurnPlan> {
  return { rewindFrom: exchange.prompt!.event.seq, prompt, earlierCalls: await earlierCallsIn(chat, exchange) }
}

/** A request that was served before gets the same answer, which is finished if it failed or was cut off. */
async function planRepeat(chat: ChatAddress, session: Session, exchange: Exchange, isLast: boolean): Promise<Plan> {
  const answer = await StoredAnswer.of(chat, exchange)
  if (isLast && isRefused(exchange)) return editOf(chat, exchange, await promptMessage(exchange.prompt!, chat.files))
  const recovery = isLast ? await RecoveryPlan.of(session) : undefined
  if (recovery) return { answer, prelude: wholeAnswer(answer), recovery }
  const isUnfinished = answer.ending === undefined || (answer.isCutOff && answer.status !== 'idle')
  if (!isLast || !isUnfinished || !canGoOn(session)) return { replay: wholeAnswer(answer, answer.end()) }
  return answer.isShown ? { answer, prelude: wholeAnswer(answer) } : {}
}

async function planPrompt(chat: ChatAddress, session: Session, request: ChatRequest, prompt: UIMessage): Promise<Plan> {
  const { messageId, trigger } = request
  if (messageId === undefined) {
    const { exchange, isLast } = await exchangeWithPrompt(session, prompt.id)
    if (!exchange) return { prompt }
    if (saysTheSame(prompt, await promptMessage(exchange.prompt!, chat.files)))
      return planRepeat(chat, session, exchange, isLast)
    // A transport that posts only the message cannot say that it is an edit.
    if (trigger === undefined) return editOf(chat, exchange, prompt)
    throw outOfDate('another prompt has this id')
  }
  const find = (id: string): ReturnType<typeof findExchange> =>
    findExchange(liveTails(session), (each) => hasMessage(each, id))
  const named = await find(messageId)
  // The SDK would write this answer into that earlier message.
  if (named.exchange && named.exchange.prompt?.id !== messageId) throw notLastAnswer()
  const { exchange, exchanges } = named.exchange || messageId === prompt.id ? named : await find(prompt.id)
  // The page tries again with a prompt that never arrived.
  if (!exchange && messageId === prompt.id) return { prompt }
  if (!exchange?.prompt) throw new MessageNotFoundError(chat.id, messageId)
  const isRepeat =
    exchange === exchanges.at(-1) &&
    exchange.prompt.id === prompt.id &&
    saysTheSame(prompt, await promptMessage(exchange.prompt, chat.files))
  if (!isRepeat) return editOf(chat, exchange, prompt)
  const repeat = await planRepeat(chat, session, exchange, true)
  // The page asks by name for a prompt that was stopped before it got any answer.
  return 'replay' in repeat && repeat.replay[0]?.type === 'abort' ? { rewindFrom: exchange.afterPrompt } : repeat
}

async function planRegenerate(chat: ChatAddress, session: Session, { prompt, messageId }: ChatRequest): Promise<Plan> {
  const targetId = prompt?.id ?? messageId
  const { exchange, exchanges } = await findExchange(
    liveTails(session),
    (each) => targetId === undefined || hasMessage(each, targetId),
  )
  if (!exchange?.prompt) {
    if (prompt) return { prompt }
    throw messageId ? new MessageNotFoundError(chat.id, messageId) : outOfDate('there is no prompt to answer')
  }
  const stored = await promptMessage(exchange.prompt, chat.files)
  // Some pages edit a prompt in their own list, and then regenerate. One that is merely older than an erasure must not undo it.
  if (prompt && !saysTheSame(prompt, stored) && !hasErasedText(stored)) return editOf(chat, exchange, prompt)
  if (isRefused(exchange)) return editOf(chat, exchange, stored)
  const isRegenerated =
    messageId !== undefined && !hasMessage(exchange, messageId) && exchange.answerFrom > exchange.afterPrompt
  if (isRegenerated && exchange === exchanges.at(-1)) return planRepeat(chat, session, exchange, true)
  return { rewindFrom: exchange.afterPrompt, earlierCalls: await earlierCallsIn(chat, exchange) }
}

/** The last posted message is the assistant's, so the page has replies to it, or wants it to go on. */
async function planContinuation(
  chat: ChatAddress,
  session: Session,
  { answer: posted, messageId }: ChatRequest,
): Promise<Plan> {
  const { exchange } = await findExchange(liveTails(session))
  if (!posted || !exchange || answerIdOf(exchange) !== posted.id || (messageId ?? posted.id) !== posted.id)
    throw notLastAnswer()
  const answer = await StoredAnswer.of(chat, exchange)
  const replies = repliesIn(posted.parts, answer.builder, await waitingIn(session))
  // After a crash, the page may have seen more than was stored.
  if (!answer.isCutOff && hasUnaskedReply(posted.parts, answer.builder, replies))
    badRequest('no call is waiting for that approval or output')
  const prelude = catchUp(posted.parts, answer, replies)
  const recovery = replies.length === 0 ? await RecoveryPlan.of(session) : undefined
  if (recovery) return { answer, prelude, recovery }
  const mayGoOn = answer.isCutOff || (prelude.length === 0 && answer.status !== 'waiting')
  if (replies.length > 0 || (mayGoOn && canGoOn(session))) return { answer, prelude, replies }
  // A page that posts by itself would do so for ever if it were told nothing.
  if (prelude.length === 0 && answer.status !== 'waiting')
    throw new RequestError(409, 'that answer has ended; send a prompt, or regenerate')
  const { id, metadata } = answer.message()
  return { replay: [{ type: 'start', messageId: id, messageMetadata: metadata }, ...prelude, ...answer.end()] }
}

export function planFor(chat: ChatAddress, session: Session, request: ChatRequest): Promise<Plan> {
  if (request.trigger === 'regenerate-message') return planRegenerate(chat, session, request)
  return request.prompt ? planPrompt(chat, session, request, request.prompt) : planContinuation(chat, session, request)
}

/** If the answer that is being written is the one that this request asks for, the seq at which it began. */
export async function runningAnswerTo(
  chat: ChatAddress,
  { trigger, prompt, messageId }: ChatRequest,
): Promise<number | undefined> {
  if (!prompt) return undefined
  const { exchange, tail } = await findExchange(storedTails(chat.log.sessions.core, chat.id))
  if (!tail.isRunning || exchange?.prompt?.id !== prompt.id) return undefined
  const wantsAnother = trigger === 'regenerate-message' && (messageId === undefined || hasMessage(exchange, messageId))
  const isRepeat = !wantsAnother && saysTheSame(prompt, await promptMessage(exchange.prompt, chat.files))
  return isRepeat ? exchange.answerFrom : undefined
}
