import { textOf } from '../events/content.ts'
import { refuse } from '../events/errors.ts'
import type { SessionEventMap } from '../events/event.ts'
import { Session } from '../session/session.ts'
import { ABORT_GRACE_MS, untilAborted } from '../store/abort.ts'
import { liveTails } from '../store/conversations.ts'
import type { SessionStore } from '../store/session-store.ts'
import { AgentLoop, type RunOptions, type RunResult } from './agent-loop.ts'
import { branchAt, rewindToMessage } from './branch.ts'
import {
  checkCompactionSetting,
  compact,
  type Compaction,
  type CompactionSetting,
  type CompactOptions,
  warnOfFailedCompaction,
  wouldCut,
} from './compaction.ts'
import { settleLastAnswer } from './last-answer.ts'
import { checkCanGoOn, checkNotBlank } from './prompts.ts'
import { type CallsToRun, type IsSafeToRepeat, RecoveryPlan } from './recovery-plan.ts'
import { selectVersion } from './rewind.ts'
import { Turn, type TurnHost, type TurnOptions } from './turn.ts'

export interface RecoverTurnOptions extends TurnOptions {
  /** Whether a call that may have run is to be run again. Default: none is. */
  readonly isSafeToRepeat?: IsSafeToRepeat
}

export interface RecorderHost extends TurnHost {
  readonly sessions: SessionStore
}

/** Records a session's turns: it numbers, cites, flushes and closes, so that callers need not `append`. */
export class Recorder {
  readonly #session: Session
  readonly #host: RecorderHost

  constructor(session: Session, host: RecorderHost) {
    if (!(session instanceof Session)) refuse('a recorder needs a live session, such as await log.sessions.acquire(id)')
    this.#session = session
    this.#host = host
  }

  /** Opens a turn that the caller must `end` or `fail`: for a framework that runs the loop itself. */
  begin(options?: TurnOptions): Turn {
    return new Turn(this.#session, this.#host, options)
  }

  /** Runs `body` in a turn, and closes the turn however `body` ends. */
  async turn<T>(body: (turn: Turn) => T | Promise<T>, options?: TurnOptions): Promise<T> {
    const turn = this.begin(options)
    let result: T
    try {
      result = await body(turn)
    } catch (error) {
      // The first error is the one to throw. Events that could not be flushed stay in line, and `close` reports them.
      await turn.fail(error).catch(() => {})
      throw error
    }
    await turn.end()
    return result
  }

  /** If the messages are over the budget, replaces the oldest by a summary and flushes. Otherwise gives `undefined`. */
  async compact(options: CompactOptions): Promise<Compaction | undefined> {
    const compaction = await compact(this.#session, options)
    if (compaction) await untilAborted(this.#host.flush(), options.signal, ABORT_GRACE_MS)
    return compaction
  }

  /** Takes back the prompt or answer with this id and everything after it, and flushes. The log keeps them. */
  async rewind(messageId: string): Promise<void> {
    await rewindToMessage(this.#session, messageId)
    await this.#host.flush()
  }

  /** Makes a prompt or an answer that was taken back current again, with all that had followed it, and flushes. */
  async selectVersion(messageId: string): Promise<void> {
    await selectVersion(this.#session, messageId)
    await this.#host.flush()
  }

  /** A live fork whose conversation ends with this prompt, or with this answer and its tools' results. Release it after use. */
  async branch(messageId: string, newId?: string): Promise<Session> {
    return branchAt(this.#host.sessions, liveTails(this.#session), { id: this.#session.id, messageId, newId })
  }

  /** @internal As `compact`, for a caller that goes on whether or not it works: the request may fit all the same. */
  async tryToCompact(setting: CompactionSetting | undefined, signal: AbortSignal | undefined): Promise<void> {
    checkCompactionSetting(setting)
    const { budget, summarize: given, countTokens } = setting || {}
    // Without both, compaction needs the step's model, and so it is left to the step.
    if (budget === undefined || !given || wouldCut(this.#session, budget, countTokens)) return
    // A summary takes long, and readers should not have to wait for it to see the turn so far.
    const summarize: CompactOptions['summarize'] = (request) => this.#host.flush().then(() => given(request))
    await compact(this.#session, { ...setting, budget, summarize, signal }).catch((cause: unknown) => {
      signal?.throwIfAborted()
      warnOfFailedCompaction(this.#host.warn, this.#session, cause)
    })
  }

  /** One whole turn: calls the model, runs the tools it asks for in parallel, and repeats until it asks for none. */
  async run(options: RunOptions): Promise<RunResult> {
    const { prompt, compaction, signal } = options
    const loop = new AgentLoop(options, () => this.tryToCompact(compaction, signal))
    if (prompt === undefined) checkCanGoOn(this.#session)
    else checkNotBlank(prompt)
    const cutOffText = prompt === undefined ? '' : await settleLastAnswer(this.#session)
    await this.tryToCompact(compaction, signal)
    return this.turn((turn) => {
      turn.keepCutOffText(cutOffText)
      if (prompt !== undefined) turn.user(prompt)
      return loop.runSteps(turn)
    }, options)
  }

  /** Finishes an interrupted turn as `run` would have. Resolves to `undefined` if there is none, or another call is at it. */
  async recover(options: Omit<RunOptions, 'prompt'>): Promise<RunResult | undefined> {
    const compactIfDue = (): Promise<void> => this.tryToCompact(options.compaction, options.signal)
    const loop = new AgentLoop(options, compactIfDue)
    const finish = async (
      turn: Turn,
      { undecided, approved }: CallsToRun,
      plan: RecoveryPlan,
    ): Promise<RunResult | undefined> => {
      if (plan.finalAnswer) {
        const { message, usage } = plan.finalAnswer.data as SessionEventMap['assistant/message']
        return { message, text: textOf(message), toolCalls: [], finishReason: 'stop', usage, reason: await turn.end() }
      }
      await loop.runTools(turn, [...approved, ...undecided])
      await compactIfDue()
      return loop.runSteps(turn)
    }
    return this.#recovering(finish, { ...options, isSafeToRepeat: loop.isSafeToRepeat })
  }

  /**
   * As `recover`, for a loop of your own. `body` gets the calls that are to be run before the model is called again.
   * It is not called if the last answer was whole.
   */
  recoverTurn<T>(
    body: (turn: Turn, calls: CallsToRun) => T | Promise<T>,
    options: RecoverTurnOptions = {},
  ): Promise<T | undefined> {
    return this.#recovering((turn, calls, plan) => (plan.finalAnswer ? undefined : body(turn, calls)), options)
  }

  async #recovering<T>(
    body: (turn: Turn, calls: CallsToRun, plan: RecoveryPlan) => T | Promise<T>,
    { isSafeToRepeat = () => false, ...options }: RecoverTurnOptions,
  ): Promise<T | undefined> {
    const plan = await RecoveryPlan.of(this.#session)
    if (!plan?.isCurrent) return undefined
    const calls = plan.callsToRun(isSafeToRepeat)
    return this.turn((turn) => {
      plan.begin(turn, calls)
      return body(turn, calls, plan)
    }, options)
  }
}
