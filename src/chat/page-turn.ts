import { randomUUID } from 'node:crypto'
import { appendUiEvent } from '../conversation/page/events.ts'
import { MessageBuilder, toolNameOf, type ToolPart } from '../conversation/page/message-builder.ts'
import type { UiChunk } from '../conversation/page/protocol.ts'
import { textOf } from '../events/content.ts'
import { fieldsOf } from '../events/json.ts'
import { UI_PROMPT_EVENT } from '../events/vocabulary.ts'
import { withLoadedFiles } from '../formats/ui-files.ts'
import { extrasOf } from '../formats/ui-prompts.ts'
import { hasOpenCalls } from '../recorder/open-calls.ts'
import { rewindTo } from '../recorder/rewind.ts'
import type { Turn } from '../recorder/turn.ts'
import { deriveEventMessage } from '../session/surface.ts'
import type { ChatAddress } from './address.ts'
import { readLastAnswer } from './answers.ts'
import type { ChatRun } from './chat-run.ts'
import { DerivedAnswer } from './derived-answer.ts'
import type { Driver } from './driver.ts'
import type { TurnPlan } from './plan.ts'
import { RecordedAnswer } from './recorded-answer.ts'
import { levelWithLog } from './recovered-step.ts'
import { repliesIn, type Reply } from './replies.ts'
import { badRequest } from './request-error.ts'
import { waitingIn } from './waiting.ts'
import type { BufferedWriter } from './writer.ts'

/** What a new prompt finds unsettled in the answer before it. */
interface Earlier {
  readonly replies: readonly Reply[]
  readonly cutOffText: string
}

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
    const storeExtras = await this.#prepare()
    const earlier = plan.prompt ? await this.#earlier(isAllowed) : undefined
    const answer = new RecordedAnswer(
      run.session,
      this.#answerId,
      plan.answer?.builder ?? new MessageBuilder(),
      this.#writer,
    )
    answer.resend(await withLoadedFiles(plan.prelude ?? [], run.files))
    if (plan.answer?.unloggedStep) answer.restartStep()
    for (const { chunks } of plan.replies ?? []) for (const chunk of chunks) answer.write(chunk)
    for (const reply of earlier?.replies ?? []) if (isApprovalToRun(reply)) answer.write(inputChunkOf(reply.part))
    this.#writer.connect((chunk) => answer.write(chunk))
    // A call may have been settled in a later answer, which has been taken back since.
    if (plan.answer && !plan.recovery) for (const chunk of plan.answer.missingOutcomes()) answer.write(chunk)
    run.page = {
      promptId: plan.prompt?.id,
      onTurn: (turn) => (earlier ? this.#settle(turn, earlier) : plan.prompt || answer.start(this.#chat.route)),
      onPrompt: () => {
        storeExtras()
        answer.start(this.#chat.route)
      },
      onRecovery: (calls) => levelWithLog(answer, run.session, plan.answer!, plan.recovery!, calls, this.#driver),
    }
    return { answer, replies: earlier?.replies ?? plan.replies ?? [] }
  }

  /** For any other framework. The page's chunks are derived from the events that the turn appends. */
  async derive(): Promise<DerivedAnswer> {
    const { plan, run } = this
    const storeExtras = await this.#prepare()
    const answer = await DerivedAnswer.open(run, this.#answerId, plan, this.#driver, this.#writer)
    run.page = {
      promptId: plan.prompt?.id,
      onTurn: () => plan.prompt || answer.start(this.#chat.route),
      onPrompt: () => {
        storeExtras()
        answer.start(this.#chat.route)
      },
      onRecovery: async () => false,
    }
    return answer
  }

  /** Takes back what the plan says. It gives the function that stores what the model's copy of the prompt lacks. */
  async #prepare(): Promise<() => void> {
    const { session, files } = this.run
    const { prompt, rewindFrom } = this.plan
    const extras = prompt && (await extrasOf(prompt, files))
    if (rewindFrom !== undefined) await rewindTo(session, rewindFrom)
    return () => void (extras && session.append(UI_PROMPT_EVENT, extras, { ignorable: true }))
  }

  async #earlier(isAllowed: (reply: Reply) => boolean): Promise<Earlier | undefined> {
    const { session } = this.run
    const { posted } = this.plan
    const mayHaveReplies = posted?.parts.some(({ state }) => state === 'approval-responded')
    const last = session.surfaceNodes.findLast(deriveEventMessage)
    const endsInAnswer = !last || (last.type === 'assistant/message' && !hasOpenCalls(session.surfaceNodes))
    const answer = endsInAnswer && !mayHaveReplies ? undefined : await readLastAnswer(session, this.#chat)
    if (!answer) return undefined
    const given = posted?.id === answer.id ? repliesIn(posted.parts, answer.builder, await waitingIn(session)) : []
    const replies = given.filter(isAllowed)
    for (const chunk of replies.flatMap(({ chunks }) => chunks)) answer.builder.add(chunk)
    return { replies, cutOffText: textOf({ content: answer.unloggedStep }) }
  }

  /** These events stand before the prompt, so they belong to the earlier answer. */
  #settle(turn: Turn, { replies, cutOffText }: Earlier): void {
    if (replies.length === 0 && !cutOffText.trim()) return
    appendUiEvent(this.run.session, { chunks: replies.flatMap(({ chunks }) => chunks) })
    if (cutOffText.trim()) turn.keepCutOffText(cutOffText)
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
