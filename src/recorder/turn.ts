import { randomUUID } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import { asJson, type JsonValue } from '../events/json.ts'
import { checkLoadable } from '../events/load-checks.ts'
import type { ContentBlock, MessageSource, RequestHeader, TurnEndReason, UserMessage } from '../events/shapes.ts'
import { snapshotPayload } from '../events/snapshot.ts'
import { checkPayload } from '../events/vocabulary.ts'
import { missingResult } from '../session/closers.ts'
import type { Lifecycle } from '../session/lifecycle.ts'
import { canonicalHeader, headerEquals } from '../session/request-header.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { SessionStateError } from '../contract/errors.ts'
import { ABORT_GRACE_MS, untilAborted } from '../store/abort.ts'
import { cancelCauseOf, failureOf, isRefusal } from './failures.ts'
import { type Model, ModelCall, type ModelRequest, type Reply, toBlocks } from './model-call.ts'
import { substituted, withNotices } from './notices.ts'
import { messagesToSend, providerMessages } from './provider-messages.ts'
import { replaceNodes, retract } from './replacements.ts'
import { type Answer, appendCall, recordToolCall, type ToolContext, type ToolRequest } from './tool-call.ts'

export interface TurnOptions {
  readonly signal?: AbortSignal
  /** After an abort, how long a running tool has to finish before its outcome is recorded as unknown. Default: 1000. */
  readonly abortGraceMs?: number
}

export interface RequestSettings extends RequestHeader {
  /** The size of the model's context, in tokens. */
  readonly contextWindow?: number
}

/** What a turn needs of its store. */
export interface TurnHost {
  flush(): Promise<unknown>
  /** Called once the request is logged, and before it is flushed. */
  beforeRequest(): Promise<void>
}

function checkTurnEnd(turn: number, reason: unknown): void {
  const data = snapshotPayload({ turn, reason })
  checkPayload('turn/end', data)
  checkLoadable({ type: 'turn/end', seq: 0, time: 0, data })
}

/** The failure of a step's first request, and the seqs of the messages that its second had with notices in them. */
const SECOND_TRY: string = 'turnlog/second-try'

/** The sessions that have sent a request since they came alive. */
const hasRequested = new WeakSet<Session>()

/**
 * One open turn. Each model call begins a step. It keeps the checkpoint policy: the request is durable before the
 * model is called, a call before its tool runs, and the results before the next request.
 */
export class Turn {
  readonly number: number
  /** Aborts with the caller's signal. Models and tools are given it. */
  readonly signal: AbortSignal
  readonly #session: Session
  readonly #host: TurnHost
  readonly #callerSignal: AbortSignal | undefined
  readonly #abortGraceMs: number
  readonly #runningTools = new Set<Promise<unknown>>()
  /** Messages that came while the model or a tool was at work. They must not part a call from its result. */
  readonly #waitingMessages: UserMessage[] = []
  /** The ids of the turn's own prompts and answers. An id, unlike a seq, outlasts a replacement. */
  readonly #ownIds = new Set<string>()
  #hasOutput = false
  #wasRefused = false
  #modelCall: ModelCall | undefined
  #stepIsUsed = false
  #wasCutShort = false
  #storageFailure: { error: unknown } | undefined
  #ending: Promise<TurnEndReason> | undefined

  constructor(session: Session, host: TurnHost, { signal, abortGraceMs = ABORT_GRACE_MS }: TurnOptions = {}) {
    this.signal = AbortSignal.any(signal ? [signal] : [])
    // Each parallel tool listens, and more than ten of them is no leak.
    setMaxListeners(0, this.signal)
    this.#callerSignal = signal && this.signal
    this.#session = session
    this.#host = host
    this.#abortGraceMs = abortGraceMs
    this.number = session.append('turn/start', { turn: session.nextTurn }).data.turn
  }

  /** Adds a prompt, or with another `source`, context that a program supplies. */
  user(content: string | readonly ContentBlock[], source: MessageSource = { kind: 'user' }): void {
    this.#checkOpen()
    const message: UserMessage = { id: randomUUID(), role: 'user', content: toBlocks(content), source }
    // Checked now, so that a bad message fails this call and not the closing of the turn.
    const copy = snapshotPayload(message)
    checkPayload('user/message', copy)
    this.#ownIds.add(message.id)
    this.#waitingMessages.push(copy as unknown as UserMessage)
    if (!this.#modelCall && this.#runningTools.size === 0 && this.#at.pending.length === 0) this.#enterUnusedStep()
  }

  /** Calls the model with the session's messages, and records its answer. */
  async model(settings: RequestSettings, model: Model): Promise<Reply> {
    const { signal } = this
    if (this.#runningTools.size > 0) await Promise.allSettled(this.#runningTools)
    this.#checkOpen()
    if (this.#modelCall) throw new SessionStateError(`turn ${this.number} is already waiting for the model`)
    signal.throwIfAborted()
    this.#enterUnusedStep()
    const header = this.#logRequest(settings)
    const call = new ModelCall(this.#session, { turn: this.number, step: this.#at.step }, header.config)
    this.#modelCall = call
    this.#stepIsUsed = true
    try {
      const messages = providerMessages(this.#session, header.config)
      await this.#unlessStuck(this.#host.beforeRequest())
      await this.#flush()
      signal.throwIfAborted()
      this.#checkOpen()
      const ask = (request: Pick<ModelRequest, 'messages' | 'isSecondTry'>): Promise<Reply> =>
        untilAborted((async () => call.record(await model({ ...header, ...request, signal })))(), signal)
      const reply = await ask({ messages }).catch(async (error: unknown) => {
        const changed = call.hasOutput || signal.aborted ? [] : await this.#prepareSecondTry(error, header)
        if (changed.length === 0) throw error
        const nodes = substituted(this.#session.surfaceNodes, changed)
        const accepted = await ask({ messages: messagesToSend(nodes, header.config), isSecondTry: true })
        replaceNodes(this.#session, changed)
        return accepted
      })
      this.#ownIds.add(reply.message.id)
      this.#wasCutShort = reply.finishReason === 'max-tokens'
      return reply
    } finally {
      this.#modelCall = undefined
      this.#hasOutput ||= call.hasOutput
      call.stop({ keep: signal.aborted })
    }
  }

  /** Runs a tool and records its result. What the tool throws is recorded as its result, and thrown on. */
  async tool<T>(call: ToolRequest, run: (context: ToolContext) => T | Promise<T>): Promise<T> {
    const at = this.#stepForCalls()
    const setting = {
      session: this.#session,
      at,
      flush: () => this.#flush(),
      signal: this.signal,
      abortGraceMs: this.#abortGraceMs,
    }
    const running = recordToolCall(setting, call, run)
    this.#runningTools.add(running)
    return running.finally(() => this.#runningTools.delete(running))
  }

  /** @internal Makes calls durable for a framework that runs them itself. One left unanswered has an unknown outcome. */
  async startCalls(calls: readonly ToolRequest[]): Promise<Answer[]> {
    if (calls.length === 0) return []
    const at = this.#stepForCalls()
    const answers = calls.map((call) => appendCall(this.#session, at, call).answer)
    await this.#flush()
    return answers
  }

  /**
   * Waits for running tools, closes the turn and flushes. With `blocked`, calls that await approval stay unanswered.
   * A malformed reason closes the turn as failed, and is then thrown.
   */
  end(reason?: TurnEndReason): Promise<TurnEndReason> {
    return (this.#ending ??= this.#close(reason))
  }

  /**
   * Closes the turn as aborted if its signal is, and otherwise as failed. If its request was refused before any output, its
   * prompt leaves the model's context, or it would be sent, and refused, with every later one.
   */
  fail(error: unknown): Promise<TurnEndReason> {
    if (!this.#ending && !this.signal.aborted && !this.#hasOutput && this.#wasRefused && isRefusal(error))
      this.#withdrawPrompts()
    return this.end(this.signal.aborted ? undefined : { kind: 'error', error: failureOf(error) })
  }

  get #at(): Lifecycle {
    return this.#session.lifecycle
  }

  #isOwn(node: SurfaceNode): boolean {
    return this.#ownIds.has(messageIn(node).id)
  }

  /** Logs the second try of a refused request, and resolves to what it changes. With nothing to change, there is none. */
  async #prepareSecondTry(error: unknown, { config }: RequestHeader): Promise<SurfaceNode[]> {
    this.#wasRefused = isRefusal(error)
    if (!this.#wasRefused || this.#ending) return []
    const changed = withNotices(this.#session.surfaceNodes, config.provider, (node) => this.#isOwn(node))
    if (changed.length === 0) return []
    const seqs = changed.map(({ seq }) => seq)
    const data = asJson({ turn: this.number, step: this.#at.step, failure: failureOf(error), seqs })
    this.#session.append(SECOND_TRY, data as JsonValue, { ignorable: true })
    await this.#flush()
    this.signal.throwIfAborted()
    return changed
  }

  #withdrawPrompts(): void {
    const nodes = this.#session.surfaceNodes
    const lastKept = nodes.findLastIndex((node) => node.type !== 'user/message' || !this.#isOwn(node))
    retract(this.#session, nodes[lastKept + 1])
  }

  #checkOpen(): void {
    if (this.#ending) throw new SessionStateError(`turn ${this.number} has ended`)
    // Once a checkpoint has failed, nothing more runs in this turn, even if the caller swallowed the error.
    if (this.#storageFailure) throw this.#storageFailure.error
  }

  async #flush(): Promise<void> {
    try {
      await this.#unlessStuck(this.#host.flush())
    } catch (error) {
      this.#storageFailure = { error }
      throw error
    }
  }

  /** After an abort, a store that does not answer is not waited for. It keeps the events, and goes on trying. */
  #unlessStuck<T>(storing: Promise<T>): Promise<T> {
    return untilAborted(storing, this.#callerSignal, ABORT_GRACE_MS)
  }

  #stepForCalls(): { turn: number; step: number } {
    this.#checkOpen()
    if (!this.#at.inStep) this.#enterUnusedStep()
    this.#stepIsUsed = true
    return { turn: this.number, step: this.#at.step }
  }

  #enterUnusedStep(): void {
    if (this.#at.inStep && this.#stepIsUsed) this.#closeStep()
    if (!this.#at.inStep) this.#session.append('step/start', { turn: this.number, step: this.#at.step + 1 })
    this.#stepIsUsed = false
    this.#appendWaitingMessages()
  }

  #appendWaitingMessages(): void {
    for (let message; (message = this.#waitingMessages.shift());) {
      this.#session.append('user/message', message, { surfaceOp: 'append' })
    }
  }

  #closeStep({ leaveCalls = false } = {}): void {
    const session = this.#session
    for (const call of leaveCalls ? [] : this.#at.pending) {
      const { data, marks } = missingResult(this.number, call, session.seq)
      session.append('tool/result', data, marks)
    }
    session.append('step/end', { turn: this.number, step: this.#at.step })
  }

  #logRequest({ contextWindow, ...settings }: RequestSettings): RequestHeader {
    const session = this.#session
    const header = canonicalHeader(settings)
    const previous = session.requestHeader()
    const isFirst = !hasRequested.has(session)
    if (!previous || isFirst || !headerEquals(previous, header)) {
      session.append('request/header', { header, reason: !previous ? 'initial' : isFirst ? 'resume' : 'change' })
      hasRequested.add(session)
    }
    const { provider, model } = header.config
    const context = session.requestContext()
    const isSame = context?.provider === provider && context.model === model && context.contextWindow === contextWindow
    if (!isSame && (context || contextWindow !== undefined))
      session.append('request/context', { provider, model, contextWindow })
    return session.requestHeader()!
  }

  #defaultReason(): TurnEndReason {
    if (this.signal.aborted) return { kind: 'aborted', reason: cancelCauseOf(this.signal.reason) }
    if (this.#storageFailure) return { kind: 'error', error: failureOf(this.#storageFailure.error) }
    return { kind: this.#wasCutShort ? 'max-tokens' : 'completed' }
  }

  async #close(given: TurnEndReason | undefined): Promise<TurnEndReason> {
    this.#modelCall?.stop({ keep: this.signal.aborted })
    await Promise.allSettled(this.#runningTools)
    const refusal = this.#refusalOf(given)
    const reason: TurnEndReason = refusal
      ? { kind: 'error', error: failureOf(refusal) }
      : (given ?? this.#defaultReason())
    if (this.#at.inStep) this.#closeStep({ leaveCalls: reason.kind === 'blocked' })
    this.#appendWaitingMessages()
    this.#session.append('turn/end', { turn: this.number, reason })
    await this.#unlessStuck(this.#host.flush())
    if (refusal) throw refusal
    return reason
  }

  /** Why a reason cannot be stored, if it cannot. It is asked first, because the turn must close all the same. */
  #refusalOf(reason: TurnEndReason | undefined): unknown {
    try {
      if (reason !== undefined && reason !== null) checkTurnEnd(this.number, reason)
      return undefined
    } catch (error) {
      return error
    }
  }
}
