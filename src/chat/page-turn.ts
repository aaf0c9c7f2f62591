import { randomUUID } from 'node:crypto'
import { appendUiEvent } from '../conversation/page/events.ts'
import { MessageBuilder, toolNameOf, type ToolPart } from '../conversation/page/message-builder.ts'
import type { UiChunk } from '../conversation/page/protocol.ts'
import { fieldsOf, type JsonValue } from '../events/json.ts'
import { UI_PROMPT_EVENT } from '../events/vocabulary.ts'
import { withLoadedFiles } from '../formats/ui-files.ts'
import { extrasOf } from '../formats/ui-prompts.ts'
import { rewindTo } from '../recorder/rewind.ts'
import { readLastAnswer } from '../store/page-answers.ts'
import type { ChatAddress } from './address.ts'
import type { ChatRun, PageHooks } from './chat-run.ts'
import { DerivedAnswer } from './derived-answer.ts'
import type { Driver } from './driver.ts'
import type { TurnPlan } from './plan.ts'
import { RecordedAnswer } from './recorded-answer.ts'
import { levelWithLog } from './recovered-step.ts'
import { repliesIn, type Reply } from './replies.ts'
import { badRequest } from './request-error.ts'
import { waitingIn } from './waiting.ts'
import type { BufferedWriter } from './writer.ts'

/** One turn that a page asked for. It stores what the page knows of the turn beside what the model is sent. */
export class PageTurn {
  readonly run: ChatRun
  readonly plan: TurnPlan
  readonly #chat: ChatAddress
  readonly #driver: Driver
  readonly #writer: BufferedWriter
  readonly #answerId: string

  constructor(chat: ChatAddress, run: ChatRun, plan: TurnPlan, driver: Driver, writer: BufferedWriter) {
    this.#chat = chat
    this.run = run
    this.plan = plan
    this.#driver = driver
    this.#writer = writer
    this.#answerId = plan.answer?.id ?? driver.generateMessageId?.() ?? randomUUID()
  }

  /**
   * For a framework that makes the page's chunks itself, which the driver then writes to `answer`. `replies` are the
   * verdicts and outputs that the page posted. `isPagesTool` says which tools' outputs the page may give.
   */
  async record(isPagesTool: (name: string) => boolean): Promise<{ answer: RecordedAnswer; replies: readonly Reply[] }> {
    const { plan, run } = this
    const isAllowed = ({ part, hasOutput }: Reply): boolean => !hasOutput || isPagesTool(toolNameOf(part))
    if (plan.replies?.every(isAllowed) === false) badRequest('that tool is run by the server')
    const extras = await this.#prepare()
    const earlier = plan.prompt ? await this.#earlierReplies(isAllowed) : []
    const answer = new RecordedAnswer(
      run.session,
      this.#answerId,
      plan.answer?.builder ?? new MessageBuilder(),
      this.#writer,
    )
    answer.resend(await withLoadedFiles(plan.prelude ?? [], run.files))
    if (plan.answer?.unloggedStep) answer.restartStep()
    for (const { chunks } of plan.replies ?? []) for (const chunk of chunks) answer.write(chunk)
    for (const reply of earlier) if (isApprovalToRun(reply)) answer.write(inputChunkOf(reply.part))
    this.#writer.connect((chunk) => answer.write(chunk))
    this.#attach(answer, extras, earlier, (calls) =>
      levelWithLog(answer, run.session, plan.answer!, plan.recovery!, calls, this.#driver),
    )
    return { answer, replies: plan.replies ?? earlier }
  }

  /** For any other framework. The page's chunks are derived from the events that the turn appends. */
  async derive(): Promise<DerivedAnswer> {
    const { plan, run } = this
    const extras = await this.#prepare()
    const answer = await DerivedAnswer.open(run, this.#answerId, plan, this.#driver, this.#writer)
    this.#attach(answer, extras, [], async () => false)
    return answer
  }

  /** Takes back what the plan says. It resolves to what must be stored of the page's prompt, because the model's copy lacks it. */
  async #prepare(): Promise<JsonValue | undefined> {
    const { session, files } = this.run
    const { prompt, rewindFrom } = this.plan
    const extras = prompt && (await extrasOf(prompt, files))
    if (rewindFrom !== undefined) await rewindTo(session, rewindFrom)
    return extras
  }

  /** The replies that come with a prompt, to the calls of the answer before it. */
  async #earlierReplies(isAllowed: (reply: Reply) => boolean): Promise<Reply[]> {
    const { session } = this.run
    const { posted } = this.plan
    const mayHaveReplies = posted?.parts.some(({ state }) => state === 'approval-responded') || this.run.hasOpenCalls
    const answer = posted && mayHaveReplies ? await readLastAnswer(session, this.#chat) : undefined
    if (!answer || posted?.id !== answer.id) return []
    const replies = repliesIn(posted.parts, answer.builder, await waitingIn(session)).filter(isAllowed)
    for (const chunk of replies.flatMap(({ chunks }) => chunks)) answer.builder.add(chunk)
    return replies
  }

  /** `earlier` are stored before the prompt, so that they belong to the answer before it. */
  #attach(
    answer: { start(route: string | undefined): void },
    extras: JsonValue | undefined,
    earlier: readonly Reply[],
    onRecovery: PageHooks['onRecovery'],
  ): void {
    const { session } = this.run
    const { prompt } = this.plan
    const start = (): void => answer.start(this.#chat.route)
    this.run.page = {
      promptId: prompt?.id,
      onTurn() {
        if (earlier.length > 0) appendUiEvent(session, { chunks: earlier.flatMap(({ chunks }) => chunks) })
        if (!prompt) start()
      },
      onPrompt() {
        if (extras) session.append(UI_PROMPT_EVENT, extras, { ignorable: true })
        start()
      },
      onRecovery,
    }
  }
}

const isApprovalToRun = ({ part, hasOutput }: Reply): boolean => !hasOutput && fieldsOf(part.approval).approved === true

/** A stream can change only the message that it is writing, so an earlier answer's call is repeated here to show its output. */
const inputChunkOf = (part: ToolPart): UiChunk => ({
  type: 'tool-input-available',
  toolCallId: part.toolCallId,
  toolName: toolNameOf(part),
  input: part.input,
  dynamic: part.type === 'dynamic-tool' || undefined,
  providerExecuted: part.providerExecuted === true || undefined,
})
