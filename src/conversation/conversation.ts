// The one reading of a log as a conversation. The page, exports, search, the transcript, branching and erasing all use it.
import { blocksOf } from '../events/content.ts'
import { type Envelope, isSurfaceEvent, restoredFrom, type SurfaceEvent } from '../events/event.ts'
import { type Fields, fieldsOf, isName, isUint, itemsOf } from '../events/json.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import {
  APPROVAL_EVENT,
  APPROVALS,
  GUARDED_EVENT,
  IMPORTED_EVENT,
  LEFT_OUT_EVENT,
  PAUSED_EVENT,
  RATING_EVENT,
  RECOVERY_EVENT,
  REPLACEMENT_EVENT,
  REWIND_EVENT,
  STOP_EVENT,
  UI_EVENT,
  UI_PROMPT_EVENT,
} from '../events/vocabulary.ts'
import { messageIn } from '../session/surface.ts'
import { IMPORTED_MODEL } from './blocks.ts'
import { addRequests, type Call, leaveWaiting } from './calls.ts'
import { Entries } from './entries.ts'
import { MessageTree, type NewMessage } from './message-tree.ts'
import {
  callsBefore,
  callsOf,
  type ChatMessage,
  endingOf,
  type Entry,
  isEmpty,
  isStep,
  lastStepOf,
  pathTo,
  wasReplacedFor,
} from './message.ts'
import { Ratings } from './ratings.ts'
import { NO_PROVIDER, type Reason, type ReplacementContext } from './reasons.ts'
import { StepOutputs } from './step-outputs.ts'

/** The fold reads no other events, apart from chunks. A database can skip the others without parsing them. */
export const CONVERSATION_TYPES: ReadonlySet<string> = new Set([
  'turn/start',
  'turn/end',
  'step/start',
  'step/end',
  'user/message',
  'assistant/message',
  'tool/call',
  'tool/result',
  APPROVALS,
  APPROVAL_EVENT,
  GUARDED_EVENT,
  IMPORTED_EVENT,
  LEFT_OUT_EVENT,
  PAUSED_EVENT,
  RATING_EVENT,
  RECOVERY_EVENT,
  REPLACEMENT_EVENT,
  REWIND_EVENT,
  STOP_EVENT,
  UI_EVENT,
  UI_PROMPT_EVENT,
])

const FINISHED: readonly unknown[] = ['completed', 'max-tokens', 'aborted']

const sourceOf = ({ event }: Entry): Fields => fieldsOf(messageIn(event).source)

/** Whether a later turn's step is more of this answer, as after an approval, a failure or a crash. */
function mayGoOn(answer: ChatMessage): boolean {
  const [step, last] = [lastStepOf(answer), answer.entries.at(-1)]
  const endsInNotice = last?.event.type === 'user/message' && (step !== undefined || answer.isPartial)
  if (answer.role !== 'assistant' || endsInNotice) return false
  return !step || step.calls.length > 0 || !FINISHED.includes(endingOf(answer))
}

/** Folds events into messages. It may begin at any turn, and then has the messages from there on. */
export class Conversation {
  /** The seq of the first event that it was given. */
  readonly start: number
  readonly output = new StepOutputs()
  readonly ratings = new Ratings()
  /** The chunks of the step that is being streamed, unless guardrails have yet to pass them. */
  streaming: StorageRecord[] = []
  /** The seq of the latest event that made an earlier version current, or -1. */
  selectedAt = -1
  readonly #tree: MessageTree
  readonly #entries = new Entries()
  #at: Omit<ReplacementContext, 'replaced'> = { place: 'between-turns', turn: undefined, step: undefined }
  /** The answer that the open turn has added to. */
  #nextLeftOut: Entry['leftOut']
  #written: ChatMessage | undefined
  /** The seq at which the next answer would begin. */
  #nextAnswerAt: number
  #areRequestsListed = false

  constructor(start = 0, records: Iterable<StorageRecord> = []) {
    this.start = this.#nextAnswerAt = start
    this.#tree = new MessageTree(start, (from, to) => this.ratings.rename(from, to))
    for (const record of records) this.add(record)
  }

  /** The current messages, oldest first. Empty ones are among them, because an empty answer may hold a failure. */
  get messages(): ChatMessage[] {
    return pathTo(this.#tree.head).filter(({ isPartial }) => !isPartial)
  }

  get last(): ChatMessage | undefined {
    return this.#tree.head
  }

  /** Every message that was read, current or not. An answer may be here in several of its lengths. */
  get allMessages(): readonly ChatMessage[] {
    return this.#tree.all
  }

  get isInTurn(): boolean {
    return this.#at.place !== 'between-turns'
  }

  /** The answer that the open turn is writing, or is expected to go on with. */
  get openAnswer(): ChatMessage | undefined {
    const { head } = this.#tree
    if (!this.isInTurn) return undefined
    return this.#written ?? (head && mayGoOn(head) ? head : undefined)
  }

  /** The seq at which the open turn's answer begins, even if the log has nothing of it yet. */
  get openAnswerAt(): number {
    return this.openAnswer?.seq ?? this.#nextAnswerAt
  }

  /** Every message of the log that was read, summaries included. */
  get allEntries(): readonly Entry[] {
    return this.#entries.all
  }

  /** The entry that a surface event adds, restores or rewrites. */
  entryAt(seq: number): Entry | undefined {
    return this.#entries.at(seq)
  }

  /** The reason of the replacement at this seq. */
  reasonAt(seq: number): Reason {
    return this.#entries.reasonAt(seq)
  }

  leftAt(message: ChatMessage): number | undefined {
    return this.#tree.leftAt(message)
  }

  /** The call that an event with this id is about. Some servers repeat an id, so the last step's calls come first. */
  openCall(id: unknown): Call | undefined {
    return this.#lastStep()?.calls.find((call) => call.id === id && !call.result) ?? this.#entries.openCall(id)
  }

  add(record: StorageRecord): void {
    this.output.add(record)
    if (isPackedRow(record) || record.type === 'assistant/chunk') return this.#addChunk(record)
    if (isSurfaceEvent(record)) return this.#addSurfaceEvent(record)
    this.#addMarker(record)
    this.#addAboutCalls(record)
    this.#addAboutMessages(record)
  }

  #addChunk(record: StorageRecord): void {
    if (!this.isInTurn || this.#entries.isGuarded) return
    if (this.streaming.push(record) === 1 && !this.openAnswer) this.#answer()
  }

  #addMarker(event: Envelope): void {
    const { turn, step, reason } = fieldsOf(event.data)
    switch (event.type) {
      case 'turn/start':
        this.#at = { place: 'before-steps', turn, step: undefined }
        this.#written = undefined
        this.#areRequestsListed = false
        this.#entries.beginTurn()
        return
      case 'step/start':
        this.#at = { ...this.#at, place: 'in-step', step }
        return
      case 'step/end':
        this.#at = { ...this.#at, place: 'after-steps' }
        this.streaming = []
        return
      case 'turn/end':
        return this.#endTurn(event, fieldsOf(reason).kind)
    }
  }

  #endTurn(event: Envelope, kind: unknown): void {
    const { head } = this.#tree
    // A turn that only added context leaves the last answer as it was.
    if (this.#written || head?.role === 'user' || kind !== 'completed') this.#push(this.#answer(), event)
    this.#entries.endTurn(kind)
    this.#nextLeftOut = undefined
    const step = this.#lastStep()
    if (kind === 'blocked' && step)
      leaveWaiting(step.calls, this.#areRequestsListed || sourceOf(step).model === IMPORTED_MODEL)
    this.#at = { ...this.#at, place: 'between-turns' }
    this.#written = undefined
    this.streaming = []
    if (this.#tree.head?.role !== 'user') this.#nextAnswerAt = event.seq + 1
  }

  #addAboutCalls(event: Envelope): void {
    const { callId, approved, reason } = fieldsOf(event.data)
    if (event.type === 'tool/call')
      Object.assign(this.openCall(callId) ?? {}, { hasStarted: true, waitsFor: undefined })
    else if (event.type === APPROVAL_EVENT) {
      const verdict = { approved: approved === true, reason, seq: event.seq }
      Object.assign(this.openCall(callId) ?? {}, { verdict, waitsFor: undefined })
      this.#push(this.#sameAnswer(), event)
    } else if (event.type === APPROVALS) {
      const step = this.#lastStep()
      if (step) addRequests(step, event.data)
      this.#areRequestsListed = true
      this.#push(this.#sameAnswer(), event)
    }
  }

  #addAboutMessages(event: Envelope): void {
    const { head } = this.#tree
    const data = fieldsOf(event.data)
    switch (event.type) {
      case UI_EVENT:
        return this.#addPageEvent(event, data)
      case UI_PROMPT_EVENT:
        if (head?.role !== 'user') return
        head.extras = event.data
        this.#nextAnswerAt = event.seq + 1
        return
      case RECOVERY_EVENT:
        this.#entries.continueTurn()
        return this.#push(this.#sameAnswer(), event)
      case PAUSED_EVENT:
        return this.#push(this.#sameAnswer(), event)
      case STOP_EVENT:
        return this.#push(this.isInTurn ? this.#answer() : head, event)
      case IMPORTED_EVENT:
        return this.#push(head ?? this.#answer(), event)
      case LEFT_OUT_EVENT:
        this.#nextLeftOut = { prompts: itemsOf(data.prompts).map(String), files: itemsOf(data.files).map(String) }
        return
      case RATING_EVENT:
        return this.ratings.add(data)
      case REPLACEMENT_EVENT:
      case GUARDED_EVENT:
        return this.#entries.announce(event)
      case REWIND_EVENT:
        if (!isUint(data.from)) return
        this.#tree.rewind(event.seq, data.from, isUint(data.restores) ? data.restores : undefined)
        if (isUint(data.restores)) this.selectedAt = event.seq
        this.#written = undefined
        this.#nextAnswerAt = event.seq + 1
    }
  }

  #addPageEvent(event: Envelope, { messageId, standsAlone, chunks, parts, fields }: Fields): void {
    const { head } = this.#tree
    const isNamed = isName(messageId)
    const isAnother = isNamed && head?.role !== 'user' && head?.storedId !== messageId && head && !isEmpty(head)
    if (standsAlone) this.#newAnswer(event.seq, { mayBePartial: false })
    else if (isAnother) this.#newAnswer(this.#nextAnswerAt)
    const answer = isNamed || chunks || !this.isInTurn ? this.#sameAnswer() : this.#answer()
    if (isNamed && answer.storedId !== messageId) this.#tree.name(answer, messageId)
    if (fieldsOf(fields).role === 'system') answer.role = 'system'
    const streamed = itemsOf(chunks).map(fieldsOf)
    answer.wasStreamed ||= Array.isArray(parts) || streamed.some(({ type }) => type !== 'error' && type !== 'abort')
    this.#areRequestsListed = true
    this.#push(answer, event)
    for (const chunk of streamed) {
      if (Array.isArray(chunk.at)) this.output.noteReference(this.#at.turn, chunk.at[0])
      else if (String(chunk.type).startsWith('tool-output')) noteLateOutput(answer, chunk)
    }
  }

  #addSurfaceEvent(event: SurfaceEvent): void {
    if (event.surfaceOp !== 'append') {
      for (const entry of this.#entries.replace(event, this.#at))
        if (this.#written) this.#push(this.#written, event, entry)
      return
    }
    if (restoredFrom(event) !== undefined) return this.#entries.addCopy(event)
    if (event.type === 'tool/result') return this.#addResult(event)
    const entry = this.#entries.add(event)
    if (event.type === 'assistant/message') return this.#addStep(entry)
    const { id, source } = messageIn(event)
    if (source.kind !== 'user') return this.#addContext(entry)
    this.#tree.add({ id, role: 'user', seq: event.seq }).entries.push(entry)
    this.#written = undefined
    this.#nextAnswerAt = event.seq + 1
  }

  #addStep(entry: Entry): void {
    const { head } = this.#tree
    const before = head && lastStepOf(head)
    const { agent, model, provider } = sourceOf(entry)
    const { turn, step } = fieldsOf(entry.event.data)
    // A transcript may begin to read at any step.
    if (!this.isInTurn && !head) this.#at = { place: 'in-step', turn, step }
    if (before && !this.#written && sourceOf(before).agent !== agent) this.#newAnswer(this.#nextAnswerAt)
    // An import from a provider's format lays all the answers to one prompt out as one turn.
    else if (before?.calls.length === 0 && model === IMPORTED_MODEL && provider === NO_PROVIDER)
      this.#newAnswer(entry.event.seq)
    entry.leftOut = this.#nextLeftOut
    this.#nextLeftOut = undefined
    const answer = this.#answer()
    answer.entries.push(entry)
    this.#push(answer, entry.event, entry)
    this.streaming = []
  }

  /** Context that comes between turns stays with the answer before it, so that to regenerate the next answer keeps it. */
  #addContext(entry: Entry): void {
    const { head } = this.#tree
    const isNotice = !this.#written && head?.role !== 'user'
    const answer = isNotice ? (head ?? this.#tree.add(unnamedAnswer(this.#nextAnswerAt))) : this.#answer()
    answer.entries.push(entry)
    if (isNotice) this.#nextAnswerAt = entry.event.seq + 1
  }

  #addResult(event: SurfaceEvent): void {
    const call = this.openCall(blocksOf(messageIn(event))[0]?.toolCallId)
    const entry = this.#entries.add(event, call)
    const { head } = this.#tree
    const isOfLastAnswer = call && head && lastStepOf(head)?.calls.includes(call)
    if (call && !isOfLastAnswer) return
    const answer = call ? this.#sameAnswer() : this.#answer()
    if (!call) answer.entries.push(entry)
    this.#push(answer, event, entry)
  }

  #lastStep(): Entry | undefined {
    let message = this.#tree.head
    while (message && !message.entries.some(isStep)) message = message.follows
    return message?.entries.findLast((entry) => isStep(entry) && !wasReplacedFor('pop', entry))
  }

  /** The answer that the open turn adds to. It is a new one unless the last may go on. */
  #answer(): ChatMessage {
    const { head } = this.#tree
    return (this.#written ??= head && mayGoOn(head) ? head : this.#newAnswer(this.#nextAnswerAt))
  }

  /** As `#answer`, for an event that can only be about the answer that is there. */
  #sameAnswer(): ChatMessage {
    const { head } = this.#tree
    return (this.#written ??= head && head.role !== 'user' ? head : this.#newAnswer(this.#nextAnswerAt))
  }

  #newAnswer(seq: number, options?: { mayBePartial: boolean }): ChatMessage {
    return (this.#written = this.#tree.add({ ...unnamedAnswer(seq), ...options }))
  }

  #push(message: ChatMessage | undefined, event: Envelope, entry?: Entry): void {
    message?.events.push({ event, turn: this.#at.turn, entry })
  }
}

/** An answer that has no stored id gets one from its place, which never changes. */
const unnamedAnswer = (seq: number): NewMessage => ({ id: `answer-${seq}`, role: 'assistant', seq, mayBePartial: true })

/** A stream can change only its own message, so a call that was approved with a prompt gets its output in the next answer. */
function noteLateOutput(answer: ChatMessage, chunk: Fields): void {
  const isIt = ({ id }: Call): boolean => id === chunk.toolCallId
  const call = callsBefore(answer).find(isIt)
  if (call?.verdict && !chunk.preliminary && !callsOf(answer).some(isIt))
    call.lateOutput = { ...chunk, type: String(chunk.type) }
}
