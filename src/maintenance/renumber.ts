import type { Envelope } from '../events/event.ts'
import { type Fields, fieldsOf, isObject, itemsOf } from '../events/json.ts'
import { REWIND_EVENT } from '../events/vocabulary.ts'

/** The new seq of each old event that was kept. */
export type SeqMap = ReadonlyMap<unknown, number>

export const mapSeqs = (seqs: unknown, map: SeqMap): number[] => [
  ...new Set(itemsOf(seqs).flatMap((seq) => map.get(seq) ?? [])),
]

function mapPayload(type: string, seq: number, data: Fields, map: SeqMap): Fields {
  switch (type) {
    case 'session/title':
    case 'session/title-llm-request':
      return { ...data, messageSeqs: mapSeqs(data.messageSeqs, map) }
    case 'compaction/summary':
    case 'compaction/prune': {
      const shadowedSeqs = mapSeqs(data.shadowedSeqs, map)
      const { start, end } = fieldsOf(data.shadowedRange)
      return {
        ...data,
        shadowedRange: { start: map.get(start) ?? shadowedSeqs[0] ?? 0, end: map.get(end) ?? shadowedSeqs.at(-1) ?? 0 },
        shadowedSeqs,
      }
    }
    case REWIND_EVENT: {
      const firstKept = [...map].find(([old]) => Number(old) >= Number(data.from))
      return {
        ...data,
        from: firstKept?.[1] ?? seq,
        ...('restores' in data && { restores: map.get(data.restores) ?? 0 }),
      }
    }
    case 'command/done':
    case 'developer/message': {
      const key = type === 'command/done' ? 'sourceEventSeq' : 'headerSeq'
      const { [key]: cited, ...rest } = data
      return map.has(cited) ? { ...data, [key]: map.get(cited) } : rest
    }
    case 'image/offload':
      return {
        ...data,
        targets: itemsOf(data.targets)
          .map(fieldsOf)
          .flatMap((target) => (map.has(target.seq) ? { ...target, seq: map.get(target.seq) } : [])),
      }
    default:
      return data
  }
}

/**
 * The event at a new seq, with every reference to another event following it. References to lost events go. A
 * replacement covers what is left of its span among `nodes`, and is appended if nothing is.
 */
export function renumbered(event: Envelope, seq: number, map: SeqMap, nodes: () => readonly number[]): Envelope {
  const { sourceEventSeqs, surfaceOp, ignorable, type, time } = event
  let cited = mapSeqs(sourceEventSeqs, map)
  let op = surfaceOp
  if (isObject(surfaceOp)) {
    const all = nodes()
    const wasCited = new Set(cited)
    const endOf = (old: unknown, fallback: number): number =>
      all.includes(map.get(old)!) ? all.indexOf(map.get(old)!) : fallback
    const first = endOf(
      surfaceOp.start,
      all.findIndex((node) => wasCited.has(node)),
    )
    const last = endOf(
      surfaceOp.end,
      all.findLastIndex((node) => wasCited.has(node)),
    )
    const span = first < 0 ? [] : all.slice(first, last + 1)
    op = span.length > 0 ? { op: 'replace', start: span[0]!, end: span.at(-1)! } : 'append'
    cited = [...new Set([...cited, ...span])]
  }
  const keepsCitations = cited.length > 0 || sourceEventSeqs?.length === 0
  return {
    type,
    seq,
    time,
    data: isObject(event.data) ? mapPayload(type, seq, event.data, map) : event.data,
    ...(keepsCitations && { sourceEventSeqs: cited }),
    ...(op && { surfaceOp: op }),
    ...(ignorable && { ignorable }),
  }
}
