import type { ModelMessage, ToolCallRepairFunction, ToolSet } from 'ai'
import { blocksOf } from '../../events/content.ts'
import { refuse } from '../../events/errors.ts'
import { asJson, type Fields, fieldsOf, type JsonValue } from '../../events/json.ts'
import type { MessageSource } from '../../events/shapes.ts'
import { replaceNodes } from '../../recorder/replacements.ts'
import type { ToolRequest } from '../../recorder/tool-call.ts'
import type { Turn } from '../../recorder/turn.ts'
import { lastAnswerIn } from '../../session/call-pairs.ts'
import { messageIn } from '../../session/surface.ts'
import type { ChatRun } from '../adapter/chat-run.ts'
import { type CallSettings, checkRecordable, newMessagesIn, type StepOptions } from './call-settings.ts'
import { cannedModel, UNREAD_PROMPT } from './canned-model.ts'
import { Files } from './files.ts'
import { historyOf, prepareStep } from './prepare-step.ts'
import { recordedTools, type RunCall } from './recorded-tools.ts'
import { kept, toBlocks, toToolOutput } from './to-blocks.ts'
import { APPROVALS, type Waiting, waitingIn } from './waiting.ts'

const partsOf = (messages: readonly ModelMessage[], role: string): Fields[] =>
  messages.filter((message) => message.role === role).flatMap(blocksOf)

/** For a call that serves a page, which stores events of its own beside the turn's. */
export interface PageHooks {
  readonly promptId: string | undefined
  /** Called as soon as the turn is open. */
  onTurn(turn: Turn): void
  /** Called right after the prompt is appended. */
  onPrompt(): void
}

/** One call of the SDK, recorded as one turn. Each step's messages are built from the log, and never kept beside it. */
export class RecordedCall {
  readonly #run: ChatRun
  readonly #files: Files
  readonly #page: PageHooks | undefined
  /** A page may reply to the calls that wait one at a time, and the model is called only after the last. */
  #mayStillWait = false
  #awaitsProviderApproval = false
  #waiting: Waiting = { calls: [], parts: [] }
  /** What the SDK made of the last step. */
  #produced: readonly ModelMessage[] = []
  /** What `repairToolCall` made of calls that are not yet replaced in the log, by id. */
  readonly #repairs = new Map<string, ToolRequest>()

  constructor(run: ChatRun, page?: PageHooks) {
    this.#page = page
    this.#run = run
    this.#files = new Files(run.files)
  }

  get signal(): AbortSignal {
    return this.#run.signal
  }

  /** Opens the turn with the new messages, and gives the settings to hand to the SDK. */
  async begin<Settings extends CallSettings>(settings: Settings): Promise<Settings> {
    const run = this.#run
    checkRecordable(settings)
    const given = newMessagesIn(settings)
    const [asked, replies] = [given.filter(({ role }) => role === 'user'), partsOf(given, 'tool')]
    const input = { prompts: asked.map(({ content }) => content), hasOtherInput: replies.length > 0 }
    // A page shows its prompt at once, so the prompt is stored before a summary, which may take long or be stopped.
    if (this.#page) run.check(input)
    else await run.prepare(input)
    if (replies.length > 0) this.#waiting = await waitingIn(run.session)
    const isAwaited = (reply: Fields): boolean =>
      reply.type === 'tool-result'
        ? this.#waiting.calls.some(({ id }) => id === reply.toolCallId)
        : this.#callIdOf(reply) !== undefined
    if (replies.length > 0 && !replies.some(isAwaited)) refuse('no call is waiting for that approval or result')
    const approvals = replies.filter((reply) => reply.type === 'tool-approval-response' && isAwaited(reply))
    const prompts = await Promise.all(
      asked.map(async ({ content, providerOptions }) => ({
        content: typeof content === 'string' ? content : await toBlocks(content, this.#files),
        source: asJson({ kind: 'user', providerOptions }) as MessageSource,
      })),
    )

    const turn = run.begin(this.#waiting.calls)
    this.#page?.onTurn(turn)
    for (const reply of approvals) {
      const { approved, reason } = reply
      turn.approval({
        callId: String(this.#callIdOf(reply)),
        approved: approved === true,
        reason: typeof reason === 'string' ? reason : undefined,
      })
    }
    await this.#adopt(replies.filter(isAwaited))
    for (const { content, source } of prompts) turn.user(content, source, this.#page?.promptId)
    if (prompts.length > 0) this.#page?.onPrompt()
    const hasNoVerdict = (id: unknown): boolean => !approvals.some((reply) => this.#callIdOf(reply) === id)
    this.#awaitsProviderApproval = this.#waiting.parts.some(
      (part) => part.providerExecuted && hasNoVerdict(part.toolCallId),
    )
    this.#mayStillWait = this.#page !== undefined && replies.length > 0 && prompts.length === 0
    const messages = await this.#initialMessages(asked, approvals)
    const repair = settings.repairToolCall ?? settings.experimental_repairToolCall
    return {
      ...settings,
      prompt: undefined,
      experimental_download: undefined,
      messages,
      tools: settings.tools && recordedTools(settings.tools, this.#runCall),
      repairToolCall: repair && this.#recordedRepair(repair),
      prepareStep: (options: StepOptions) => this.#prepareStep(options, settings),
    }
  }

  noteStep(messages: readonly ModelMessage[]): void {
    this.#produced = messages
  }

  /** Ends the turn and releases the session. Only the first call counts. */
  close(failure?: { readonly error: unknown }): Promise<void> {
    return this.#run.close((turn) => (failure || turn.signal.aborted ? turn.fail(failure?.error) : this.#endTurn(turn)))
  }

  /** Each step's messages come from `prepareStep`. The SDK checks these, and shows them to approvals and to `onStart`. */
  async #initialMessages(asked: readonly ModelMessage[], approvals: readonly Fields[]): Promise<unknown[]> {
    // Checking a whole history would delay a page's first token.
    if (this.#page && asked.length > 0 && approvals.length === 0) return [...asked]
    const history = await historyOf(this.#run, this.#run.session.requestHeader()?.config.provider ?? '', this.#files)
    if (approvals.length === 0) return history
    // This is how the SDK is asked to run approved calls before its first step.
    const lastAnswer = history.findLastIndex(({ role }) => role === 'assistant')
    return [
      ...history.slice(0, lastAnswer),
      { role: 'assistant', content: this.#waiting.parts },
      { role: 'tool', content: approvals },
    ]
  }

  readonly #runCall: RunCall = async (id, work) => {
    await this.#run.answered
    this.#storeRepairs()
    await this.#run.turn.tool(this.#run.takeCall(id), async ({ signal }) =>
      toToolOutput(await work(signal), this.#files),
    )
  }

  #callIdOf({ approvalId }: Fields): unknown {
    return approvalId === undefined
      ? undefined
      : this.#waiting.parts.find((part) => part.approvalId === approvalId)?.toolCallId
  }

  #recordedRepair(repair: ToolCallRepairFunction<ToolSet>): ToolCallRepairFunction<ToolSet> {
    return async (options) => {
      const repaired = await repair(options)
      const { toolCallId: id } = options.toolCall
      if (repaired) this.#repairs.set(id, { id, name: repaired.toolName, arguments: repaired.input })
      return repaired && { ...repaired, toolCallId: id }
    }
  }

  /** The model is shown the call that ran, as it is by the SDK alone. The log keeps the one that it wrote. */
  #storeRepairs(): void {
    const { session, openCalls } = this.#run
    const answer = this.#repairs.size > 0 ? session.surfaceNodes[lastAnswerIn(session.surfaceNodes)] : undefined
    if (!answer) return
    const message = messageIn(answer)
    const content = message.content.map((block) =>
      block.type === 'tool-call' ? { ...block, ...this.#repairs.get(block.id) } : block,
    )
    replaceNodes(session, [{ ...answer, data: { ...fieldsOf(answer.data), message: { ...message, content } } }])
    for (const [id, call] of this.#repairs) if (openCalls.has(id)) openCalls.set(id, call)
    this.#repairs.clear()
  }

  /** Stores the results that no tool of ours gave: the client's, and the SDK's for a denied or invalid call. */
  async #adopt(parts: readonly Fields[]): Promise<void> {
    const isForProvider = (reply: Fields): boolean =>
      this.#waiting.parts.some(
        (part) => part.providerExecuted && part.toolCallId === (reply.toolCallId ?? this.#callIdOf(reply)),
      )
    for (const part of parts) {
      const id = String(part.toolCallId)
      if (part.type === 'tool-result' && this.#run.openCalls.has(id)) await this.#runCall(id, async () => part.output)
      else if (isForProvider(part))
        this.#run.turn.user([kept({ ...part, providerExecuted: true })], {
          kind: 'plugin',
          plugin: 'ai-sdk',
          role: 'tool',
        } as MessageSource)
    }
  }

  async #prepareStep(options: StepOptions, settings: CallSettings): Promise<Fields> {
    await this.#adopt(partsOf(options.stepNumber === 0 ? options.responseMessages : this.#produced, 'tool'))
    this.#produced = []
    this.#waiting = { calls: [], parts: [] }
    this.#mayStillWait &&= this.#run.openCalls.size > 0 || this.#awaitsProviderApproval
    if (this.#mayStillWait)
      return { model: cannedModel(options.model, []), messages: UNREAD_PROMPT, toolChoice: 'auto' }
    this.#run.turn.beginStep()
    if (options.stepNumber > 0 || this.#page) await this.#run.compact()
    return prepareStep(this.#run, this.#files, options, settings)
  }

  async #endTurn(turn: Turn): Promise<void> {
    const { session, openCalls, answered } = this.#run
    const reply = await answered
    this.#storeRepairs()
    await this.#adopt(partsOf(this.#produced, 'tool'))
    const asked = partsOf(this.#produced, 'assistant')
    const callOf = ({ toolCallId }: Fields): Fields | undefined =>
      asked.find((part) => part.type === 'tool-call' && part.toolCallId === toolCallId)
    const parts = asked
      .filter((part) => part.type === 'tool-approval-request' && !part.isAutomatic && callOf(part))
      .flatMap((request) => [callOf(request), request])
    if (parts.length > 0) session.append(APPROVALS as string, asJson({ parts }) as JsonValue, { ignorable: true })
    const waits = this.#mayStillWait || parts.length > 0 || (openCalls.size > 0 && reply?.finishReason !== 'max-tokens')
    await turn.end(waits ? { kind: 'blocked' } : undefined)
  }
}
