import type { UIMessageChunk } from 'ai'
import { asJson, fieldsOf } from '../events/json.ts'
import type { Session } from '../session/session.ts'
import type { SessionHandle } from '../store/session-handle.ts'
import { Relay } from './relay.ts'
import { appendUiEvent, refresh } from '../conversation/page/events.ts'
import { isToolPart, type MessageBuilder } from '../conversation/page/message-builder.ts'

/** The two deltas as one, if the second only continues the first. */
function joined(first: UIMessageChunk | undefined, second: UIMessageChunk): UIMessageChunk | undefined {
  if (first?.type !== second.type) return undefined
  if ('delta' in first && 'delta' in second && first.id === second.id)
    return { ...first, ...second, delta: first.delta + second.delta }
  if ('inputTextDelta' in first && 'inputTextDelta' in second && first.toolCallId === second.toolCallId)
    return { ...first, inputTextDelta: first.inputTextDelta + second.inputTextDelta }
  return undefined
}

/** Sends an answer's chunks to the page at once, and puts the same chunks in the log, as one event for each batch. */
export class AnswerStream {
  readonly id: string
  readonly builder: MessageBuilder
  readonly #session: Session
  readonly #handle: SessionHandle
  readonly #page = new Relay<UIMessageChunk>()
  #unstored: UIMessageChunk[] = []
  /** Chunks that wait for some content, so that a request which fails at once leaves no empty message or step. */
  #held: UIMessageChunk[] = []
  #hasStarted = false
  #continuesStep = false
  #state: 'new' | 'recording' | 'ended' = 'new'

  constructor(session: Session, handle: SessionHandle, id: string, builder: MessageBuilder) {
    this.#session = session
    this.#handle = handle
    this.id = id
    this.builder = builder
  }

  get stream(): ReadableStream<UIMessageChunk> {
    return this.#page.stream
  }

  /** Marks the place in the open turn where this answer begins or goes on. What was written before is stored after it. */
  startRecording(route: string | undefined): void {
    appendUiEvent(this.#session, { messageId: this.id, route, chunks: this.#unstored })
    this.#unstored = []
    this.#state = 'recording'
    this.#handle.beforeFlush = () => this.#store()
  }

  /** Sends chunks that the log has already. */
  resend(chunks: readonly UIMessageChunk[]): void {
    for (const chunk of chunks) if (chunk.type !== 'start') this.#send(chunk)
  }

  /** Makes the next step's parts part of the page's last step. */
  continueStep(): void {
    this.#continuesStep = true
  }

  /** Takes back the parts of the page's last step, for the next step to fill. */
  restartStep(): void {
    this.write({ type: 'reset-step' })
    this.continueStep()
  }

  /** `stored` is given if the log is to keep the chunk in another form. */
  write(chunk: UIMessageChunk, stored?: UIMessageChunk): void {
    if (this.#state === 'ended') return
    // The page fails on the outcome of a call that this message does not have, such as a denial in the answer before.
    if (chunk.type.startsWith('tool-output') && !this.builder.toolPart(fieldsOf(chunk).toolCallId)) return
    if ('transient' in chunk && chunk.transient) return this.#page.pass(chunk)
    if (chunk.type === 'start') {
      const { messageMetadata } = chunk
      if (messageMetadata !== undefined) this.write({ type: 'message-metadata', messageMetadata })
    } else if (chunk.type === 'start-step') {
      if (!this.#continuesStep) this.#held.push(chunk)
      this.#continuesStep = false
    } else if (chunk.type === 'message-metadata' && (!this.#hasStarted || this.#held.length > 0)) this.#held.push(chunk)
    else if (chunk.type === 'finish-step' && this.#held.some(({ type }) => type === 'start-step'))
      this.#held = this.#held.filter(({ type }) => type !== 'start-step')
    else {
      this.#releaseHeld()
      this.#emit(chunk, stored)
    }
  }

  /** Stores the answer's last chunk. The page gets it from `close`, once the turn is durable. */
  endWith(last: UIMessageChunk): void {
    if (last.type === 'finish') this.#releaseHeld()
    // A page that posts by itself once its last step's tools have ended would undo the stop, so it is given an empty step.
    if (last.type === 'abort' && this.builder.lastStep.some(isToolPart)) this.#emit({ type: 'start-step' })
    this.#unstored.push(asJson(last))
    this.#store()
    this.#handle.beforeFlush = undefined
    this.#state = 'ended'
  }

  /** Sends the page its last chunk. */
  close(last: UIMessageChunk): void {
    this.#state = 'ended'
    this.#handle.beforeFlush = undefined
    if (last.type === 'abort' && this.#hasStarted) this.#page.pass(refresh(this.id))
    if (last.type === 'finish') this.#send(last)
    else this.#page.pass(last)
    this.#page.end()
  }

  #releaseHeld(): void {
    if (this.#held.length > 0) for (const chunk of this.#held.splice(0)) this.#emit(chunk)
  }

  #emit(given: UIMessageChunk, stored?: UIMessageChunk): void {
    // The page gets JSON, and a tool may change its output's object after it has returned it.
    const chunk = 'delta' in given && !given.providerMetadata ? given : asJson(given)
    this.builder.add(chunk)
    this.#send(chunk)
    const both = joined(this.#unstored.at(-1), chunk)
    if (both) this.#unstored[this.#unstored.length - 1] = both
    else this.#unstored.push(stored ?? chunk)
    if (this.#state === 'recording' && this.#session.canAppend) this.#handle.wake()
  }

  #send(chunk: UIMessageChunk): void {
    if (!this.#hasStarted) this.#page.pass({ type: 'start', messageId: this.id })
    this.#hasStarted = true
    this.#page.pass(chunk)
  }

  #store(): void {
    if (this.#state !== 'recording' || this.#unstored.length === 0 || !this.#session.canAppend) return
    appendUiEvent(this.#session, { chunks: this.#unstored.splice(0) })
  }
}
