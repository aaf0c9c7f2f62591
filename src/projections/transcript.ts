import { BlockAssembler } from '../events/assembler.ts'
import { isSurfaceEvent, type SessionEvent } from '../events/event.ts'
import { deepFreeze, fieldsOf, isObject } from '../events/json.ts'
import { expandRow, firstSeqOf, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import type { ContentBlock, Message, TurnEndReason } from '../events/shapes.ts'
import type { Session } from '../session/session.ts'
import { messageIn } from '../session/surface.ts'

/** One thing that happened, as a person would want to read it. */
export type TranscriptEntry = { readonly seq: number; readonly time: number } & (
  | { readonly kind: 'message'; readonly message: Message; readonly interrupted?: true; readonly errorCode?: string }
  /** From here on the model sees this message in place of earlier ones. */
  | { readonly kind: 'replacement'; readonly message: Message }
  /** Output that was streamed and never became a message. The model does not see it. */
  | { readonly kind: 'unfinished'; readonly content: ContentBlock[] }
  | { readonly kind: 'turn-end'; readonly turn: number; readonly reason: TurnEndReason }
)

/** Turns records into transcript entries as they come. Chunks are unpacked only if no message follows them. */
export class Transcriber {
  readonly #emit: (entry: TranscriptEntry) => void
  #chunks: StorageRecord[] = []

  constructor(emit: (entry: TranscriptEntry) => void) {
    this.#emit = emit
  }

  add(record: StorageRecord): void {
    if (isPackedRow(record) || record.type === 'assistant/chunk') return void this.#chunks.push(record)
    const { type, seq, time } = record
    if (isSurfaceEvent(record)) {
      const message = messageIn(record)
      if (record.surfaceOp !== 'append') return this.#emit({ kind: 'replacement', seq, time, message })
      if (type === 'assistant/message') this.#chunks = []
      const { interrupted, error } = fieldsOf(record.data)
      const { code } = fieldsOf(error)
      const details = {
        ...(interrupted === true && { interrupted: true as const }),
        ...(typeof code === 'string' && { errorCode: code }),
      }
      this.#emit({ kind: 'message', seq, time, message, ...details })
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

/** Everything that was said, including what compaction has since hidden from the model. */
export const transcript = (source: Session | readonly SessionEvent[]): TranscriptEntry[] =>
  transcribe(Symbol.iterator in source ? source : recordsOf(source, 0))

/** What the model had streamed in the last step, if that never became a message: after a crash, for example. */
export function unfinishedOutput(session: Session): ContentBlock[] {
  const { stepSeq } = session.lifecycle
  if (stepSeq < 0) return []
  const last = transcribe(recordsOf(session, stepSeq)).findLast(
    (entry) => entry.kind === 'unfinished' || (entry.kind === 'message' && entry.message.role === 'assistant'),
  )
  return last?.kind === 'unfinished' ? last.content : []
}
