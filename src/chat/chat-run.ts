import { SessionLockedError, SessionNotFoundError } from '../contract/errors.ts'
import { quote, refuse } from '../events/errors.ts'
import type { Turnlog } from '../open.ts'
import type { CompactOptions } from '../recorder/compaction.ts'
import type { Model, Reply, SessionFiles } from '../recorder/model-call.ts'
import { checkCanGoOn, checkNotBlank } from '../recorder/prompts.ts'
import type { Recorder } from '../recorder/recorder.ts'
import type { RequestSettings } from '../recorder/send-request.ts'
import type { ToolRequest } from '../recorder/tool-call.ts'
import type { Turn } from '../recorder/turn.ts'
import { interruptedTurnIn } from '../recorder/interrupted-turn.ts'
import { RecoveryPlan } from '../recorder/recovery-plan.ts'
import { callsOfLastAnswer } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { ABORT_GRACE_MS, untilAborted } from '../store/abort.ts'
import type { AcquireOptions } from '../store/session-store.ts'
import { readTail } from '../store/tails.ts'

export interface ChatRunOptions extends Pick<AcquireOptions, 'meta' | 'lockWaitMs'> {
  /** Applied before each call and between its steps. If it fails, that is a warning and the call goes on. */
  readonly compaction?: Omit<CompactOptions, 'signal'>
}

export interface RunInput {
  readonly prompts: readonly unknown[]
  readonly hasOtherInput?: boolean
}

/** One call of a framework, as one turn: it takes the session, and gives it back however the call ends. */
export class ChatRun {
  readonly session: Session
  readonly files: SessionFiles
  /** Aborts with the caller's signal, and when the turn is stopped. Give it to the framework. */
  readonly signal: AbortSignal
  /** The last answer's calls that nothing has taken up yet, by id. */
  readonly openCalls = new Map<string, ToolRequest>()
  readonly #log: Turnlog
  readonly #recorder: Recorder
  readonly #compaction: ChatRunOptions['compaction']
  readonly #closed = new AbortController()
  #turn: Turn | undefined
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
    return callsOfLastAnswer(this.session.surfaceNodes).some(({ answeredAt }) => answeredAt === undefined)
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
    await this.compact()
  }

  /** Call it before each later step. */
  compact(): Promise<void> {
    return this.#recorder.tryToCompact(this.#compaction, this.signal)
  }

  /** Opens the turn. `waiting` are the calls of an earlier turn that may be answered in this one. */
  begin(waiting: readonly ToolRequest[] = []): Turn {
    this.#open(waiting)
    return (this.#turn = this.#recorder.begin({ signal: this.signal }))
  }

  /** As `turn.model`, after any earlier request has ended. The answer's calls become the open ones. */
  ask(settings: RequestSettings, model: Model): Promise<Reply> {
    const answering = this.#answering
      .catch(() => {})
      .then(async () => {
        const reply = await this.turn.model(settings, model)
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
