// A log as a person reads it: each answer with the outcomes of its calls, and a note for whatever else happened.
import type { Call } from '../conversation/calls.ts'
import { REASONS } from '../conversation/reasons.ts'
import { asText } from '../events/content.ts'
import type { Envelope } from '../events/event.ts'
import { fieldsOf, isName, isUint, itemsOf } from '../events/json.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { HANDOVER_EVENT } from '../events/vocabulary.ts'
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
  /** Of the last answer: each call of the conversation, and what is told of it. */
  #calls = new Map<Call, ToldCall>()
  #speaker: { readonly turn: unknown; readonly agent: unknown } | undefined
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
    if (type === 'step/start' || type === 'turn/start') this.#release()
    const call = this.#transcriber.conversation.openCall(fieldsOf(event.data).callId)
    const told = call && this.#calls.get(call)
    if (told && type === 'tool/call') told.state = 'running'
    this.#isHandedOver = type === HANDOVER_EVENT || (type === 'turn/end' && this.#isHandedOver)
    this.#transcriber.add(record)
    const describe = (id: unknown): string =>
      describeCall(this.#transcriber.conversation.openCall(id) ?? { name: asText(id), arguments: '' })
    const note = noteOf(event, describe)
    if (note) this.#tell(note)
  }

  /** Call it at the end of the log. */
  finish(): void {
    this.#release()
    this.#transcriber.finish()
  }

  #tell(passage: Passage): void {
    if (this.isHolding) this.#held.push(passage)
    else this.#emit(passage)
  }

  /** What was told is a copy, so that a result in a later turn does not change it. */
  #release(): void {
    for (const passage of this.#held.splice(0)) this.#emit(passage)
    for (const [call, told] of this.#calls) this.#calls.set(call, { ...told })
  }

  #take(entry: TranscriptEntry): void {
    switch (entry.kind) {
      case 'message':
        if (entry.message.role === 'assistant') return this.#takeAnswer(entry)
        if (entry.message.source.kind === 'tool') return this.#takeResult(entry)
        return this.#tell(entry)
      case 'replacement':
        return this.#tell(entry.message.content.length === 0 ? this.#retraction(entry) : entry)
      case 'rewind':
        return this.#tell({ ...noteAt(entry, 'warning', describeRewind(entry), entry.from), isRewind: true })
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
    const calls = this.#transcriber.conversation.entryAt(entry.seq)?.calls ?? []
    this.#calls = new Map(calls.map((call) => [call, { id: call.id, name: call.name, arguments: call.arguments }]))
    const [first] = itemsOf(this.#event?.sourceEventSeqs)
    const answer = { ...entry, calls: [...this.#calls.values()], ...(isUint(first) && { streamedFrom: first }) }
    if (calls.length > 0) this.#held.push(answer)
    else this.#emit(answer)
  }

  #takeResult(entry: Entry<'message'>): void {
    const [call, told] = [...this.#calls].find(([{ result }]) => result?.event.seq === entry.seq) ?? []
    if (told) told.isRefused = call?.verdict && !call.verdict.approved
    if (!this.isHolding || !told || told.result) this.#tell({ ...entry, call: told && { ...told, result: undefined } })
    else Object.assign(told, { result: entry, state: undefined })
  }

  #retraction(entry: Entry<'replacement'>): Note {
    const [first] = itemsOf(this.#event?.sourceEventSeqs).filter(isUint)
    return noteAt(entry, 'warning', REASONS[this.#transcriber.conversation.reasonAt(entry.seq)].transcript, first)
  }

  #takeEnd(entry: Entry<'turn-end'>): void {
    const { reason } = entry
    const open = [...this.#calls].flatMap(([{ waitsFor }, told]) =>
      reason.kind === 'blocked' && waitsFor
        ? Object.assign(told, { state: waitsFor === 'approval' ? 'asked' : 'waiting' })
        : [],
    )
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
