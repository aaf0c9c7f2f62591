// A stream may split a text between any two of its deltas, so its pieces are looked at together.
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import { isPackedRow, membersOf, type StorageRecord } from '../../events/packed-rows.ts'
import { UI_EVENT } from '../../events/vocabulary.ts'
import { mapItems } from './content.ts'
import { withData } from './records.ts'

export interface Stream {
  /** Whether it is the page's copy of what the model streamed. */
  readonly isForPage: boolean
  readonly turn: unknown
  /** Of the model's own stream. */
  readonly step?: unknown
  /** Of a stream of arguments that the page was sent. */
  readonly callId?: unknown
  readonly pieces: string[]
}

/** The key under which each kind of delta has its text. */
const PIECE_KEYS = ['text', 'argumentsDelta', 'delta', 'inputTextDelta']

type Visit = (name: string, stream: Omit<Stream, 'pieces'>, pieces: readonly string[]) => readonly string[]

/** Hands over the pieces of each record in order, and puts in their place what `visit` gives. */
function mapPieces(records: readonly StorageRecord[], visit: Visit): readonly StorageRecord[] {
  let openTurn: unknown
  /** A page's stream may use an id again once its part has ended. */
  const starts = new Map<unknown, number>()

  function mapDelta(chunk: Fields, name: string, stream: Omit<Stream, 'pieces'>): Fields {
    const key = String(chunk.type).endsWith('-delta') && PIECE_KEYS.find((each) => typeof chunk[each] === 'string')
    if (!key) return chunk
    const [piece] = visit(name, stream, [String(chunk[key])])
    return piece === chunk[key] ? chunk : { ...chunk, [key]: piece }
  }

  function mapPageChunk(given: unknown): unknown {
    const chunk = fieldsOf(given)
    const { type, toolCallId: callId, id = callId } = chunk
    const part = `${String(type).split('-')[0]} ${String(id)}`
    if (String(type).endsWith('-start')) starts.set(part, (starts.get(part) ?? 0) + 1)
    const mapped = mapDelta(chunk, `${part} ${starts.get(part)}`, { isForPage: true, turn: openTurn, callId })
    return mapped === chunk ? given : mapped
  }

  return mapItems(records, (record) => {
    const data = fieldsOf(record.data)
    const { turn, step, chunks } = data
    const type: string = record.type
    if (type === 'turn/start') openTurn = turn
    if (type === UI_EVENT) {
      const before = itemsOf(chunks)
      const after = mapItems(before, mapPageChunk)
      return after === before ? record : withData(record, { ...data, chunks: after })
    }
    if (type !== 'assistant/chunk' && !isPackedRow(record)) return record
    const chunk = fieldsOf(data.chunk)
    const name = [turn, step, chunk.index ?? data.index, String(chunk.type ?? type).split('-')[0]].join()
    const stream = { isForPage: false, turn, step }
    if (!isPackedRow(record)) {
      const mapped = mapDelta(chunk, name, stream)
      return mapped === chunk ? record : withData(record, { ...data, chunk: mapped })
    }
    const before = membersOf(record)
    const after = visit(name, stream, before)
    const isSame = after.every((piece, index) => piece === before[index])
    return isSame ? record : withData(record, { ...data, [type === 'tool-call-chunks' ? 'args' : 'texts']: after })
  })
}

/** `rewrite` gives a stream's new pieces, as many as it had. */
export function mapStreams(
  records: readonly StorageRecord[],
  rewrite: (stream: Stream) => readonly string[],
): readonly StorageRecord[] {
  const streams = new Map<string, Stream>()
  mapPieces(records, (name, about, pieces) => {
    if (!streams.has(name)) streams.set(name, { ...about, pieces: [] })
    for (const piece of pieces) streams.get(name)!.pieces.push(piece)
    return pieces
  })
  const rewritten = new Map<string, { readonly pieces: readonly string[]; taken: number }>()
  for (const [name, stream] of streams) {
    const pieces = rewrite(stream)
    if (pieces !== stream.pieces) rewritten.set(name, { pieces, taken: 0 })
  }
  if (rewritten.size === 0) return records
  return mapPieces(records, (name, _, pieces) => {
    const stream = rewritten.get(name)
    return stream?.pieces.slice(stream.taken, (stream.taken += pieces.length)) ?? pieces
  })
}
