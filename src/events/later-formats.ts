// dsh's formats 1 to 4, read as format 0. Each event keeps its seq, so a number that turnlog shows is the file's own.
import { blocksOf, textOf } from './content.ts'
import { refuse } from './errors.ts'
import type { Envelope } from './event.ts'
import { type Fields, fieldsOf, isObject, itemsOf } from './json.ts'
import { decodeStorageRecord } from './row-checks.ts'
import { KNOWN_SESSION_EVENT_TYPES } from './vocabulary.ts'

export const LATEST_READABLE_VERSION = 4

const RENAMED: Readonly<Record<string, string>> = {
  'tool/ptc-dispatch': 'tool/code-dispatch',
  'tool/ptc-dispatch-start': 'tool/code-dispatch-start',
}
const MESSAGE_TYPES = ['user/message', 'assistant/message', 'tool/result']

interface Node {
  readonly seq: number
  /** Whether format 0 has it on its surface too. */
  readonly isKept: boolean
  readonly systemText?: string
}

function wrapResult(data: Fields): Fields {
  const { role, toolCallId, content, isError, ...message } = fieldsOf(data.message)
  if (role !== 'tool') return data
  const block = { type: 'tool-result', toolCallId, content, ...(isError !== undefined && { isError }) }
  return { ...data, message: { ...message, role: 'user', content: [block] } }
}

/** Converts one log's events in order. */
export class LaterFormatReader {
  readonly #nodes: Node[] = []

  convert(given: Envelope): Envelope {
    const { surfaceOp, sourceEventSeqs, ...rest } = given
    let { type, data } = given
    if (Object.hasOwn(RENAMED, type)) type = RENAMED[type]!
    const { message, header } = fieldsOf(data)
    if (type === 'tool/result') data = wrapResult(fieldsOf(data))
    else if (type === 'request/header') data = this.#withSystemPrompt(fieldsOf(data), header)
    else if (type === 'developer/message' && textOf(message) !== '') {
      // Format 0 has no such role. Context that a program supplies is a user message there.
      type = 'user/message'
      data = { ...fieldsOf(message), role: 'user', content: blocksOf(message).filter((block) => block.type === 'text') }
    }
    const isKept = MESSAGE_TYPES.includes(type)
    const isOnSurface = surfaceOp !== undefined && (isKept || type === 'system/message' || type === 'developer/message')
    const node = { seq: given.seq, isKept, ...(type === 'system/message' && { systemText: textOf(message) }) }
    const removed = isOnSurface ? this.#place(node, surfaceOp).filter((each) => each.isKept) : []
    if (!isKept) return { ...rest, type, data, ...(!KNOWN_SESSION_EVENT_TYPES.has(type) && { ignorable: true }) }

    const replacement =
      removed.length > 0 ? ({ op: 'replace', start: removed[0]!.seq, end: removed.at(-1)!.seq } as const) : 'append'
    return { ...rest, type, data, ...(sourceEventSeqs && { sourceEventSeqs }), surfaceOp: surfaceOp && replacement }
  }

  /** From version 3 on, the prompt is a message and no longer part of the header. */
  #withSystemPrompt(data: Fields, header: unknown): Fields {
    const system = this.#nodes.flatMap(({ systemText }) => systemText || []).join('\n\n')
    return system && isObject(header) ? { ...data, header: { ...header, system } } : data
  }

  #place(node: Node, surfaceOp: unknown): Node[] {
    if (surfaceOp === 'append') return this.#nodes.splice(this.#nodes.length, 0, node)
    const { start, end, startSeq = start, endSeq = end } = fieldsOf(surfaceOp)
    const [first, last] = [startSeq, endSeq].map((seq) => this.#nodes.findLastIndex((each) => each.seq === seq)) as [
      number,
      number,
    ]
    if (first < 0 || last < first) refuse('the replaced span is not on the surface')
    return this.#nodes.splice(first, last - first + 1, node)
  }
}

/** The chunks that versions 2 and later keep inside an answer or a failed attempt, with their times. */
export function chunksOfStream(stream: unknown): { time: number; chunk: unknown }[] {
  return itemsOf(stream)
    .map(fieldsOf)
    .flatMap(({ type, time, time0, chunk, ...run }) => {
      if (type === 'chunk') return [{ time: time as number, chunk }]
      const members = decodeStorageRecord({ type, seq0: 0, time0, data: { turn: 0, step: 0, ...run } })
      return members.map((member) => ({ time: member.time, chunk: fieldsOf(member.data).chunk }))
    })
}
