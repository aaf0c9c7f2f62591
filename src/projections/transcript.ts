import { Conversation } from '../conversation/conversation.ts'
import { BlockAssembler } from '../events/assembler.ts'
import { isSurfaceEvent, restoredFrom, type SessionEvent } from '../events/event.ts'
import { deepFreeze, fieldsOf, isObject, isUint } from '../events/json.ts'
import { expandRow, firstSeqOf, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import type { ContentBlock, Message, TurnEndReason } from '../events/shapes.ts'
import { REWIND_EVENT } from '../events/vocabulary.ts'
import { lastTurns, type Turns } from '../session/last-turns.ts'
import type { Session } from '../session/session.ts'
import { messageIn } from '../session/surface.ts'
import { checkPageOptions, pageOf, type PageOptions, type Placed, turnsFor } from './paging.ts'

/** One thing that happened, as a person would want to read it. */
export type TranscriptEntry = { readonly seq: number; readonly time: number } & (
  | { readonly kind: 'message'; readonly message: Message; readonly interrupted?: true; readonly errorCode?: string }
  /** From here on the model sees this message in place of earlier ones. */
  | { readonly kind: 'replacement'; readonly message: Message }
  /** The messages from seq `from` up to here were taken back. With `restores`, the rewind at that seq was undone. */
  | { readonly kind: 'rewind'; readonly from: number; readonly restores?: number }
  /** Output that was streamed and never became a message. The model does not see it. */
  | { readonly kind: 'unfinished'; readonly content: ContentBlock[] }
  | { readonly kind: 'turn-end'; readonly turn: number; readonly reason: TurnEndReason }
)

/** Turns records into transcript entries as they come. Chunks are unpacked only if no message follows them. */
export class Transcriber {
  /** It has each event by the time that the event's entry is emitted. */
  readonly conversation: Conversation
  readonly #emit: (entry: TranscriptEntry) => void
  #chunks: StorageRecord[] = []

  constructor(emit: (entry: TranscriptEntry) => void, start = 0) {
    this.conversation = new Conversation(start)
    this.#emit = emit
  }

  add(record: StorageRecord): void {
    if (isPackedRow(record) || record.type === 'assistant/chunk') return void this.#chunks.push(record)
    const { type, seq, time } = record
    this.conversation.add(record)
    if (isSurfaceEvent(record)) {
      const message = messageIn(record)
      const reason = record.surfaceOp === 'append' ? undefined : this.conversation.reasonAt(seq)
      if (reason ? reason === 'rewind' : restoredFrom(record) !== undefined) return
      if (reason) return this.#emit({ kind: 'replacement', seq, time, message })
      if (type === 'assistant/message') this.#chunks = []
      const { interrupted, error } = fieldsOf(record.data)
      const { code } = fieldsOf(error)
      const details = {
        ...(interrupted === true && { interrupted: true as const }),
        ...(typeof code === 'string' && { errorCode: code }),
      }
      this.#emit({ kind: 'message', seq, time, message, ...details })
    } else if (type === REWIND_EVENT) {
      const { from, restores } = fieldsOf(record.data)
      if (isUint(from)) this.#emit({ kind: 'rewind', seq, time, from, ...(isUint(restores) && { restores }) })
    } else if (type === 'step/end' || type === 'llm/retry' || type === 'turn/end') {
      this.finish()
      if (record.type === 'turn/end' && isObject(record.data))
        this.#emit({ kind: 'turn-end', seq, time, ...record.data })
    }
  }

  /** Call it at the end of the log, in case a model was still streaming. */
  finish(): void {
    const [first] = this.#chunks
    if (!first) return
    const assembler = new BlockAssembler()
    for (const record of this.#chunks) {
      for (const { data } of isPackedRow(record) ? expandRow(record) : [record]) assembler.add(fieldsOf(data).chunk)
    }
    this.#chunks = []
    const content = assembler.blocks
    const time = isPackedRow(first) ? first.time0 : first.time
    if (content.length > 0) this.#emit({ kind: 'unfinished', seq: firstSeqOf(first), time, content })
  }
}

function transcribe(records: Iterable<StorageRecord>): TranscriptEntry[] {
  const entries: TranscriptEntry[] = []
  const transcriber = new Transcriber((entry) => entries.push(entry))
  for (const record of records) transcriber.add(record)
  transcriber.finish()
  return entries
}

function* recordsOf(session: Session, from: number): Generator<StorageRecord> {
  for (const record of session.records(from, session.seq)) {
    yield isPackedRow(record) ? record : deepFreeze(record)
  }
}

/** Entries, oldest first. `before` is present if there are older ones, and is not enumerable. */
export type TranscriptPage = TranscriptEntry[] & { readonly before?: number }

/** The page that some last turns give, or `undefined` if more must be read. */
export function transcriptPage(
  { from, records }: Turns,
  { limit, before }: PageOptions,
  length: number,
): TranscriptPage | undefined {
  const placed: Placed<TranscriptEntry>[] = []
  let seq = from
  // Unfinished output is placed at the event that showed it to be unfinished, which a page that ends earlier has not read.
  const transcriber = new Transcriber((entry) => placed.push([entry, seq]), from)
  for (const record of records) {
    seq = firstSeqOf(record)
    transcriber.add(isPackedRow(record) ? record : deepFreeze(record))
  }
  seq = length
  if (before === undefined) transcriber.finish()
  const page = pageOf(placed, limit, from === 0)
  return page && Object.defineProperty(page.items, 'before', { value: page.before })
}

/** Everything that was said, including what compaction has since hidden from the model, or one page of it. */
export function transcript(source: Session | readonly SessionEvent[], options: PageOptions = {}): TranscriptPage {
  const { limit, before } = options
  checkPageOptions(options)
  const isList = Symbol.iterator in source
  if (limit === undefined && before === undefined) return transcribe(isList ? source : recordsOf(source, 0))
  const length = isList ? (source.at(-1)?.seq ?? -1) + 1 : source.seq
  const end = Math.min(before ?? length, length)
  for (let turns = turnsFor(limit); ; turns *= 2) {
    const read = isList ? { from: 0, records: source.filter(({ seq }) => seq < end) } : lastTurns(source, end, turns)
    const page = transcriptPage(read, options, length)
    if (page) return page
  }
}

/** What the model had streamed in the last step, if that never became a message: after a crash, for example. */
export function unfinishedOutput(session: Session): ContentBlock[] {
  const { stepSeq } = session.lifecycle
  if (stepSeq < 0) return []
  const last = transcribe(recordsOf(session, stepSeq)).findLast(
    (entry) => entry.kind === 'unfinished' || (entry.kind === 'message' && entry.message.role === 'assistant'),
  )
  return last?.kind === 'unfinished' ? last.content : []
}
