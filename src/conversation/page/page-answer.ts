import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import { APPROVAL_EVENT, APPROVALS, UI_EVENT } from '../../events/vocabulary.ts'
import { messageIn } from '../../session/surface.ts'
import { keptPart } from '../blocks.ts'
import { type Call, errorCodeOf } from '../calls.ts'
import type { Conversation } from '../conversation.ts'
import {
  type AnswerEvent,
  callsBefore,
  callsOf,
  type ChatMessage,
  endingOf,
  entriesOf,
  type Entry,
  isCutOff,
  lastStepOf,
  shownTo,
  stateOf,
  wasReplacedFor,
} from '../message.ts'
import { chunksIn } from '../step-outputs.ts'
import { outcomeChunks } from './call-outcomes.ts'
import { blockChunks, passedOverChunks, type RevealOptions } from './derived-chunks.ts'
import type { UiEventData } from './events.ts'
import { isToolPart, MessageBuilder } from './message-builder.ts'
import { chunksOfPart } from './part-chunks.ts'
import {
  BLOCKED,
  CUT_OFF,
  MASKED_ERROR,
  NO_OUTPUT,
  refresh,
  type UiChunk,
  type UiMessage,
  type UiPart,
} from './protocol.ts'
import { resolveReference } from './references.ts'

/** One answer as a page has it, in the chunks that build it. It may span turns, and may still be growing. */
export class PageAnswer {
  readonly source: ChatMessage
  readonly builder = new MessageBuilder()
  /** Without the `start` that must come before them, and without a last `error` or `abort`. */
  readonly chunks: UiChunk[] = []
  /** Whether it has text from a step that was cut off. That text is only in the step's chunks, which were not read. */
  lacksChunks = false
  readonly #conversation: Conversation
  readonly #options: RevealOptions
  /** An answer that lost a step after it was streamed is shown from the steps that are left. */
  readonly #ignoresRecording: boolean
  #eventCount = 0
  #recordedTurn: unknown = NaN
  /** The kinds of part that the answer's live stream left out. */
  #hidden: readonly unknown[] = []
  #lastChunk: UiChunk | undefined
  /** The deltas of a step that has no message yet: which chunks they are from, how many, and the parts that they began. */
  #draft: { readonly records: StorageRecord[]; count: number; readonly ids: Set<string> } | undefined
  /** A page cannot be made to drop a step, so one whose parts were taken back is used for the next. */
  #hasEmptyStep = false
  #isImported = false
  readonly #shownEntries = new Set<Entry>()
  #held: AnswerEvent[] = []

  constructor(conversation: Conversation, source: ChatMessage, options: RevealOptions) {
    this.source = source
    this.#conversation = conversation
    this.#options = options
    this.#ignoresRecording = entriesOf(source).some((entry) => wasReplacedFor('pop', entry))
    this.catchUp()
  }

  get id(): string {
    return this.source.id
  }

  get isShown(): boolean {
    return this.chunks.length > 0
  }

  /** Whether the page has all of the last step, as far as the model wrote it. */
  get endsWithWholeStep(): boolean {
    return this.chunks.findLast(({ type }) => type.endsWith('-step'))?.type === 'finish-step'
  }

  /** The text that the page was given for its failure. */
  get errorText(): string {
    if (stateOf(this.source) === 'blocked') return BLOCKED
    return this.#lastChunk?.type === 'error' ? String(this.#lastChunk.errorText) : MASKED_ERROR
  }

  /** The parts of the last step, if a failure or a crash left the page with that step and the log without it. */
  get unloggedStep(): readonly UiPart[] | undefined {
    const { builder, source } = this
    const calls = lastStepOf(source)?.calls
    const endsInAnswer = calls?.length === 0 && source.entries.at(-1) === lastStepOf(source)
    if (!isCutOff(source) || builder.stepCount === 0 || endsInAnswer) return undefined
    // A paced stream may not have got as far as the calls of a step that the log has whole.
    const isPastLoggedCalls =
      !calls?.length ||
      (calls.some(({ id }) => builder.toolPart(id)) &&
        !builder.lastStep.some(({ toolCallId }) => calls.some(({ id }) => id === toolCallId)))
    return isPastLoggedCalls ? builder.lastStep : undefined
  }

  message(): UiMessage {
    return this.builder.message(this.id)
  }

  /** Takes what the conversation has added to the answer since the last call, and gives the chunks for the page. */
  catchUp(): UiChunk[] {
    const events = [...this.#held.splice(0), ...this.source.events.slice(this.#eventCount)]
    this.#eventCount = this.source.events.length
    return events.flatMap((each) => this.#take(each))
  }

  /** As `catchUp`, and then the text so far of a step that is being streamed. */
  follow(): UiChunk[] {
    const chunks = this.catchUp()
    const { streaming, openAnswer } = this.#conversation
    if (this.#draft && this.#draft.records !== streaming) chunks.push(...this.#show(this.#dropDraft()))
    if (openAnswer !== this.source || streaming.length === 0) return chunks
    if (fieldsOf(streaming[0]!.data).turn === this.#recordedTurn) return chunks
    const draft = (this.#draft ??= { records: streaming, count: 0, ids: new Set() })
    const deltas = streaming.slice(draft.count).flatMap(chunksIn)
    draft.count = streaming.length
    return [...chunks, ...this.#show(deltas.flatMap((delta) => this.#draftChunks(delta, draft.ids)))]
  }

  /** Shows each verdict and result that the log has and the page lacks, such as one that came with the next prompt. */
  settle(): UiChunk[] {
    const mayBeRecovered = this.#conversation.openAnswer === this.source || endingOf(this.source) === 'interrupted'
    // A recovery may yet run the calls that a crash cut off, so their stand-ins are not their outcomes.
    const isSettled = ({ result }: Call): boolean =>
      !mayBeRecovered || !result || errorCodeOf(result.event) === undefined
    const lastCalls = new Map(callsOf(this.source).map((call) => [call.id, call]))
    return [...lastCalls.values()]
      .filter(isSettled)
      .flatMap((call) => this.#show(outcomeChunks(call, this.builder.toolPart(call.id), this.#options)))
  }

  /**
   * Call it when no more events will come. It gives the chunks that end the page's stream. `isLast` is false if a later
   * message follows the answer, so that nothing can be approved or answered in it any more.
   */
  end({ isLast = true } = {}): UiChunk[] {
    const isOpen = isLast && this.#conversation.openAnswer === this.source
    const state = isOpen ? 'interrupted' : stateOf(this.source)
    const wasKilled = isOpen || endingOf(this.source) === 'interrupted'
    const chunks = [...this.#show(this.#dropDraft()), ...this.settle()]
    // An imported answer loads as it was given.
    if (wasKilled || (!isLast && !this.#isImported))
      chunks.push(...this.#show(this.#closingChunks(wasKilled ? CUT_OFF : NO_OUTPUT, isLast)))
    if (state === 'stopped') return [...chunks, ...this.#stopChunks()]
    if (wasKilled) return [...chunks, { type: 'error', errorText: CUT_OFF }]
    if (state === 'failed' || state === 'blocked') return [...chunks, { type: 'error', errorText: this.errorText }]
    const last = this.builder.parts.at(-1)?.type === 'step-start' ? [refresh(this.id)] : []
    return [...chunks, ...last, ...(this.chunks.at(-1)?.type === 'finish' ? [] : [{ type: 'finish' }])]
  }

  #closingChunks(errorText: string, isLast: boolean): UiChunk[] {
    const asked = isLast ? [] : this.builder.toolParts.filter(({ state }) => state === 'approval-requested')
    const passedOver = asked.flatMap((part) => passedOverChunks(part.toolCallId, fieldsOf(part.approval).id))
    const others = this.builder.closingChunks(errorText)
    return [...passedOver, ...others.filter(({ toolCallId }) => !asked.some((part) => part.toolCallId === toolCallId))]
  }

  /** A page that posts by itself once its last step's tools have ended would undo the stop, so it is given an empty step. */
  #stopChunks(): UiChunk[] {
    const wasServed = this.source.events.some(({ event }) => event.type === UI_EVENT && fieldsOf(event.data).messageId)
    return [
      ...this.#show(wasServed && this.builder.lastStep.some(isToolPart) ? [{ type: 'start-step' }] : []),
      ...(this.isShown ? [refresh(this.id)] : []),
      { type: 'abort' },
    ]
  }

  #take(taken: AnswerEvent): UiChunk[] {
    const { event, turn, entry } = taken
    const data = fieldsOf(event.data)
    if (event.type === UI_EVENT) return this.#takePageEvent(data, turn)
    if (turn === this.#recordedTurn) return []
    if (entry?.isUnchecked) this.#held.push(taken)
    else if (entry) return this.#show(entry.event === event ? this.#entryChunks(entry) : this.#takeBack(entry))
    else if (event.type === APPROVALS) {
      return itemsOf(data.parts).flatMap((part) => this.#show(this.#requestChunks(fieldsOf(part))))
    } else if (event.type === APPROVAL_EVENT) {
      const approvalId = fieldsOf(this.builder.toolPart(data.callId)?.approval).id
      const { approved, reason } = data
      return this.#show(approvalId ? [{ type: 'tool-approval-response', approvalId, approved, reason }] : [])
    }
    return []
  }

  /** A call inside a subagent, or one that the provider runs, has no part until it is asked about. */
  #requestChunks(part: Fields): UiChunk[] {
    const state = this.builder.toolPart(part.toolCallId)?.state
    if (!part.approvalId) return state ? [] : blockChunks(part, '')
    return state === 'input-available' ? [{ ...part, type: 'tool-approval-request' }] : []
  }

  #takePageEvent({ messageId, chunks, extra, hides, parts, fields }: UiEventData, turn: unknown): UiChunk[] {
    if (Array.isArray(hides)) this.#hidden = hides
    if (messageId) [this.#lastChunk, this.#isImported] = [undefined, false]
    if (this.#ignoresRecording) return []
    if (Array.isArray(parts)) return this.#takeImported(parts, fieldsOf(fields), turn)
    if (!Array.isArray(chunks)) return []
    if (!extra) this.#recordedTurn = turn
    return chunks.map(fieldsOf).flatMap((stored) => {
      const chunk = resolveReference({ ...stored, type: String(stored.type) }, this.#conversation.output, turn)
      this.lacksChunks ||= !chunk
      if (chunk?.type === 'error' || chunk?.type === 'abort') this.#lastChunk = chunk
      else if (chunk && !this.#isOfEarlierAnswer(chunk)) return this.#show([chunk])
      return []
    })
  }

  /** A call that was approved with a prompt was streamed in the next answer, but it belongs to its own. */
  #isOfEarlierAnswer({ toolCallId }: UiChunk): boolean {
    if (toolCallId === undefined || this.builder.stepCount > 0) return false
    const isIt = ({ id }: Call): boolean => id === toolCallId
    const earlier = callsBefore(this.source)
    const mayBeUnread = earlier.length === 0 && this.#conversation.start > 0
    return !callsOf(this.source).some(isIt) && (mayBeUnread || earlier.some(isIt))
  }

  #takeImported(stored: readonly Fields[], fields: Fields, turn: unknown): UiChunk[] {
    const parts = structuredClone(stored).map((part) => ({ ...part, type: String(part.type) }))
    const chunks = [{ ...refresh(this.id), messageMetadata: fields.metadata }, ...parts.flatMap(chunksOfPart)]
    this.#recordedTurn = turn
    this.#isImported = true
    this.builder.beginWith(parts, structuredClone(fields))
    this.chunks.push(...chunks)
    return chunks
  }

  #hides(kind: unknown): boolean {
    return this.#hidden.includes(kind) || (kind === 'reasoning' && this.#options.sendReasoning === false)
  }

  #entryChunks(entry: Entry): UiChunk[] {
    const shown = shownTo('page', entry)
    if (!shown) return []
    if (shown.type === 'tool/result') {
      const call = callsOf(this.source).findLast(({ result }) => result === entry)
      const part = call && this.builder.toolPart(call.id)
      // A page that was following has the stand-in which this result replaces.
      const isSecond = call && part && call.results.length > 1
      return call ? outcomeChunks(call, isSecond ? { ...part, state: 'input-available' } : part, this.#options) : []
    }
    const chunks = blocksOf(messageIn(shown)).flatMap((block, index) =>
      this.#hides((keptPart(block) ?? block).type) ? [] : blockChunks(block, `${entry.event.seq}-${index}`),
    )
    // The page fails on the output of a call that this message does not have.
    const isKnown = ({ type, toolCallId }: UiChunk): boolean =>
      !type.startsWith('tool-output') ||
      !!this.builder.toolPart(toolCallId) ||
      chunks.some((each) => each.type === 'tool-input-available' && each.toolCallId === toolCallId)
    const reset = this.#dropDraft()
    if (chunks.length === 0) return reset
    this.#shownEntries.add(entry)
    return [...reset, ...this.#beginStep(), ...chunks.filter(isKnown), { type: 'finish-step' }]
  }

  /** A page that was following has the step that a guardrail has just blocked. */
  #takeBack(entry: Entry): UiChunk[] {
    if (shownTo('page', entry) || !this.#shownEntries.delete(entry)) return []
    this.#hasEmptyStep = true
    return [{ type: 'reset-step' }]
  }

  #beginStep(): UiChunk[] {
    const chunks = this.#hasEmptyStep ? [] : [{ type: 'start-step' }]
    this.#hasEmptyStep = false
    return chunks
  }

  #draftChunks({ type, index, text }: Fields, ids: Set<string>): UiChunk[] {
    const kind = type === 'text-delta' ? 'text' : type === 'reasoning-delta' ? 'reasoning' : undefined
    if (!kind || this.#hides(kind)) return []
    const id = `${kind}-${String(index)}`
    const opening = [
      ...(ids.size === 0 ? this.#beginStep() : []),
      ...(ids.has(id) ? [] : [{ type: `${kind}-start`, id }]),
    ]
    ids.add(id)
    return [...opening, { type: `${kind}-delta`, id, delta: text }]
  }

  /** What was streamed gives way to the step's message, or to nothing if the step failed. */
  #dropDraft(): UiChunk[] {
    const hasParts = !!this.#draft?.ids.size
    this.#draft = undefined
    this.#hasEmptyStep ||= hasParts
    return hasParts ? [{ type: 'reset-step' }] : []
  }

  #show(chunks: UiChunk[]): UiChunk[] {
    const start = this.isShown || chunks.length === 0 ? [] : [refresh(this.id)]
    for (const chunk of chunks) {
      this.builder.add(chunk)
      this.chunks.push(chunk)
    }
    return [...start, ...chunks]
  }
}
