import { randomUUID } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { SessionStateError, StoreDrainingError } from '../contract/errors.ts'
import { appendUiEvent } from '../conversation/page/events.ts'
import { NO_PROVIDER } from '../conversation/reasons.ts'
import { asJson, type Fields, fieldsOf, type JsonValue } from '../events/json.ts'
import { checkLoadable } from '../events/load-checks.ts'
import type { ContentBlock, MessageSource, TurnEndReason, UserMessage } from '../events/shapes.ts'
import { snapshotPayload } from '../events/snapshot.ts'
import { APPROVAL_EVENT, checkPayload, HANDOVER_EVENT } from '../events/vocabulary.ts'
import { missingResult } from '../session/closers.ts'
import type { Lifecycle } from '../session/lifecycle.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { ABORT_GRACE_MS, untilAborted } from '../store/abort.ts'
import type { OpenTurns } from '../store/open-turns.ts'
import type { Warn } from '../store/warnings.ts'
import { checkCompactionSetting } from './compaction.ts'
import { cancelCauseOf, failureOf } from './failures.ts'
import { type Model, ModelCall, type Reply, type SessionFiles, toBlocks } from './model-call.ts'
import { callsNeverRun, hasOpenCalls, isPassedOver, passOver, withdrawPassedOver } from './open-calls.ts'
import { retractOne } from './replacements.ts'
import { sendRequest } from './send-request.ts'
import { logHeader, type RequestSettings } from './step.ts'
import {
  type Answer,
  appendCall,
  recordToolCall,
  type ToolContext,
  type ToolOutput,
  type ToolRequest,
} from './tool-call.ts'

export interface TurnOptions {
  readonly signal?: AbortSignal
  /** After an abort, how long a running tool has to finish before its outcome is recorded as unknown. Default: 1000. */
  readonly abortGraceMs?: number
}

/** What a turn needs of its store. */
export interface TurnHost {
  readonly files: SessionFiles
  readonly warn: Warn
  flush(): Promise<unknown>
  readonly turns: OpenTurns
  /** Says with the next batch which turn a watcher should find if this process dies, or 0 for none. */
  listUnfinished(turn: number): void
  /** Called once the request is logged, and before it is flushed. */
  beforeRequest(): Promise<void>
}

const TOOL_POLL_MS = 5

function checkTurnEnd(turn: number, reason: unknown): void {
  const data = snapshotPayload({ turn, reason })
  checkPayload('turn/end', data)
  checkLoadable({ type: 'turn/end', seq: 0, time: 0, data })
}

/**
 * One open turn. Each model call begins a step. It keeps the checkpoint policy: the request is durable before the
 * model is called, a call before its tool runs, and the results before the next request.
 */
export class Turn {
  readonly number: number
  /** Aborts with the caller's signal, and when the turn is stopped. Models and tools are given it. */
  readonly signal: AbortSignal
  /** @internal Called just before the turn's end is appended, so that what it appends is stored with that. */
  beforeEnd: (() => void) | undefined
  readonly #session: Session
  readonly #host: TurnHost
  readonly #abortGraceMs: number
  readonly #runningTools = new Set<Promise<unknown>>()
  /** Messages that came while the model or a tool was at work. They must not part a call from its result. */
  readonly #waitingMessages: UserMessage[] = []
  /** The ids of the turn's own prompts and answers. An id, unlike a seq, outlasts a replacement. */
  readonly #ownIds = new Set<string>()
  #hasOutput = false
  #hasPassedOver = false
  /** The last request, if it failed, and how many have in a row. */
  #failed: { error: unknown; retryId: string; count: number; time: number; provider: string; step: number } | undefined
  #modelCall: ModelCall | undefined
  #stepIsUsed = false
  #wasCutShort = false
  #storageFailure: { error: unknown } | undefined
  #ending: Promise<TurnEndReason> | undefined

  constructor(session: Session, host: TurnHost, { signal, abortGraceMs = ABORT_GRACE_MS }: TurnOptions = {}) {
    host.turns.draining.throwIfAborted()
    this.signal = AbortSignal.any([host.turns.signalFor(session), ...(signal ? [signal] : [])])
    // Each parallel tool listens, and more than ten of them is no leak.
    setMaxListeners(0, this.signal)
    this.#session = session
    this.#host = host
    this.#abortGraceMs = abortGraceMs
    this.number = session.append('turn/start', { turn: session.nextTurn }).data.turn
    host.turns.add(session, this)
    host.listUnfinished(this.number)
  }

  /** Adds a prompt, or with another `source`, context that a program supplies. Its `id` is random unless one is given. */
  user(content: string | readonly ContentBlock[], source: MessageSource = { kind: 'user' }, id?: string): void {
    this.#checkOpen()
    const message: UserMessage = { id: id ?? randomUUID(), role: 'user', content: toBlocks(content), source }
    // Checked now, so that a bad message fails this call and not the closing of the turn.
    const copy = snapshotPayload(message)
    checkPayload('user/message', copy)
    // A caller that gives ids can tell a repeated request from a new prompt with the same words.
    if (this.#ownIds.size === 0 && id === undefined) this.#withdrawIfRepeated(fieldsOf(copy))
    this.#ownIds.add(message.id)
    this.#waitingMessages.push(copy as unknown as UserMessage)
    if (!this.#modelCall && this.#runningTools.size === 0 && this.#at.pending.length === 0) this.#enterUnusedStep()
  }

  /** Calls the model with the session's messages, and records its answer. */
  async model(settings: RequestSettings, model: Model): Promise<Reply> {
    const { signal } = this
    const session = this.#session
    if (this.#runningTools.size > 0) await Promise.allSettled(this.#runningTools)
    if (this.#mayPassOver) await this.passOverCalls()
    if (this.#host.turns.draining.aborted) await this.#untilHandedOver()
    this.#checkOpen()
    if (this.#modelCall) throw new SessionStateError(`turn ${this.number} is already waiting for the model`)
    signal.throwIfAborted()
    checkCompactionSetting(settings.compaction)
    this.#logRetry()
    this.#enterUnusedStep()
    const header = logHeader(session, settings)
    const call = new ModelCall(session, { turn: this.number, step: this.#at.step }, header.config, settings.agent)
    this.#modelCall = call
    this.#stepIsUsed = true
    const checkpoint = async (): Promise<void> => {
      await this.#unlessStuck(this.#host.beforeRequest())
      await this.#flush()
      signal.throwIfAborted()
      this.#checkOpen()
    }
    try {
      const isOfThisTurn = (node: SurfaceNode): boolean => this.#isOwn(node)
      const reply = await sendRequest(
        { session, call, files: this.#host.files, warn: this.#host.warn, signal, checkpoint, isOfThisTurn },
        header,
        settings,
        model,
      )
      this.#ownIds.add(reply.message.id)
      this.#wasCutShort = reply.finishReason === 'max-tokens'
      this.#failed = undefined
      return reply
    } catch (error) {
      const { retryId = randomUUID(), count = 0 } = this.#failed ?? {}
      this.#failed = {
        error,
        retryId,
        count: count + 1,
        time: Date.now(),
        provider: header.config.provider,
        step: call.at.step,
      }
      throw error
    } finally {
      this.#modelCall = undefined
      this.#hasOutput ||= call.hasOutput
      call.stop({ keep: this.#wasCancelled })
    }
  }

  /** Begins the next step now, so that the session has all that its request will have. `model` does this by itself. */
  beginStep(): void {
    this.#checkOpen()
    this.#enterUnusedStep()
  }

  /** @internal Tells the model that the calls which an earlier turn left waiting for approval did not run. */
  async passOverCalls(): Promise<void> {
    if (!this.#mayPassOver) return
    const calls = await callsNeverRun(this.#session)
    this.#hasPassedOver = true
    if (calls.length > 0) this.beginStep()
    for (const call of calls) passOver(this.#session, { turn: this.number, step: this.#at.step }, call)
  }

  /** @internal Stores text that the user has seen of an answer which was cut off, so that the model sees it too. */
  keepCutOffText(text: string): void {
    if (!text.trim()) return
    // The page has this text from its stored chunks, and must not derive it from this turn again.
    appendUiEvent(this.#session, { chunks: [] })
    const { provider = NO_PROVIDER, model = 'unknown' } = this.#session.requestHeader()?.config ?? {}
    const source = { kind: 'model', provider, model } as const
    const message = { id: randomUUID(), role: 'assistant' as const, content: toBlocks(text), source }
    this.#session.append(
      'assistant/message',
      { ...this.#stepForCalls(), message, interrupted: true },
      { surfaceOp: 'append' },
    )
  }

  /** Records a person's verdict on a call that waited for approval. */
  approval(verdict: { readonly callId: string; readonly approved: boolean; readonly reason?: string }): void {
    this.#checkOpen()
    this.#session.append(APPROVAL_EVENT, asJson({ turn: this.number, ...verdict }) as JsonValue, { ignorable: true })
  }

  /** Runs a tool and records its result. What the tool throws is recorded as its result, and thrown on. */
  async tool<T>(call: ToolRequest, run: (context: ToolContext) => T | Promise<T>): Promise<T> {
    if (this.#host.turns.draining.aborted) await this.#untilHandedOver()
    const at = this.#stepForCalls()
    withdrawPassedOver(this.#session, call)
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

  /** @internal Stores a result that no tool has to run for, such as a refusal. No crash can part it from its call. */
  answer(call: ToolRequest, output: ToolOutput): void {
    appendCall(this.#session, this.#stepForCalls(), call).answer(output)
  }

  /** @internal Stores that the outcome of a call is unknown, whose `tool/call` at this seq was in an earlier turn. */
  answerUnknown(id: string, callSeq: number): void {
    const { step } = this.#stepForCalls()
    const { data, marks } = missingResult(this.number, { id, step, callSeq }, this.#session.seq)
    this.#session.append('tool/result', data, marks)
  }

  /** @internal Lets the running tools finish within this time, and then closes the turn for another process to continue. */
  async handOver(graceMs: number): Promise<unknown> {
    const deadline = Date.now() + graceMs
    while (this.#at.running.length > 0 && !this.#ending && Date.now() < deadline) await sleep(TOOL_POLL_MS)
    if (!this.#ending) this.#host.turns.abort(this.#session, new StoreDrainingError('the turn was handed over'))
    // A framework's own handlers run first, and may have results to store.
    await sleep(TOOL_POLL_MS)
    return this.end()
  }

  /** Makes calls durable for a framework that runs them itself. One left unanswered has an unknown outcome. */
  async startCalls(calls: readonly ToolRequest[]): Promise<Answer[]> {
    if (calls.length === 0) return []
    if (this.#host.turns.draining.aborted) await this.#untilHandedOver()
    const at = this.#stepForCalls()
    for (const call of calls) withdrawPassedOver(this.#session, call)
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

  /** Closes the turn as aborted if its signal is, and otherwise as failed. */
  fail(error: unknown): Promise<TurnEndReason> {
    return this.end(this.signal.aborted ? undefined : { kind: 'error', error: failureOf(error) })
  }

  get #mayPassOver(): boolean {
    return !this.#hasPassedOver && !this.#hasOutput && !this.#modelCall && hasOpenCalls(this.#session.surfaceNodes)
  }

  get #wasHandedOver(): boolean {
    return this.signal.reason instanceof StoreDrainingError
  }

  /** The text so far of a cancelled answer is kept. That of one which is handed over is written again. */
  get #wasCancelled(): boolean {
    return this.signal.aborted && !this.#wasHandedOver
  }

  /** While the store drains, nothing new begins. This rejects once the other tools have had their time. */
  #untilHandedOver(): Promise<never> {
    this.#checkOpen()
    return untilAborted(new Promise<never>(() => {}), this.signal)
  }

  get #at(): Lifecycle {
    return this.#session.lifecycle
  }

  #isOwn(node: SurfaceNode): boolean {
    return node.type === 'tool/result' ? fieldsOf(node.data).turn === this.number : this.#ownIds.has(messageIn(node).id)
  }

  /** To call the model again after a failure is a retry, whoever decided on it. */
  #logRetry(): void {
    if (!this.#failed) return
    const { error, retryId, count, time, provider, step } = this.#failed
    const about = { retryId, turn: this.number, step, provider, retry: count, delayMs: Math.max(0, Date.now() - time) }
    this.#session.append('llm/retry', { ...about, mode: 'always', policyKey: 'caller', failure: failureOf(error) })
  }

  /** A prompt that is given again after an outage takes the place of the one that got no answer. */
  #withdrawIfRepeated({ content, source }: Fields): void {
    const last = this.#session.surfaceNodes.findLast((node) => !isPassedOver(node))
    const earlier = last?.type === 'user/message' ? messageIn(last) : undefined
    if (
      last &&
      earlier?.source.kind === 'user' &&
      isDeepStrictEqual([earlier.content, earlier.source], [content, source])
    )
      retractOne(this.#session, last, 'repeat')
  }

  #checkOpen(): void {
    if (this.#ending && this.#wasHandedOver) throw this.signal.reason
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
    return untilAborted(storing, this.signal, ABORT_GRACE_MS)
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

  #defaultReason(): TurnEndReason {
    if (this.#wasHandedOver) return { kind: 'interrupted' }
    if (this.signal.aborted) return { kind: 'aborted', reason: cancelCauseOf(this.signal.reason) }
    if (this.#storageFailure) return { kind: 'error', error: failureOf(this.#storageFailure.error) }
    return { kind: this.#wasCutShort ? 'max-tokens' : 'completed' }
  }

  async #close(given: TurnEndReason | undefined): Promise<TurnEndReason> {
    this.#modelCall?.stop({ keep: this.#wasCancelled })
    await Promise.allSettled(this.#runningTools)
    const refusal = this.#refusalOf(given)
    const reason: TurnEndReason = refusal
      ? { kind: 'error', error: failureOf(refusal) }
      : (given ?? this.#defaultReason())
    if (this.#at.inStep) this.#closeStep({ leaveCalls: reason.kind === 'blocked' })
    this.#appendWaitingMessages()
    this.beforeEnd?.()
    if (reason.kind !== 'interrupted') this.#host.listUnfinished(0)
    else if (this.#wasHandedOver) this.#session.append(HANDOVER_EVENT, { turn: this.number }, { ignorable: true })
    this.#session.append('turn/end', { turn: this.number, reason })
    this.#host.turns.delete(this.#session)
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
