import { setImmediate as nextTask } from 'node:timers/promises'
import {
  SessionLockedError,
  SessionNotFoundError,
  SessionOwnershipLostError,
  StoreDrainingError,
} from '../contract/errors.ts'
import { quote, refuse } from '../events/errors.ts'
import type { ContentBlock, MessageSource } from '../events/shapes.ts'
import type { Turnlog } from '../open.ts'
import type { CompactionSetting } from '../recorder/compaction.ts'
import { interruptedTurnIn } from '../recorder/interrupted-turn.ts'
import { settleLastAnswer } from '../recorder/last-answer.ts'
import type { Model, Reply, SessionFiles } from '../recorder/model-call.ts'
import { hasOpenCalls } from '../recorder/open-calls.ts'
import { checkCanGoOn, checkNotBlank } from '../recorder/prompts.ts'
import type { Recorder } from '../recorder/recorder.ts'
import { type CallsToRun, RecoveryPlan } from '../recorder/recovery-plan.ts'
import type { RequestSettings } from '../recorder/step.ts'
import type { ToolRequest } from '../recorder/tool-call.ts'
import type { Turn } from '../recorder/turn.ts'
import type { Session } from '../session/session.ts'
import { ABORT_GRACE_MS, untilAborted } from '../store/abort.ts'
import type { AcquireOptions } from '../store/session-store.ts'
import { readTail } from '../store/tails.ts'

export interface ChatRunOptions extends Pick<AcquireOptions, 'meta' | 'lockWaitMs'> {
  /** By default, a chat is compacted by its own model when it no longer fits. If that fails, it is a warning. */
  readonly compaction?: CompactionSetting
}

export interface RunInput {
  readonly prompts: readonly unknown[]
  readonly hasOtherInput?: boolean
}

/** For a run that serves a page, which stores events of its own beside the turn's. */
export interface PageHooks {
  readonly promptId: string | undefined
  /** Called as soon as the turn is open. */
  onTurn(): void
  /** Called right after the prompt is appended. */
  onPrompt(): void
  /** Called once a recovery has settled the calls that it will not run. Resolves to whether the page has the final answer. */
  onRecovery(calls: CallsToRun): Promise<boolean>
}

/** The answer is left open in the log, and another process goes on with it. */
export const hasMoved = (error: unknown): boolean =>
  error instanceof StoreDrainingError || error instanceof SessionOwnershipLostError

/** One call of a framework, as one turn: it takes the session, and gives it back however the call ends. */
export class ChatRun {
  readonly session: Session
  readonly files: SessionFiles
  /** Aborts with the caller's signal, and when the turn is stopped. Give it to the framework. */
  readonly signal: AbortSignal
  /** The last answer's calls that nothing has taken up yet, by id. */
  readonly openCalls = new Map<string, ToolRequest>()
  /** @internal */
  page: PageHooks | undefined
  readonly #log: Turnlog
  readonly #recorder: Recorder
  readonly #compaction: ChatRunOptions['compaction']
  readonly #closed = new AbortController()
  #turn: Turn | undefined
  #wasJustCompacted = false
  #cutOffText = ''
  #answering: Promise<Reply | undefined> = Promise.resolve(undefined)
  #closing: Promise<void> | undefined

  private constructor(log: Turnlog, session: Session, compaction: ChatRunOptions['compaction'], signal?: AbortSignal) {
    this.session = session
    this.files = { put: (bytes) => log.blobs.put(session.id, bytes), get: (ref) => log.blobs.get(ref) }
    this.#log = log
    this.#recorder = log.recorder(session)
    this.#compaction = compaction
    const stopped = log.sessions.core.engine.turns.signalFor(session)
    this.signal = signal ? AbortSignal.any([signal, stopped]) : stopped
  }

  /** Waits for the session. The caller must then `close` or `fail` the run. */
  static async acquire(
    log: Turnlog,
    id: string,
    { compaction, ...acquiring }: ChatRunOptions = {},
    signal?: AbortSignal,
  ): Promise<ChatRun> {
    const { draining } = log.sessions.core.engine.turns
    draining.throwIfAborted()
    const run = new ChatRun(
      log,
      await log.sessions.acquire(id, { ...acquiring, signal, history: false }),
      compaction,
      signal,
    )
    return draining.aborted ? run.fail(draining.reason) : run
  }

  /** As `acquire`, with the plan for its interrupted turn. Resolves to `undefined` if it has none, or someone else has it. */
  static async acquireInterrupted(
    log: Turnlog,
    id: string,
    options: ChatRunOptions = {},
    signal?: AbortSignal,
  ): Promise<{ run: ChatRun; plan: RecoveryPlan } | undefined> {
    const { core } = log.sessions
    const { lockWaitMs = core.engine.options.lockWaitMs } = options
    try {
      // Reading first keeps this from creating a session, or from appending to one that is at rest.
      const { records, isRunning } = await readTail(core, id, { turns: 1, skipChunks: true })
      if (!isRunning && !interruptedTurnIn(records)) return undefined
      const run = await ChatRun.acquire(log, id, { ...options, lockWaitMs }, signal)
      const plan = await RecoveryPlan.of(run.session).catch((error: unknown) => run.fail(error))
      return plan ? { run, plan } : void (await run.close())
    } catch (error) {
      if (error instanceof SessionNotFoundError || error instanceof SessionLockedError) return undefined
      throw error
    }
  }

  get turn(): Turn {
    return this.#turn ?? refuse('the run has not begun its turn')
  }

  /** The latest answer, once it is in the log. It rejects if that request failed. */
  get answered(): Promise<Reply | undefined> {
    return this.#answering
  }

  /** Whether the last answer has a call with no result. */
  get hasOpenCalls(): boolean {
    return hasOpenCalls(this.session.surfaceNodes)
  }

  /** Stops the run when this signal aborts, for a signal that was not known when the run was acquired. */
  stopOn(signal: AbortSignal | undefined): void {
    const stop = (): void => this.#log.sessions.core.engine.turns.abort(this.session)
    if (signal?.aborted) stop()
    signal?.addEventListener('abort', stop, { signal: this.#closed.signal })
  }

  /** Refuses a blank prompt, in any framework's parts, or a call with no input that has nothing to go on from. */
  check({ prompts, hasOtherInput = false }: RunInput): void {
    prompts.forEach(checkNotBlank)
    if (prompts.length === 0 && !hasOtherInput) checkCanGoOn(this.session)
  }

  /** Checks the input, and then compacts. */
  async prepare(input: RunInput): Promise<void> {
    this.check(input)
    if (input.prompts.length > 0) this.#cutOffText = await settleLastAnswer(this.session)
    // A page shows its prompt at once, so the prompt is stored before a summary, which may take long or be stopped.
    if (this.page) return
    await this.compact()
    this.#wasJustCompacted = true
  }

  /** Call it before each later step. */
  compact(): Promise<void> {
    return this.#recorder.tryToCompact(this.#compaction, this.signal)
  }

  /** Opens the turn. `waiting` are the calls of an earlier turn that may be answered in this one. */
  begin(waiting: readonly ToolRequest[] = []): Turn {
    this.#open(waiting)
    this.#turn = this.#recorder.begin({ signal: this.signal })
    this.page?.onTurn()
    this.#turn.keepCutOffText(this.#cutOffText)
    return this.#turn
  }

  /** @internal Makes the open turn continue an interrupted one. Resolves to whether a page has its final answer already. */
  async continueFrom(plan: RecoveryPlan, calls: CallsToRun): Promise<boolean> {
    plan.begin(this.turn, calls)
    return (await this.page?.onRecovery(calls)) ?? false
  }

  /** @internal Adds a user's prompt, under the id that a page gave it. */
  prompt(content: string | readonly ContentBlock[], source: MessageSource): void {
    this.turn.user(content, source, this.page?.promptId)
    this.page?.onPrompt()
  }

  /** @internal Whether the calls that wait may be answered one at a time, with the model called only after the last. */
  get takesRepliesOneByOne(): boolean {
    return this.page !== undefined
  }

  /** @internal Begins a step, and does all that changes the messages, so that a framework can build its request from them. */
  async beginStep(): Promise<void> {
    this.turn.beginStep()
    await this.turn.passOverCalls()
    if (!this.#wasJustCompacted) await this.compact()
    this.#wasJustCompacted = false
  }

  /** @internal Resolves once the latest answer is in the log, so that its tools may run. */
  async beforeTool(): Promise<void> {
    await this.answered
    // The page's chunks for the call are still on their way, and must be in the flush that comes before the tool.
    if (this.page) await nextTask()
  }

  /** As `turn.model`, after any earlier request has ended. The answer's calls become the open ones. */
  ask(settings: RequestSettings, model: Model): Promise<Reply> {
    const answering = this.#answering
      .catch(() => {})
      .then(async () => {
        const reply = await this.turn.model({ compaction: this.#compaction, ...settings }, model)
        this.#open(reply.toolCalls)
        return reply
      })
    return (this.#answering = answering)
  }

  /** Takes an open call, to run it or to store its result. One that the log lacks must not run. */
  takeCall(id: string): ToolRequest {
    const call = this.openCalls.get(id) ?? refuse(`no call is waiting for the result ${quote(id)}`)
    this.openCalls.delete(id)
    return call
  }

  /** Ends the turn, if one began, and releases the session. If `end` throws, the turn fails. Only the first call counts. */
  close(end: (turn: Turn) => Promise<unknown> = (turn) => turn.end()): Promise<void> {
    const turn = this.#turn
    this.#closed.abort(null)
    const ending = async (): Promise<void> => {
      await (turn &&
        end(turn).catch((error: unknown) =>
          turn
            .fail(error)
            .catch(() => {})
            .then(() => Promise.reject(error)),
        ))
    }
    const release = (): Promise<void> =>
      untilAborted(this.#log.sessions.release(this.session), this.signal, ABORT_GRACE_MS)
    return (this.#closing ??= ending().finally(release))
  }

  /** Closes the run as failed, and rejects with this error. Events that could not be stored stay in line for `log.close` to report. */
  async fail(error: unknown, end = (turn: Turn): Promise<unknown> => turn.fail(error)): Promise<never> {
    await this.close(end).catch(() => {})
    throw error
  }

  #open(calls: readonly ToolRequest[]): void {
    this.openCalls.clear()
    for (const call of calls) this.openCalls.set(call.id, call)
  }
}
