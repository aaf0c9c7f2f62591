import { convertToModelMessages, generateId, type ModelMessage, type ToolSet, type UIMessageChunk } from 'ai'
import { textOf } from '../events/content.ts'
import { fieldsOf, type JsonValue } from '../events/json.ts'
import { UI_PROMPT_EVENT } from '../events/vocabulary.ts'
import { isBlankPrompt } from '../recorder/prompts.ts'
import { rewindTo } from '../recorder/rewind.ts'
import type { Turn } from '../recorder/turn.ts'
import type { CallsToRun } from '../recorder/recovery-plan.ts'
import type { ChatRun } from './chat-run.ts'
import { type CallFailure, RecordedCall } from '../integrations/ai-sdk/recorded-call.ts'
import { startStream } from '../integrations/ai-sdk/start-call.ts'
import type { PageHooks } from '../integrations/ai-sdk/turn-opening.ts'
import { waitingIn } from '../integrations/ai-sdk/waiting.ts'
import type { ChatAddress } from './address.ts'
import { AnswerStream } from './answer-stream.ts'
import { findExchange, liveTails } from '../integrations/ai-sdk/ui/conversation.ts'
import { endsInAnswer, unloggedStep } from '../integrations/ai-sdk/ui/cut-off.ts'
import { appendUiEvent } from '../conversation/page/events.ts'
import { MessageBuilder, toolNameOf } from '../conversation/page/message-builder.ts'
import type { RespondOptions } from '../integrations/ai-sdk/respond-options.ts'
import type { TurnPlan } from './plan.ts'
import { extrasOf } from '../formats/ui-prompts.ts'
import { prepareForFinalAnswer, settleCalls } from '../integrations/ai-sdk/ui/recovered-step.ts'
import { isForged, repliesIn, type Reply, toolMessageOf } from './replies.ts'
import type { ChatRequest } from './request-body.ts'
import { badRequest } from './request-error.ts'
import { StoredAnswer } from '../conversation/page/page-answer.ts'
import { PartForwarder } from '../integrations/ai-sdk/stream-parts.ts'
import { streamToEnd } from './stream-to-end.ts'
import type { BufferedWriter } from './writer.ts'

/** What a new prompt finds unsettled in the answer before it. */
interface Earlier {
  readonly replies: readonly Reply[]
  readonly cutOffText: string
}

/** One turn that a page asked for. It streams the answer, and records both what the page and what the model is sent. */
export class PageTurn {
  readonly #chat: ChatAddress
  readonly #run: ChatRun
  readonly #plan: TurnPlan
  readonly #options: RespondOptions
  readonly #writer: BufferedWriter
  readonly #tools: ToolSet | undefined
  readonly #answer: AnswerStream
  readonly #parts: PartForwarder

  constructor(chat: ChatAddress, run: ChatRun, plan: TurnPlan, options: RespondOptions, writer: BufferedWriter) {
    const { session, files } = run
    this.#chat = chat
    this.#run = run
    this.#plan = plan
    this.#options = options
    this.#writer = writer
    this.#tools = options.agent ? options.agent.tools : options.tools
    const id = plan.answer?.id ?? options.generateMessageId?.() ?? generateId()
    const handle = chat.log.sessions.core.live.handleOf(session)!
    this.#answer = new AnswerStream(session, handle, id, plan.answer?.builder ?? new MessageBuilder())
    this.#parts = new PartForwarder(this.#answer, files, options, this.#tools)
  }

  /** Resolves once the turn has begun. `ended` never rejects, because the page is told of a failure. */
  async start(
    posted?: ChatRequest['answer'],
  ): Promise<{ stream: ReadableStream<UIMessageChunk>; ended: Promise<CallFailure | undefined> }> {
    const { session, files } = this.#run
    const { prompt, rewindFrom } = this.#plan
    if (this.#plan.replies?.some((reply) => isForged(reply, this.#tools))) badRequest('that tool is run by the server')
    const promptMessages = await this.#promptMessages()
    const extras = prompt && (await extrasOf(prompt, files))
    if (rewindFrom !== undefined) await rewindTo(session, rewindFrom)
    const earlier = prompt ? await this.#earlier(posted) : undefined
    this.#prepareAnswer(earlier)
    // A rewind may have taken back the answer in which a call's outcome was shown.
    if (this.#plan.answer?.ending === 'blocked') await this.#showResults()
    const messages = [
      ...(await toolMessageOf(earlier?.replies ?? this.#plan.replies ?? [], this.#tools)),
      ...promptMessages,
    ]
    const page: PageHooks = {
      promptId: prompt?.id,
      onTurn: (turn) => (prompt ? this.#settleEarlier(turn, earlier) : this.#answer.startRecording(this.#chat.route)),
      onPrompt: () => this.#afterPrompt(extras),
      onRecovery: (calls) => this.#levelWithLog(calls),
    }
    const call = new RecordedCall(this.#run, { page, recovery: this.#plan.recovery })
    const { onError: _forThePage, ...settings } = this.#options
    const result = await startStream({ ...settings, messages }, call)
    return {
      stream: this.#answer.stream,
      ended: streamToEnd(
        { run: this.#run, call, answer: this.#answer, parts: this.#parts },
        result.stream,
        this.#writer,
      ),
    }
  }

  async #promptMessages(): Promise<ModelMessage[]> {
    const { prompt } = this.#plan
    if (!prompt) return []
    const messages = await convertToModelMessages([prompt], { convertDataPart: this.#options.convertDataPart })
    if (isBlankPrompt(messages[0]?.content)) badRequest('the prompt is blank; give some text or a file')
    return messages
  }

  async #earlier(posted: ChatRequest['answer']): Promise<Earlier | undefined> {
    const { session } = this.#run
    const mayHaveReplies = posted?.parts.some(({ state }) => state === 'approval-responded') || this.#run.hasOpenCalls
    if (endsInAnswer(session) && !mayHaveReplies) return undefined
    const { exchange } = await findExchange(liveTails(session))
    if (!exchange) return undefined
    const answer = await StoredAnswer.of(this.#chat, exchange)
    const given = posted?.id === answer.id ? repliesIn(posted.parts, answer.builder, await waitingIn(session)) : []
    const replies = given.filter((reply) => !isForged(reply, this.#tools))
    for (const chunk of replies.flatMap(({ chunks }) => chunks)) answer.builder.add(chunk)
    return { replies, cutOffText: textOf({ content: unloggedStep(session, answer) }) }
  }

  /** Writes what comes before the model's first output. Nothing of it is stored until the turn has begun. */
  #prepareAnswer(earlier: Earlier | undefined): void {
    const { answer: stored, prelude = [], replies = [], earlierCalls = [] } = this.#plan
    const answer = this.#answer
    answer.resend(prelude)
    if (stored && unloggedStep(this.#run.session, stored)) answer.restartStep()
    for (const chunk of [...earlierCalls, ...replies.flatMap(({ chunks }) => chunks)]) answer.write(chunk)
    // A stream can only change the message that it is writing, so the outcome of an earlier answer's call is shown here.
    for (const { part, hasOutput } of earlier?.replies ?? []) {
      if (hasOutput || !fieldsOf(part.approval).approved) continue
      const { toolCallId, input } = part
      const about = {
        dynamic: part.type === 'dynamic-tool' || undefined,
        providerExecuted: part.providerExecuted === true || undefined,
      }
      answer.write({ type: 'tool-input-available', toolCallId, toolName: toolNameOf(part), input, ...about })
    }
    this.#writer.connect((chunk) => answer.write(chunk))
  }

  /** These events stand before the prompt, so they belong to the earlier answer. */
  #settleEarlier(turn: Turn, earlier: Earlier | undefined): void {
    const { replies = [], cutOffText = '' } = earlier ?? {}
    if (replies.length === 0 && !cutOffText.trim()) return
    appendUiEvent(this.#run.session, { chunks: replies.flatMap(({ chunks }) => chunks) })
    if (cutOffText.trim()) turn.keepCutOffText(cutOffText)
  }

  #afterPrompt(extras: JsonValue | undefined): void {
    if (extras) this.#run.session.append(UI_PROMPT_EVENT, extras, { ignorable: true })
    this.#answer.startRecording(this.#chat.route)
  }

  async #levelWithLog(calls: CallsToRun): Promise<boolean> {
    const { answer: stored, recovery } = this.#plan
    if (recovery!.finalAnswer) return prepareForFinalAnswer(this.#answer, stored!)
    await this.#showResults()
    if (calls.undecided.length > 0 && this.#answer.builder.stepCount > 0) this.#answer.continueStep()
    return false
  }

  #showResults(): Promise<void> {
    const source = { ...this.#chat, redactToolErrors: this.#options.redactToolErrors }
    return settleCalls(this.#answer, this.#run.session, source, this.#plan.answer!.from)
  }
}
