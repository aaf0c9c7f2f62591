import type { ModelMessage, ToolCallRepairFunction, ToolSet } from 'ai'
import type { ChatRun } from '../../chat/chat-run.ts'
import type { TurnFailure } from '../../chat/driver.ts'
import { appendApprovalRequests } from '../../chat/waiting.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import { toToolOutput } from '../../formats/ai-sdk-blocks.ts'
import { Files } from '../../formats/ai-sdk-files.ts'
import type { RecoveryPlan } from '../../recorder/recovery-plan.ts'
import { replaceNodes } from '../../recorder/replacements.ts'
import type { ToolRequest } from '../../recorder/tool-call.ts'
import type { Turn } from '../../recorder/turn.ts'
import { lastAnswerIn } from '../../session/call-pairs.ts'
import { messageIn } from '../../session/surface.ts'
import { type CallSettings, checkRecordable, newMessagesIn, type StepOptions } from './call-settings.ts'
import { cannedStep, notCountingFirstStep } from './canned-model.ts'
import { historyOf, StepPreparer, targetOf } from './prepare-step.ts'
import { recordedTools, type RunCall } from './recorded-tools.ts'
import {
  adoptResults,
  callIdOf,
  NOTHING_WAITS,
  type Opening,
  type OpeningContext,
  openRecovery,
  openWithMessages,
  partsOf,
} from './turn-opening.ts'

/** One call of the SDK, recorded as one turn. Each step's messages are built from the log, and never kept beside it. */
export class RecordedCall {
  readonly #run: ChatRun
  readonly #files: Files
  readonly #context: OpeningContext
  readonly #recovery: RecoveryPlan | undefined
  #opening: Opening | undefined
  /** A page may reply to the calls that wait one at a time, and the model is called only after the last. */
  #stillWaits = false
  /** What the SDK made of the last step. */
  #produced: readonly ModelMessage[] = []
  /** What `repairToolCall` made of calls that are not yet replaced in the log, by id. */
  readonly #repairs = new Map<string, ToolRequest>()

  constructor(run: ChatRun, recovery?: RecoveryPlan) {
    this.#run = run
    this.#files = new Files(run.files)
    this.#context = { run, files: this.#files }
    this.#recovery = recovery
  }

  get signal(): AbortSignal {
    return this.#run.signal
  }

  /** Opens the turn, and gives the settings to hand to the SDK. `isStartWatched` says that a listener is shown the messages. */
  async begin<Settings extends CallSettings>(settings: Settings, isStartWatched: boolean): Promise<Settings> {
    checkRecordable(settings)
    const opening = (this.#opening = this.#recovery
      ? await openRecovery(this.#context, this.#recovery, settings.tools)
      : await openWithMessages(this.#context, newMessagesIn(settings)))
    const steps = new StepPreparer(this.#run, this.#files, settings)
    const repair = settings.repairToolCall ?? settings.experimental_repairToolCall
    return {
      ...settings,
      ...(opening.canned && { stopWhen: notCountingFirstStep(settings.stopWhen) }),
      prompt: undefined,
      experimental_download: undefined,
      messages: await this.#initialMessages(opening, isStartWatched || settings.prepareStep !== undefined),
      tools: settings.tools && recordedTools(settings.tools, this.#runCall),
      repairToolCall: repair && this.#recordedRepair(repair),
      prepareStep: (options: StepOptions) => this.#prepareStep(options, steps),
    }
  }

  noteStep(messages: readonly ModelMessage[]): void {
    this.#produced = messages
  }

  /** The SDK runs no tool of an answer that ended for another reason than its own choice, such as a content filter. */
  async callsWereDeclined(): Promise<boolean> {
    const reply = await this.#run.answered
    return reply !== undefined && reply.finishReason !== 'stop' && reply.finishReason !== 'tool-calls'
  }

  /** Ends the turn and releases the session. Only the first call counts. */
  close(failure?: TurnFailure): Promise<void> {
    return this.#run.close((turn) => (failure || turn.signal.aborted ? turn.fail(failure?.error) : this.#endTurn(turn)))
  }

  /** Each step's messages come from `prepareStep`. The SDK checks these, and shows them to approvals and to `onStart`. */
  async #initialMessages({ asked, approvals, waiting }: Opening, areSeen: boolean): Promise<unknown[]> {
    // The SDK's check of a whole history would delay the first token, and is spared where nobody can see the difference.
    if (!areSeen && asked.length > 0 && approvals.length === 0) return [...asked]
    const history = await historyOf(
      this.#run,
      this.#run.session.requestHeader()?.config ?? { provider: '' },
      this.#files,
    )
    if (approvals.length === 0) return history
    // This is how the SDK is asked to run approved calls before its first step.
    const lastAnswer = history.findLastIndex(({ role }) => role === 'assistant')
    return [
      ...history.slice(0, lastAnswer),
      { role: 'assistant', content: waiting.parts },
      { role: 'tool', content: approvals },
    ]
  }

  readonly #runCall: RunCall = async (id, work) => {
    await this.#run.beforeTool()
    this.#storeRepairs()
    await this.#run.turn.tool(this.#run.takeCall(id), async ({ signal }) =>
      toToolOutput(await work(signal), this.#files),
    )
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
    replaceNodes(
      session,
      [{ ...answer, data: { ...fieldsOf(answer.data), message: { ...message, content } } }],
      'correction',
    )
    for (const [id, call] of this.#repairs) if (openCalls.has(id)) openCalls.set(id, call)
    this.#repairs.clear()
  }

  #isLeftWaiting({ mayStillWait, waiting, approvals }: Opening): boolean {
    const hasVerdict = (id: unknown): boolean => approvals.some((reply) => callIdOf(reply, waiting) === id)
    const providerWaits = waiting.parts.some((part) => part.providerExecuted && !hasVerdict(part.toolCallId))
    return mayStillWait && this.#run.takesRepliesOneByOne && (this.#run.openCalls.size > 0 || providerWaits)
  }

  async #prepareStep(options: StepOptions, steps: StepPreparer): Promise<Fields> {
    const [run, opening] = [this.#run, this.#opening!]
    if (options.stepNumber === 0) {
      await adoptResults(this.#context, partsOf(options.responseMessages, 'tool'), opening.waiting)
      this.#stillWaits = this.#isLeftWaiting(opening)
      if (opening.canned || this.#stillWaits)
        return cannedStep(options.model, opening.canned, await historyOf(run, targetOf(options.model), this.#files))
    } else {
      this.#storeRepairs()
      await adoptResults(this.#context, partsOf(this.#produced, 'tool'), NOTHING_WAITS)
    }
    this.#produced = []
    await run.beginStep()
    return steps.prepare(options)
  }

  async #endTurn(turn: Turn): Promise<void> {
    const { session, openCalls } = this.#run
    const wasDeclined = await this.callsWereDeclined()
    this.#storeRepairs()
    await adoptResults(this.#context, partsOf(this.#produced, 'tool'), NOTHING_WAITS)
    const asked = partsOf(this.#produced, 'assistant')
    const callOf = ({ toolCallId }: Fields): Fields | undefined =>
      asked.find((part) => part.type === 'tool-call' && part.toolCallId === toolCallId)
    const parts = asked
      .filter((part) => part.type === 'tool-approval-request' && !part.isAutomatic && callOf(part))
      .flatMap((request) => [callOf(request)!, request])
    const waits = this.#stillWaits || parts.length > 0 || (openCalls.size > 0 && !wasDeclined)
    if (waits) appendApprovalRequests(session, parts)
    await turn.end(waits ? { kind: 'blocked' } : undefined)
  }
}
