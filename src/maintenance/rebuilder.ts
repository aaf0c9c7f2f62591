import { messageOf, SessionValidationError } from '../events/errors.ts'
import { type Envelope, restoredFrom, type SessionEvent } from '../events/event.ts'
import { fieldsOf, isInt } from '../events/json.ts'
import { upgradeEvent } from '../events/older-shapes.ts'
import { missingResult } from '../session/closers.ts'
import type { Lifecycle } from '../session/lifecycle.ts'
import { Timeline } from '../session/timeline.ts'
import { IdMender } from './mend-ids.ts'
import { renumbered } from './renumber.ts'

const IN_STEP_TYPES: ReadonlySet<string> = new Set([
  'assistant/chunk',
  'assistant/message',
  'tool/call',
  'tool/result',
  'step/end',
])

/**
 * Makes a log that loads out of events with gaps between them. It adds only the boundaries of turns and steps, the
 * results that resuming would add, and a notice of each loss.
 */
export class Rebuilder {
  readonly timeline: Timeline
  readonly notes: string[] = []
  readonly losses: string[] = []
  /** From old seqs to new. */
  readonly map = new Map<unknown, number>()
  readonly #ids: IdMender
  readonly #lossesWithoutNotice: string[] = []
  #expected = 0
  #time = 0

  constructor(sessionId: string) {
    this.timeline = new Timeline(sessionId)
    this.#ids = new IdMender(sessionId, (note) => this.notes.push(note))
  }

  add(old: Envelope): void {
    const { state, sessionId } = this.timeline
    this.#time = state.seq > 0 ? state.lastTime : old.time
    if (old.seq > this.#expected) this.lose(`events ${this.#expected} to ${old.seq - 1} were lost`)
    this.#expected = old.seq + 1
    try {
      const messageIdAt = (seq: number): unknown => state.surface.messageAt(this.map.get(seq) ?? -1)?.id
      const event = this.#ids.mend(upgradeEvent(old, { sessionId, messageIdAt }))
      if (this.losses.length > 0) this.#makeRoomFor(event)
      this.map.set(old.seq, this.push(renumbered(event, state.seq, this.map, () => state.surface.view.nodes)))
    } catch (error) {
      if (!(error instanceof SessionValidationError)) throw error
      this.lose(`event ${old.seq} could not be mended and was dropped (${messageOf(error)})`)
    }
  }

  /** Adds an event that had no seq of its own. Returns its seq. */
  push(event: Omit<Envelope, 'seq'>): number {
    const { state, log, sessionId } = this.timeline
    const { type, ...rest } = event
    const added: SessionEvent = state.replay({ type, seq: state.seq, ...rest }, sessionId)
    log.tail.pack(added)
    return added.seq
  }

  lose(what: string): void {
    this.losses.push(what)
    this.#lossesWithoutNotice.push(what)
  }

  finish(): Timeline {
    if (this.#lossesWithoutNotice.length > 0) {
      this.#closeTurn()
      this.#addLossNotice()
    }
    return this.timeline
  }

  get #at(): Lifecycle {
    return this.timeline.state.lifecycle
  }

  /** Closes what the event does not belong to, and opens what it does, where the gap took those boundaries. */
  #makeRoomFor({ type, data, surfaceOp }: Envelope): void {
    if (restoredFrom({ type, data }) !== undefined) return this.#closeTurn()
    const { turn, step } = fieldsOf(data)
    const needsStep = IN_STEP_TYPES.has(type) && typeof surfaceOp !== 'object' && isInt(step)
    if (isInt(turn) && turn > 0 && (needsStep || /^(turn|step)\//.test(type))) {
      if (type === 'turn/start' || turn !== this.#at.turn) this.#closeTurn()
      else if (!needsStep || step !== this.#at.step) this.#closeStep()
      if (!this.#at.inStep) this.#addLossNotice()
      if (type !== 'turn/start' && !this.#at.inTurn) this.#own('turn/start', { turn })
      if (needsStep && !this.#at.inStep) this.#own('step/start', { turn, step })
      if (type === 'step/end') this.#answerCalls()
    } else if (type === 'user/message' && surfaceOp === 'append' && this.#lossesWithoutNotice.length > 0) {
      this.#answerCalls()
      this.#addLossNotice()
    }
  }

  /** The call's own event may be among the lost, so none is said not to have started. */
  #answerCalls(): void {
    for (const call of this.#at.pending) {
      const { data, marks } = missingResult(this.#at.turn, { callSeq: -1, ...call }, this.timeline.state.seq)
      this.#own('tool/result', data, call.callSeq === undefined ? { surfaceOp: 'append' } : marks)
    }
  }

  #closeStep(): void {
    this.#answerCalls()
    if (this.#at.inStep) this.#own('step/end', { turn: this.#at.turn, step: this.#at.step })
  }

  #closeTurn(): void {
    this.#closeStep()
    if (this.#at.inTurn) this.#own('turn/end', { turn: this.#at.turn, reason: { kind: 'interrupted' } })
  }

  #addLossNotice(): void {
    if (this.#lossesWithoutNotice.length === 0) return
    const text = `Part of this conversation is missing here, because its log was damaged: ${this.#lossesWithoutNotice.splice(0).join('; ')}.`
    const source = { kind: 'plugin', plugin: 'turnlog', form: 'notice', summary: 'Part of the log was lost' }
    this.#own(
      'user/message',
      { id: `repair-notice-${this.timeline.state.seq}`, role: 'user', content: [{ type: 'text', text }], source },
      { surfaceOp: 'append' },
    )
  }

  #own(type: string, data: unknown, marks?: Pick<Envelope, 'surfaceOp' | 'sourceEventSeqs'>): void {
    this.push({ type, time: this.#time, data, ...marks })
  }
}
