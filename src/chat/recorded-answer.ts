import { appendUiEvent } from '../conversation/page/events.ts'
import { isToolPart, type MessageBuilder } from '../conversation/page/message-builder.ts'
import { refresh, type UiChunk } from '../conversation/page/protocol.ts'
import { ReferenceWriter } from '../conversation/page/references.ts'
import { StepOutputs } from '../conversation/step-outputs.ts'
import { asJson } from '../events/json.ts'
import type { Session } from '../session/session.ts'
import { Relay } from './relay.ts'
import type { BufferedWriter } from './writer.ts'

/** The two deltas as one, if the second only continues the first. */
function joined(first: UiChunk | undefined, second: UiChunk): UiChunk | undefined {
  if (first?.type !== second.type || first.id !== second.id || first.toolCallId !== second.toolCallId) return undefined
  const key = second.type === 'tool-input-delta' ? 'inputTextDelta' : 'delta'
  if (!/^(text|reasoning|tool-input)-delta$/.test(second.type)) return undefined
  return { ...first, ...second, [key]: String(first[key]) + String(second[key]) }
}

/** A call's input is stored in pieces only for readers in other processes, who need none once it is whole. */
const withoutSpentInput = (chunks: readonly UiChunk[]): UiChunk[] =>
  chunks.filter(
    ({ type, toolCallId }, index) =>
      type !== 'tool-input-delta' ||
      !chunks.some(
        (later, at) => at > index && later.type === 'tool-input-available' && later.toolCallId === toolCallId,
      ),
  )

/** Sends a framework's chunks to the page at once, and puts them in the log, as one event for each batch. */
export class RecordedAnswer {
  readonly id: string
  readonly builder: MessageBuilder
  /** The application's writer, whose streams must end before the answer does. */
  readonly writer: BufferedWriter
  readonly #session: Session
  readonly #page = new Relay<UiChunk>()
  #references: ReferenceWriter | undefined
  #unstored: UiChunk[] = []
  /** Chunks that wait for some content, so that a request which fails at once leaves no empty message or step. */
  #held: UiChunk[] = []
  #hasStarted = false
  #continuesStep = false
  #hasEnded = false

  constructor(session: Session, id: string, builder: MessageBuilder, writer: BufferedWriter) {
    this.#session = session
    this.id = id
    this.builder = builder
    this.writer = writer
  }

  get stream(): ReadableStream<UiChunk> {
    return this.#page.stream
  }

  /** Marks the place in the open turn where this answer begins or goes on. What was written before is stored after it. */
  start(route: string | undefined): void {
    const output = new StepOutputs()
    appendUiEvent(this.#session, { messageId: this.id, route, chunks: this.#unstored.splice(0) })
    this.#references = new ReferenceWriter(output, this.#session.lifecycle.turn)
    this.#session.watch((event) => output.add(event))
  }

  /** Sends chunks that the log has already. */
  resend(chunks: readonly UiChunk[]): void {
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
  write(chunk: UiChunk, stored?: UiChunk): void {
    if (this.#hasEnded) return
    // The page fails on the outcome of a call that this message does not have, such as a denial in the answer before.
    if (chunk.type.startsWith('tool-output') && !this.builder.toolPart(chunk.toolCallId)) return
    if (chunk.transient) return this.#page.pass(chunk)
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

  /** A page may post by itself once its last step's tools have ended. An empty last step keeps it from that. */
  preventAutomaticPost(): void {
    if (!this.builder.lastStep.some(isToolPart)) return
    this.#emit({ type: 'start-step' })
    this.#page.pass(refresh(this.id))
  }

  /** Stores the answer's last chunk. The page gets it from `close`, once the turn is durable. */
  endWith(last: UiChunk): void {
    if (last.type === 'finish') this.#releaseHeld()
    if (last.type === 'abort') this.preventAutomaticPost()
    this.#unstored.push(asJson(last))
    this.#store()
    this.#hasEnded = true
  }

  /** Sends the page its last chunk. */
  close(last: UiChunk): void {
    this.#hasEnded = true
    if (last.type === 'abort' && this.#hasStarted) this.#page.pass(refresh(this.id))
    if (last.type === 'finish') this.#send(last)
    else this.#page.pass(last)
    this.#page.end()
  }

  #releaseHeld(): void {
    if (this.#held.length > 0) for (const chunk of this.#held.splice(0)) this.#emit(chunk)
  }

  #emit(given: UiChunk, stored?: UiChunk): void {
    // The page gets JSON, and a tool may change its output's object after it has returned it.
    const chunk = 'delta' in given && !given.providerMetadata ? given : asJson(given)
    this.builder.add(chunk)
    this.#send(chunk)
    const both = joined(this.#unstored.at(-1), chunk)
    if (both) this.#unstored[this.#unstored.length - 1] = both
    else this.#unstored.push(stored ?? chunk)
    if (this.#references) this.#session.host?.beforeNextBatch(this.#store)
  }

  #send(chunk: UiChunk): void {
    if (!this.#hasStarted) this.#page.pass({ type: 'start', messageId: this.id })
    this.#hasStarted = true
    this.#page.pass(chunk)
  }

  readonly #store = (): void => {
    const references = this.#references
    if (!references || this.#hasEnded || this.#unstored.length === 0 || !this.#session.canAppend) return
    const chunks = withoutSpentInput(this.#unstored.splice(0)).map((chunk) => references.toStore(chunk))
    appendUiEvent(this.#session, { chunks })
  }
}
