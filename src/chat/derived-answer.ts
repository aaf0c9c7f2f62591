import type { Conversation } from '../conversation/conversation.ts'
import { stateOf } from '../conversation/message.ts'
import type { RevealOptions } from '../conversation/page/derived-chunks.ts'
import { appendUiEvent } from '../conversation/page/events.ts'
import { PageAnswer } from '../conversation/page/page-answer.ts'
import { MASKED_ERROR, RECONNECT, refresh, type UiChunk } from '../conversation/page/protocol.ts'
import type { SessionEvent } from '../events/event.ts'
import { asJson } from '../events/json.ts'
import { withLoadedFile } from '../formats/ui-files.ts'
import { readLastMessages } from '../store/page-answers.ts'
import { type ChatRun, hasMoved } from './chat-run.ts'
import type { Answering } from './driver.ts'
import type { TurnPlan } from './plan.ts'
import { Relay } from './relay.ts'
import type { BufferedWriter } from './writer.ts'

/** Streams an answer to the page from the events that its turn appends, just as a reload or another server reads them. */
export class DerivedAnswer {
  readonly #run: ChatRun
  readonly #id: string
  readonly #conversation: Conversation
  readonly #options: RevealOptions
  readonly #writer: BufferedWriter
  readonly #page = new Relay<UiChunk>()
  #answer: PageAnswer | undefined
  #hasStarted = false
  /** Files are loaded on the way to the page, and each chunk waits for those before it. */
  #sending: Promise<void> = Promise.resolve()

  private constructor(
    run: ChatRun,
    id: string,
    conversation: Conversation,
    options: RevealOptions,
    writer: BufferedWriter,
  ) {
    this.#run = run
    this.#id = id
    this.#conversation = conversation
    this.#options = options
    this.#writer = writer
  }

  static async open(
    run: ChatRun,
    id: string,
    plan: TurnPlan,
    options: RevealOptions,
    writer: BufferedWriter,
  ): Promise<DerivedAnswer> {
    const conversation = await readLastMessages(run.session)
    const answer = new DerivedAnswer(run, id, conversation, options, writer)
    if (plan.answer) answer.#answer = new PageAnswer(conversation, conversation.last!, options)
    answer.#send(plan.prelude ?? [])
    for (const { chunks } of plan.replies ?? []) chunks.forEach(writer.write)
    run.session.watch((event) => answer.#add(event))
    return answer
  }

  /** Marks the place in the open turn where this answer begins or goes on. */
  start(route: string | undefined): void {
    const { session } = this.#run
    const hides = this.#options.sendReasoning === false ? (['reasoning'] as const) : undefined
    appendUiEvent(session, { messageId: this.#id, route, hides })
    this.#writer.connect((chunk) => {
      if (chunk.transient) this.#pass(chunk)
      else if (session.canAppend && session.lifecycle.inTurn)
        appendUiEvent(session, {
          extra: true,
          chunks: [
            asJson(
              chunk.type === 'start' ? { type: 'message-metadata', messageMetadata: chunk.messageMetadata } : chunk,
            ),
          ],
        })
    })
  }

  /** `running` settles once the turn is stored and the session released. */
  until(running: Promise<unknown>): Answering {
    const ended = running
      .then(
        () => undefined,
        (error: unknown) => ({ error }),
      )
      .then(async (failure) => {
        const isMoved = hasMoved(this.#run.signal.reason) || hasMoved(failure?.error)
        const isUnstored = failure && this.#answer && stateOf(this.#answer.source) === 'complete'
        const errorText = isMoved ? RECONNECT : MASKED_ERROR
        this.#send(isMoved || isUnstored || !this.#answer ? [{ type: 'error', errorText }] : this.#answer.end())
        await this.#sending
        this.#page.end()
        return failure
      })
    return { stream: this.#page.stream, ended }
  }

  #add(event: SessionEvent): void {
    const conversation = this.#conversation
    conversation.add(event)
    // The turn of a handover is closed as a crashed one, and the page is to resume it and not to see it end.
    if (hasMoved(this.#run.signal.reason)) return
    if (this.#answer) return this.#send(this.#answer.follow())
    if (conversation.last?.id !== this.#id) return
    this.#answer = new PageAnswer(conversation, conversation.last, this.#options)
    this.#send(this.#answer.chunks)
  }

  #send(chunks: readonly UiChunk[]): void {
    for (const chunk of chunks) {
      if (!this.#hasStarted && chunk.type !== 'error' && chunk.type !== 'abort') {
        this.#hasStarted = true
        if (chunk.type !== 'start') this.#pass(refresh(this.#id))
      }
      this.#pass(chunk)
    }
  }

  #pass(chunk: UiChunk): void {
    this.#sending = this.#sending
      .then(() => withLoadedFile(chunk, this.#run.files))
      .then(
        (loaded) => this.#page.pass(loaded),
        (error: unknown) => this.#page.fail(error),
      )
  }
}
