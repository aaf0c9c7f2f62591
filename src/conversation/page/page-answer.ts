import type { UIMessage, UIMessageChunk } from 'ai'
import type { Envelope } from '../../events/event.ts'
import { fieldsOf, isName } from '../../events/json.ts'
import { STOP_EVENT, UI_EVENT } from '../../events/vocabulary.ts'
import type { SessionFiles } from '../../recorder/model-call.ts'
import type { Exchange } from '../../integrations/ai-sdk/ui/conversation.ts'
import { DerivedChunks, type RevealOptions } from './derived-chunks.ts'
import { MASKED_ERROR, refresh, type UiEventData } from './events.ts'
import { withLoadedFile } from '../../formats/ui-files.ts'
import { isPending, isToolPart, MessageBuilder } from './message-builder.ts'
import { chunksOfPart } from './part-chunks.ts'

export type ChatStatus = 'idle' | 'running' | 'waiting' | 'interrupted' | 'failed'

export const CUT_OFF = 'The answer was cut off.'

/** What reading an answer needs of its chat. */
export interface AnswerSource extends RevealOptions {
  readonly files: Pick<SessionFiles, 'get'>
}

/** One answer as the log has it, in the chunks that give a page the same message. It may span turns. */
export class StoredAnswer {
  id: string
  /** The seq at which it begins. */
  readonly from: number
  readonly builder = new MessageBuilder()
  /** Without the `start` that must come before them, and without a last `error` or `abort`. */
  readonly chunks: UIMessageChunk[] = []
  /** The kind of its last turn's end. It is `undefined` while a turn is open, and before the first. */
  ending: unknown
  readonly #source: AnswerSource
  readonly #derived: DerivedChunks
  /** Whether the current turn's stream was recorded. */
  #isRecorded = false
  #lastChunk: UIMessageChunk | undefined
  #wasStopped = false

  constructor(source: AnswerSource, answerFrom: number) {
    this.id = `answer-${answerFrom}`
    this.from = answerFrom
    this.#source = source
    this.#derived = new DerivedChunks(source.files, this.builder, source)
  }

  static async of(source: AnswerSource, { answerFrom, events }: Exchange): Promise<StoredAnswer> {
    const answer = new StoredAnswer(source, answerFrom)
    for (const event of events) await answer.add(event)
    return answer
  }

  get isShown(): boolean {
    return this.chunks.length > 0
  }

  /** Whether the page has all of the last step, as far as the model wrote it. */
  get endsWithWholeStep(): boolean {
    return this.chunks.findLast(({ type }) => type.endsWith('-step'))?.type === 'finish-step'
  }

  /** Whether a failure or a crash ended it. */
  get isCutOff(): boolean {
    return this.ending === 'error' || this.ending === 'interrupted'
  }

  get status(): Exclude<ChatStatus, 'running'> {
    if (this.ending === 'interrupted') return this.#wasStopped ? 'idle' : 'interrupted'
    if (this.ending === 'error') return 'failed'
    const isWaiting = this.builder.toolParts.some((part) => isPending(part) && part.state !== 'approval-responded')
    return this.ending === 'blocked' && isWaiting ? 'waiting' : 'idle'
  }

  /** The text that the page was given for its failure. */
  get errorText(): string {
    return this.#lastChunk?.type === 'error' ? this.#lastChunk.errorText : MASKED_ERROR
  }

  /** Takes the answer's next event, and gives the chunks that it adds to the page's stream. */
  async add(event: Envelope): Promise<UIMessageChunk[]> {
    const { type, data } = event
    if (type === 'turn/start') this.#isRecorded = false
    if (type === 'turn/end') this.ending = fieldsOf(fieldsOf(data).reason).kind
    if (type === STOP_EVENT) this.#wasStopped = true
    if (type === UI_EVENT) {
      const recorded = this.#show(await this.#recorded(fieldsOf(data)))
      return Array.isArray(fieldsOf(data).parts) ? this.#imported(fieldsOf(data)) : recorded
    }
    return this.#isRecorded ? [] : this.#show(await this.#derived.chunksOf(event))
  }

  /** Call it when no more events will come. It gives the chunks that end the page's stream. */
  end(): UIMessageChunk[] {
    const wasKilled = this.ending === undefined || this.ending === 'interrupted'
    const closing = wasKilled ? this.#show(this.builder.closingChunks(CUT_OFF)) : []
    if (this.ending === 'aborted' || (wasKilled && this.#wasStopped)) return [...closing, ...this.#stopChunks()]
    if (wasKilled) return [...closing, { type: 'error', errorText: CUT_OFF }]
    if (this.ending === 'error') return [this.#lastChunk ?? { type: 'error', errorText: MASKED_ERROR }]
    return this.chunks.at(-1)?.type === 'finish' ? [] : [{ type: 'finish' }]
  }

  message(): UIMessage {
    return this.builder.message(this.id)
  }

  /** As in the live stream, a stopped answer does not end in a step with tools. */
  #stopChunks(): UIMessageChunk[] {
    const needsStep = this.#isRecorded && this.builder.lastStep.some(isToolPart)
    return [
      ...this.#show(needsStep ? [{ type: 'start-step' }] : []),
      ...(this.isShown ? [refresh(this.id)] : []),
      { type: 'abort' },
    ]
  }

  async #recorded({ messageId, chunks, hides }: UiEventData): Promise<UIMessageChunk[]> {
    if (Array.isArray(hides)) this.#derived.hidden = hides
    if (isName(messageId))
      [this.id, this.ending, this.#lastChunk, this.#wasStopped] = [messageId, undefined, undefined, false]
    if (!Array.isArray(chunks)) return []
    this.#isRecorded = true
    const shown: UIMessageChunk[] = []
    for (const chunk of chunks as readonly UIMessageChunk[]) {
      if (chunk.type === 'error' || chunk.type === 'abort') this.#lastChunk = chunk
      else shown.push('url' in chunk ? await withLoadedFile(chunk, this.#source.files) : chunk)
    }
    return shown
  }

  async #imported({ parts = [], fields = {} }: UiEventData): Promise<UIMessageChunk[]> {
    const loaded = await Promise.all(
      structuredClone(parts).map((part) => withLoadedFile({ ...part, type: String(part.type) }, this.#source.files)),
    )
    const chunks = [{ ...refresh(this.id), messageMetadata: fields.metadata }, ...loaded.flatMap(chunksOfPart)]
    this.#isRecorded = true
    this.builder.beginWith(loaded, structuredClone(fields))
    this.chunks.push(...chunks)
    return chunks
  }

  #show(chunks: UIMessageChunk[]): UIMessageChunk[] {
    const start: UIMessageChunk[] = this.isShown || chunks.length === 0 ? [] : [{ type: 'start', messageId: this.id }]
    for (const chunk of chunks) {
      this.builder.add(chunk)
      this.chunks.push(chunk)
    }
    return [...start, ...chunks]
  }
}
