// Decides what a posted request means, given the log: a new prompt, an edit, a regenerate, replies, or a repeat.
import { Conversation } from '../conversation/conversation.ts'
import { type ChatMessage, endingOf, isCutOff, isEmpty, stateOf } from '../conversation/message.ts'
import type { PageAnswer } from '../conversation/page/page-answer.ts'
import { CUT_OFF, type UiChunk, type UiMessage } from '../conversation/page/protocol.ts'
import { MessageNotFoundError } from '../recorder/failures.ts'
import { canGoOn } from '../recorder/prompts.ts'
import { RecoveryPlan } from '../recorder/recovery-plan.ts'
import type { Session } from '../session/session.ts'
import { liveTails, readConversation, storedTails } from '../store/conversations.ts'
import { pageAnswerOf } from '../store/page-answers.ts'
import { type ChatAddress, checkServed } from './address.ts'
import { catchUp, wholeAnswer } from './catch-up.ts'
import { lacksMarker, likenessOf, likenessToOthers, storedPrompt } from './prompt-versions.ts'
import { hasUnaskedReply, repliesIn, type Reply, withoutEarlierCalls } from './replies.ts'
import type { ChatRequest } from './request-body.ts'
import { badRequest, noSuchChat, RequestError } from './request-error.ts'
import { waitingIn } from './waiting.ts'

/** A turn to run. */
export interface TurnPlan {
  /** The seq from which messages are taken back first. */
  readonly rewindFrom?: number
  readonly prompt?: UiMessage
  /** The page's copy of the answer before the prompt, which may have replies to its calls. */
  readonly posted?: ChatRequest['answer']
  /** The answer that the turn goes on with. Without it, the turn begins a new one. */
  readonly answer?: PageAnswer
  /** What the page lacks of that answer. */
  readonly prelude?: readonly UiChunk[]
  readonly replies?: readonly Reply[]
  /** Given if the answer was interrupted. */
  readonly recovery?: RecoveryPlan
}

/** Nothing is to be done but to send the page these chunks. */
export interface ReplayPlan {
  readonly replay: readonly UiChunk[]
}

export type Plan = TurnPlan | ReplayPlan

const outOfDate = (why: string): RequestError => new RequestError(409, 'out_of_date', `${why}; load the chat again`)

const notLastAnswer = (): RequestError =>
  new RequestError(409, 'out_of_date', 'only the last answer of a chat can be continued; send a prompt, or regenerate')

const wasErased = (): RequestError =>
  new RequestError(
    409,
    'erased',
    'that could bring erased text back; load the chat again and keep “[erased]” in the edit, or send a new prompt',
  )

/** Plans one request against the part of the conversation that it needs. */
class Planner {
  readonly #chat: ChatAddress
  readonly #session: Session
  readonly #request: ChatRequest
  #conversation = new Conversation(Infinity)

  constructor(chat: ChatAddress, session: Session, request: ChatRequest) {
    this.#chat = chat
    this.#session = session
    this.#request = request
  }

  plan(): Promise<Plan> {
    const { trigger, prompt, messageId } = this.#request
    if (trigger === 'regenerate-message') return this.#regenerate()
    if (!prompt) return this.#continuation()
    return messageId === undefined ? this.#prompt(prompt) : this.#namedPrompt(prompt, messageId)
  }

  /** Reads back until the test passes, unless what has been read passes it already. */
  async #read(until: (conversation: Conversation) => boolean): Promise<Conversation> {
    if (this.#conversation.start > 0 && !until(this.#conversation))
      this.#conversation = (await readConversation(liveTails(this.#session), { until })).conversation
    return this.#conversation
  }

  /** The messages with these ids, current or not. Each is read with the message before it, and so with its versions. */
  async #find(...ids: readonly (string | undefined)[]): Promise<(ChatMessage | undefined)[]> {
    const findIn = ({ messages, allMessages }: Conversation): (ChatMessage | undefined)[] =>
      ids.map((id) => messages.findLast((each) => each.id === id) ?? allMessages.findLast((each) => each.id === id))
    const hasAll = (read: Conversation): boolean =>
      findIn(read).every((found, index) => ids[index] === undefined || found?.follows !== undefined)
    return findIn(await this.#read(hasAll))
  }

  #isCurrent(message: ChatMessage | undefined): message is ChatMessage {
    return message !== undefined && this.#conversation.messages.includes(message)
  }

  #after(message: ChatMessage): ChatMessage[] {
    const { messages } = this.#conversation
    return messages.slice(messages.indexOf(message) + 1)
  }

  /** Whether nothing follows the message but its own answer. */
  #isLastAnswered(message: ChatMessage): boolean {
    const later = this.#after(message).filter((each) => !isEmpty(each))
    return later.length === 0 || (later.length === 1 && later[0]!.role !== 'user')
  }

  /** A page that says what it has seen must have seen all that it takes back. */
  #takeBack(first: ChatMessage | undefined): TurnPlan {
    const { seenIds, prompt } = this.#request
    const taken = (first ? [first, ...this.#after(first)] : []).filter((each) => !isEmpty(each))
    const isSeen = !seenIds || taken.every(({ id }) => id === prompt?.id || seenIds.includes(id))
    if (!isSeen) throw outOfDate('the chat has messages that this page has not seen')
    return { rewindFrom: first?.seq }
  }

  /** A page that is older than an erasure still has the text, and must not store it again. */
  async #edit(message: ChatMessage, prompt: UiMessage): Promise<TurnPlan> {
    const likenesses = [
      await likenessOf(this.#chat, prompt, message),
      ...(await likenessToOthers(this.#chat, prompt, message)),
    ]
    if (likenesses.includes('erased') || lacksMarker(prompt, await storedPrompt(this.#chat, message))) throw wasErased()
    return { ...this.#takeBack(message), prompt, posted: this.#request.answer }
  }

  /** A request that was served before gets the same answer, which is finished if it failed or was cut off. */
  async #repeat(message: ChatMessage): Promise<Plan> {
    const [next] = this.#after(message)
    const isLast = this.#isLastAnswered(message)
    if (isLast && stateOf(message) !== 'complete')
      return { rewindFrom: message.seq, prompt: await storedPrompt(this.#chat, message) }
    if (!next || next.role === 'user')
      return isLast && canGoOn(this.#session) ? {} : { replay: [{ type: 'error', errorText: CUT_OFF }] }
    const answer = await this.#pageAnswer(next)
    const recovery = isLast ? await RecoveryPlan.of(this.#session) : undefined
    if (recovery) return { answer, prelude: wholeAnswer(answer), recovery }
    const isUnfinished = endingOf(next) === undefined || (isCutOff(next) && stateOf(next) !== 'stopped')
    if (!isLast || !isUnfinished || !canGoOn(this.#session))
      return { replay: wholeAnswer(answer, answer.end({ isLast })) }
    return answer.isShown ? { answer, prelude: wholeAnswer(answer) } : {}
  }

  #pageAnswer(message: ChatMessage): Promise<PageAnswer> {
    return pageAnswerOf(liveTails(this.#session), this.#conversation, message, this.#chat)
  }

  async #prompt(prompt: UiMessage): Promise<Plan> {
    const [stored] = this.#session.timeline.state.mayHavePrompt(prompt.id) ? await this.#find(prompt.id) : []
    if (!stored) return { prompt, posted: this.#request.answer }
    if (stored.role !== 'user') throw outOfDate('an answer has this id')
    if (!this.#isCurrent(stored)) throw outOfDate('that prompt has been taken back')
    const likeness = await likenessOf(this.#chat, prompt, stored)
    if (likeness !== 'different') return this.#repeat(stored)
    // A transport that posts only the message cannot say that it is an edit.
    const isEdit =
      this.#request.trigger === undefined && !(await likenessToOthers(this.#chat, prompt, stored)).includes('same')
    if (isEdit) return this.#edit(stored, prompt)
    throw outOfDate('another prompt has this id')
  }

  /** The SDK names a prompt to edit it, and also to send it again after an error. */
  async #namedPrompt(prompt: UiMessage, messageId: string): Promise<Plan> {
    const [named] = await this.#find(messageId)
    // The SDK would write this answer into that earlier message.
    if (named && named.role !== 'user') throw notLastAnswer()
    if (!named && messageId === prompt.id) return { prompt, posted: this.#request.answer }
    if (!named) throw new MessageNotFoundError(this.#chat.id, messageId)
    // An edit that gave the prompt a new id may have been served already.
    const stored = this.#isCurrent(named) ? named : this.#conversation.messages.findLast(({ id }) => id === prompt.id)
    if (!stored) throw outOfDate('that prompt has been taken back')
    const isSame = stored.id === prompt.id && (await likenessOf(this.#chat, prompt, stored)) === 'same'
    if (!isSame || !this.#isLastAnswered(stored)) return this.#edit(stored, prompt)
    const repeat = await this.#repeat(stored)
    // The page asks by name for a prompt that was stopped before it got any answer.
    return 'replay' in repeat && repeat.replay[0]?.type === 'abort' ? this.#takeBack(this.#after(stored)[0]) : repeat
  }

  async #regenerate(): Promise<Plan> {
    const { prompt, answer, messageId, seenIds = [] } = this.#request
    const lastPostedId = (prompt ?? answer)?.id
    const [named, lastPosted] = await this.#find(messageId, lastPostedId)
    const isNamed = this.#isCurrent(named)
    const namedAnchor = named?.role === 'user' ? named : named?.follows
    const anchor = isNamed ? namedAnchor : lastPostedId ? lastPosted : await this.#lastPrompt(named, messageId)
    if (!this.#isCurrent(anchor)) throw outOfDate('there is no prompt to answer')
    if (!isNamed && !this.#isLastAnswered(anchor)) throw outOfDate('the chat has gone on since that message')
    if (anchor.role !== 'user' && anchor.entries.at(-1)?.event.type !== 'user/message')
      throw new RequestError(409, 'nothing_to_answer', 'that answer follows no prompt')

    if (prompt && anchor.role === 'user' && (await likenessOf(this.#chat, prompt, anchor)) === 'different') {
      // Some pages edit a prompt in their own list, and then regenerate. A tab that missed an edit must not undo it.
      const isOlderVersion = (await likenessToOthers(this.#chat, prompt, anchor)).includes('same')
      if (!isNamed || (named === anchor && isOlderVersion)) throw outOfDate('that prompt has been edited')
      return this.#edit(anchor, prompt)
    }
    const [next] = this.#after(anchor)
    const wasServed = next?.siblings.some((each) => each.seq !== next.seq && [messageId, ...seenIds].includes(each.id))
    if (anchor.role === 'user' && wasServed && !isNamed) return this.#repeat(anchor)
    if (named && !isNamed) throw outOfDate('that message has been taken back')
    if (stateOf(anchor) === 'complete' || anchor.role !== 'user') return this.#takeBack(next)
    return { ...this.#takeBack(anchor), prompt: await storedPrompt(this.#chat, anchor) }
  }

  /** For a regenerate that posts no message. */
  async #lastPrompt(named: ChatMessage | undefined, messageId: string | undefined): Promise<ChatMessage | undefined> {
    if (messageId !== undefined && !named) throw new MessageNotFoundError(this.#chat.id, messageId)
    const lastIn = ({ messages }: Conversation): ChatMessage | undefined =>
      messages.findLast(({ role }) => role === 'user')
    return lastIn(await this.#read((read) => !!lastIn(read)?.follows))
  }

  /** The last posted message is the assistant's, so the page has replies to it, or wants it to go on. */
  async #continuation(): Promise<Plan> {
    const { answer: posted, messageId } = this.#request
    const session = this.#session
    const { last } = await this.#read((read) => read.last?.follows !== undefined)
    if (!posted || last?.role !== 'assistant' || last.id !== posted.id || (messageId ?? posted.id) !== posted.id)
      throw notLastAnswer()
    const answer = await this.#pageAnswer(last)
    const parts = withoutEarlierCalls(posted.parts, answer.builder)
    const replies = repliesIn(parts, answer.builder, await waitingIn(session))
    // After a crash, the page may have seen more than was stored.
    if (!isCutOff(last) && hasUnaskedReply(parts, answer.builder, replies))
      badRequest('no call is waiting for that approval or output')
    const prelude = catchUp(parts, answer, replies)
    const recovery = replies.length === 0 ? await RecoveryPlan.of(session) : undefined
    if (recovery) return { answer, prelude, recovery }
    const isIdle = prelude.length === 0 && stateOf(last) !== 'waiting'
    if (replies.length > 0 || ((isCutOff(last) || isIdle) && canGoOn(session))) return { answer, prelude, replies }
    // A page that posts by itself would do so for ever if it were told nothing.
    if (isIdle) throw new RequestError(409, 'nothing_to_answer', 'that answer has ended; send a prompt, or regenerate')
    const { id, metadata } = answer.message()
    return { replay: [{ type: 'start', messageId: id, messageMetadata: metadata }, ...prelude, ...answer.end()] }
  }
}

export async function planFor(chat: ChatAddress, session: Session, request: ChatRequest): Promise<Plan> {
  // The page shows a chat that the store does not have, so the chat has been deleted.
  const presumesChat = request.hasHistory || (request.prompt && request.trigger === 'regenerate-message')
  if (session.seq === 0 && presumesChat) throw noSuchChat()
  return new Planner(chat, session, request).plan()
}

/** If the answer that is being written is the one that this request asks for, the seq at which it began. */
export async function runningAnswerTo(
  chat: ChatAddress,
  { trigger, prompt, messageId }: ChatRequest,
): Promise<number | undefined> {
  const source = storedTails(chat.log.sessions.core, chat.id)
  const { conversation, tail } = await readConversation(source, {
    until: ({ last }) => last?.role === 'user' || !!last?.follows,
  })
  checkServed(chat, tail.header)
  const { openAnswer, last } = conversation
  const asked = openAnswer ? openAnswer.follows : last
  if (!prompt || !tail.isRunning || asked?.role !== 'user' || asked.id !== prompt.id) return undefined
  const wantsAnother = trigger === 'regenerate-message' && [undefined, asked.id, openAnswer?.id].includes(messageId)
  return !wantsAnother && (await likenessOf(chat, prompt, asked)) === 'same' ? conversation.openAnswerAt : undefined
}
