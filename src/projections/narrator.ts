// A log as a person reads it: each answer with the outcomes of its calls, and a note for whatever else happened.
import { asText, blocksOf } from '../events/content.ts'
import type { Envelope } from '../events/event.ts'
import { fieldsOf, isName, isUint, itemsOf } from '../events/json.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { APPROVAL_EVENT, APPROVALS, HANDOVER_EVENT, UI_EVENT } from '../events/vocabulary.ts'
import { isRetraction } from '../recorder/replacements.ts'
import { type Note, noteAt, noteOf } from './notes.ts'
import { Transcriber, type TranscriptEntry } from './transcript.ts'
import { describeEnd, describeRewind } from './wording.ts'

type Entry<Kind> = Extract<TranscriptEntry, { kind: Kind }>

export interface ToldCall {
  readonly id: unknown
  readonly name: string
  readonly arguments: string
  /** What is known of a call that has no result in its step. */
  state?: 'running' | 'asked' | 'waiting'
  isRefused?: boolean
  result?: Entry<'message'>
}

export interface ToldMessage extends Entry<'message'> {
  /** Of an answer, in the order of its blocks. */
  readonly calls?: readonly ToldCall[]
  /** Of an answer: the seq of its first chunk, by which it was known while it streamed. */
  readonly streamedFrom?: number
  /** Of a result that came in a later turn than its call. */
  readonly call?: ToldCall
}

export type Passage = ToldMessage | Entry<'replacement' | 'unfinished'> | Note

const SHOWN_OF_ARGUMENTS = 120

export function describeCall({ name, arguments: text }: Pick<ToldCall, 'name' | 'arguments'>): string {
  return `${name} ${text.slice(0, SHOWN_OF_ARGUMENTS)}${text.length > SHOWN_OF_ARGUMENTS ? '…' : ''}`.trim()
}

/** It needs nothing from before the last answer, so it may begin at any answer of a log. */
export class Narrator {
  readonly #emit: (passage: Passage) => void
  readonly #transcriber = new Transcriber((entry) => this.#take(entry))
  #event: Envelope | undefined
  /** An answer whose calls may still get results, and what has happened since. */
  #held: Passage[] = []
  /** Of the last answer. */
  #calls: ToldCall[] = []
  #speaker: { readonly turn: unknown; readonly agent: unknown } | undefined
  /** The seqs of the prompts, and of the stand-ins for results, since the last answer. */
  #prompts: number[] = []
  #standIns: number[] = []
  /** The calls that the AI SDK asked about. In its turns, any other call that waits is the page's to run. */
  #askedIds: Set<unknown> | undefined
  #isHandedOver = false

  constructor(emit: (passage: Passage) => void) {
    this.#emit = emit
  }

  /** Whether an answer is waiting for its step, or its turn, to end. */
  get isHolding(): boolean {
    return this.#held.length > 0
  }

  add(record: StorageRecord): void {
    if (isPackedRow(record)) return this.#transcriber.add(record)
    const event: Envelope = (this.#event = record)
    const { type } = event
    const data = fieldsOf(event.data)
    if (type === 'step/start' || type === 'turn/start') this.#release()
    if (type === 'tool/call') Object.assign(this.#unanswered(data.callId) ?? {}, { state: 'running' })
    if (type === APPROVAL_EVENT) Object.assign(this.#unanswered(data.callId) ?? {}, { isRefused: !data.approved })
    if (type === UI_EVENT || type === APPROVALS) this.#askedIds ??= new Set()
    if (type === APPROVALS) for (const part of itemsOf(data.parts)) this.#askedIds?.add(fieldsOf(part).toolCallId)
    this.#isHandedOver = type === HANDOVER_EVENT || (type === 'turn/end' && this.#isHandedOver)
    this.#transcriber.add(record)
    const describe = (id: unknown): string => describeCall(this.#unanswered(id) ?? { name: asText(id), arguments: '' })
    const note = noteOf(event, describe)
    if (note) this.#tell(note)
  }

  /** Call it at the end of the log. */
  finish(): void {
    this.#release()
    this.#transcriber.finish()
  }

  #unanswered(id: unknown): ToldCall | undefined {
    return this.#calls.find((call) => call.id === id && !call.result)
  }

  #tell(passage: Passage): void {
    if (this.isHolding) this.#held.push(passage)
    else this.#emit(passage)
  }

  /** What was told is a copy, so that a result in a later turn does not change it. */
  #release(): void {
    for (const passage of this.#held.splice(0)) this.#emit(passage)
    this.#calls = this.#calls.map((call) => ({ ...call }))
  }

  #take(entry: TranscriptEntry): void {
    switch (entry.kind) {
      case 'message':
        if (entry.message.role === 'assistant') return this.#takeAnswer(entry)
        if (entry.message.source.kind === 'tool') return this.#takeResult(entry, entry.message.source.callId)
        if (entry.message.source.kind === 'user') this.#prompts.push(entry.seq)
        return this.#tell(entry)
      case 'replacement':
        return this.#tell(isRetraction(entry.message) ? this.#retraction(entry) : entry)
      case 'rewind':
        return this.#tell({ ...noteAt(entry, 'warning', describeRewind(entry.from), entry.from), isRewind: true })
      case 'turn-end':
        return this.#takeEnd(entry)
      case 'unfinished':
        return this.#tell(entry)
    }
  }

  #takeAnswer(entry: Entry<'message'>): void {
    this.#release()
    const { turn } = fieldsOf(this.#event?.data)
    const { agent } = fieldsOf(entry.message.source)
    const before = this.#speaker
    if (before && before.turn === turn && isName(before.agent) && isName(agent) && agent !== before.agent)
      this.#emit(noteAt(entry, 'plain', `${before.agent} handed off to ${agent}`))
    this.#speaker = { turn, agent }
    this.#calls = blocksOf(entry.message)
      .filter(({ type }) => type === 'tool-call')
      .map(({ id, name, arguments: text }) => ({ id, name: asText(name), arguments: asText(text) }))
    ;[this.#prompts, this.#standIns, this.#askedIds] = [[], [], undefined]
    const [first] = itemsOf(this.#event?.sourceEventSeqs)
    const answer = { ...entry, calls: this.#calls, ...(isUint(first) && { streamedFrom: first }) }
    if (this.#calls.length > 0) this.#held.push(answer)
    else this.#emit(answer)
  }

  #takeResult(entry: Entry<'message'>, id: unknown): void {
    // A recovery gives a second result to a call whose first was only a stand-in.
    const call = this.#unanswered(id) ?? (this.isHolding ? undefined : this.#calls.findLast((each) => each.id === id))
    if (entry.errorCode?.startsWith('TOOL_')) this.#standIns.push(entry.seq)
    if (!this.isHolding || !call) this.#tell({ ...entry, call: call && { ...call, result: undefined } })
    if (call) Object.assign(call, { result: entry, state: undefined })
  }

  #retraction(entry: Entry<'replacement'>): Note {
    const [first] = itemsOf(this.#event?.sourceEventSeqs).filter(isUint)
    const text = this.#prompts.includes(first!)
      ? 'The prompt failed or was sent again, and the model no longer sees it'
      : this.#standIns.includes(first!)
        ? 'The stand-in for a result was withdrawn, so that the call can be settled'
        : 'Earlier messages were taken out of the model’s sight'
    return noteAt(entry, 'warning', text, first)
  }

  #takeEnd(entry: Entry<'turn-end'>): void {
    const { reason } = entry
    const open = reason.kind === 'blocked' ? this.#calls.filter(({ result }) => !result) : []
    for (const call of open)
      call.state = this.#askedIds?.has(call.id) === false && call.state !== 'asked' ? 'waiting' : 'asked'
    this.#release()
    const waitsFor = (state: ToldCall['state'], what: string): string[] => {
      const calls = open.filter((call) => call.state === state)
      return calls.length > 0 ? [`${what} ${calls.map(describeCall).join(', ')}`] : []
    }
    const waits = [...waitsFor('asked', 'approval of'), ...waitsFor('waiting', 'the result of')]
    const ending = this.#isHandedOver
      ? 'was handed over by a process that shut down'
      : waits.length > 0
        ? `ended, waiting for ${waits.join(', and for ')}`
        : describeEnd(reason)
    const isAlarming = !this.#isHandedOver && (reason.kind === 'interrupted' || reason.kind === 'error')
    this.#emit(
      noteAt(
        entry,
        isAlarming ? 'error' : reason.kind === 'completed' ? 'routine' : 'warning',
        `Turn ${entry.turn} ${ending}`,
      ),
    )
  }
}
