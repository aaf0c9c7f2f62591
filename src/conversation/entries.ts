// Keeps each message of the log together with all that later happens to it: replacements, copies and guardrails' verdicts.
import { type Envelope, restoredFrom, type SurfaceEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { GUARDED_EVENT } from '../events/vocabulary.ts'
import { messageIn } from '../session/surface.ts'
import { addResult, type Call, callsIn } from './calls.ts'
import type { Entry } from './message.ts'
import { inferReason, isReason, type Reason, REASONS, type ReplacementContext } from './reasons.ts'

const isRewriteOf = (event: SurfaceEvent, entry: Entry | undefined): boolean =>
  entry?.event.type === event.type && messageIn(event).content.length > 0

export class Entries {
  /** By the seq of each event that has stood for the entry on the surface. */
  readonly #bySeq = new Map<number, Entry>()
  readonly #reasons = new Map<number, Reason>()
  readonly #callOf = new Map<Entry, Call>()
  /** The latest call that has each id. */
  readonly #calls = new Map<unknown, Call>()
  #guard: { readonly coversResults: boolean; hasStep: boolean } | undefined
  #unchecked: Entry[] = []
  /** What the turn before left unchecked. */
  #leftUnchecked: Entry[] = []

  /** Whether guardrails will judge the step that the model is writing. */
  get isGuarded(): boolean {
    return this.#guard?.hasStep === false
  }

  at(seq: number): Entry | undefined {
    return this.#bySeq.get(seq)
  }

  get all(): Entry[] {
    return [...new Set(this.#bySeq.values())]
  }

  reasonAt(seq: number): Reason {
    return this.#reasons.get(seq) ?? 'unknown'
  }

  openCall(id: unknown): Call | undefined {
    const call = this.#calls.get(id)
    return call?.result ? undefined : call
  }

  /** Takes an event that says something of what comes next. */
  announce({ type, seq, data }: Envelope): void {
    const { reason, results } = fieldsOf(data)
    if (type === GUARDED_EVENT) this.#guard = { coversResults: results === true, hasStep: false }
    else if (isReason(reason)) this.#reasons.set(seq + 1, reason)
  }

  /** `call` is the one that a result answers. */
  add(event: SurfaceEvent, call?: Call): Entry {
    const entry: Entry = { event, replacements: [], copies: [], calls: [] }
    this.#bySeq.set(event.seq, entry)
    if (event.type === 'assistant/message') this.#addStep(entry)
    if (!call) return entry
    addResult(call, entry)
    this.#callOf.set(entry, call)
    if (this.#guard?.coversResults && !fieldsOf(event.data).error) this.#hold(entry)
    return entry
  }

  addCopy(event: SurfaceEvent): void {
    const entry = this.at(restoredFrom(event)!)
    if (!entry) return
    entry.copies.push(event)
    this.#bySeq.set(event.seq, entry)
  }

  /** Gives the entries that the page shows differently from now on. */
  replace(event: SurfaceEvent, at: Omit<ReplacementContext, 'replaced'>): Entry[] {
    const { seq, sourceEventSeqs = [] } = event
    const replaced = sourceEventSeqs.flatMap((cited) => this.at(cited) ?? [])
    const named = this.#reasons.get(seq) ?? inferReason(event, { ...at, replaced: replaced.map((each) => each.event) })
    this.#reasons.set(seq, named)
    // A summary is no form of any one message, and has an entry of its own.
    if (named === 'summary' || (named === 'unknown' && !isRewriteOf(event, replaced[0])))
      this.#bySeq.set(seq, { event, replacements: [], copies: [], calls: [] })
    // The tree of messages knows what a rewind took back. Its marker also covers messages that are then restored.
    if (named === 'rewind') return []
    return replaced.filter((entry, index) => {
      // What a model wrote in answer to a blocked prompt is as unchecked as a blocked answer.
      const reason = named === 'input-guardrail' && entry.event.type !== 'user/message' ? 'guardrail' : named
      const isRewritten = index === 0 && reason !== 'summary' && isRewriteOf(event, entry)
      entry.replacements.push({ reason, seq, by: isRewritten ? event : undefined })
      if (isRewritten) this.#bySeq.set(seq, entry)
      if (REASONS[reason].page === 'original') return false
      if (isRewritten && event.type === 'assistant/message') this.#setCalls(entry, event)
      const call = isRewritten ? undefined : this.#callOf.get(entry)
      if (call?.result === entry) call.result = undefined
      return true
    })
  }

  beginTurn(): void {
    this.#leftUnchecked = this.#unchecked.splice(0)
  }

  /** A recovery runs the guardrails again, so its end is the verdict on what the interrupted turn left unchecked. */
  continueTurn(): void {
    this.#unchecked.push(...this.#leftUnchecked.splice(0))
  }

  endTurn(kind: unknown): void {
    if (kind === 'completed' || kind === 'blocked') this.#release()
    this.#guard = undefined
  }

  /** Guardrails judge only a run's last output, so a further step shows that the output before it was not the last. */
  #addStep(step: Entry): void {
    this.#setCalls(step, step.event)
    this.#release()
    if (!this.isGuarded) return void (this.#guard = undefined)
    this.#guard!.hasStep = true
    if (step.calls.length === 0) this.#hold(step)
  }

  #setCalls(step: Entry, event: SurfaceEvent): void {
    step.calls = callsIn(event, step.calls)
    for (const call of step.calls) this.#calls.set(call.id, call)
  }

  #hold(entry: Entry): void {
    entry.isUnchecked = true
    this.#unchecked.push(entry)
  }

  #release(): void {
    for (const entry of this.#unchecked.splice(0)) entry.isUnchecked = false
  }
}
