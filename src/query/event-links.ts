// Which events cite and replace which, as seqs alone. It is plain JSON, so that it can be stored.
import { type Envelope, isSurfaceEvent } from '../events/event.ts'
import { partitionPoint } from '../session/partition-point.ts'

/** Nodes stand in the order of their places. A replacement takes the place of the first node that it removes. */
type Node = [seq: number, place: number, replacedBy?: number]

export interface EventLinks {
  /** In order of seq. */
  readonly nodes: Node[]
  /** An answer cites hundreds of chunks, which make one run. */
  readonly citations: [by: number, first: number, last: number][]
}

export interface LinksOfEvent {
  readonly replacedBy?: number
  /** `replacedBy`, what replaced that, and so on. */
  readonly replacementChain: number[]
  readonly replacedEventSeqs: number[]
  /** The events that cite it. */
  readonly derivedEventSeqs: number[]
}

export const noLinks = (): EventLinks => ({ nodes: [], citations: [] })

function nodeAt({ nodes }: EventLinks, seq: number): Node | undefined {
  const node = nodes[partitionPoint(nodes.length, (index) => nodes[index]![0] < seq)]
  return node?.[0] === seq ? node : undefined
}

const inOrder = (nodes: Node[]): number[] => nodes.sort((a, b) => a[1] - b[1]).map(([seq]) => seq)

/** Runs of neighbouring numbers, each as its first and last. */
export function runsOf(seqs: readonly number[]): [first: number, last: number][] {
  const runs: [number, number][] = []
  for (const seq of seqs) {
    const run = runs.at(-1)
    if (run?.[1] === seq - 1) run[1] = seq
    else runs.push([seq, seq])
  }
  return runs
}

/** Takes the next event of a log that loads, in which a replacement cites every node that it removes. */
export function addLinks(links: EventLinks, event: Envelope): void {
  const { seq, surfaceOp, sourceEventSeqs } = event
  const cited = Array.isArray(sourceEventSeqs) ? (sourceEventSeqs as number[]) : []
  for (const [first, last] of runsOf(cited)) links.citations.push([seq, first, last])
  if (!isSurfaceEvent(event)) return
  if (typeof surfaceOp !== 'object') return void links.nodes.push([seq, seq])

  const [from, to] = [nodeAt(links, surfaceOp.start)![1], nodeAt(links, surfaceOp.end)![1]]
  for (const source of cited) {
    const node = nodeAt(links, source)
    if (node && node[1] >= from && node[1] <= to) node[2] ??= seq
  }
  links.nodes.push([seq, from])
}

/** The surface that the first `length` events gave. */
export const surfaceAfter = ({ nodes }: EventLinks, length: number): number[] =>
  inOrder(nodes.filter(([seq, , replacedBy = length]) => seq < length && replacedBy >= length))

export function linksOf(links: EventLinks, seq: number): LinksOfEvent {
  const replacementChain: number[] = []
  for (let next: number | undefined = seq; (next = nodeAt(links, next)?.[2]) !== undefined;) replacementChain.push(next)
  return {
    ...(replacementChain.length > 0 && { replacedBy: replacementChain[0] }),
    replacementChain,
    replacedEventSeqs: inOrder(links.nodes.filter((node) => node[2] === seq)),
    derivedEventSeqs: links.citations.filter(([, first, last]) => first <= seq && seq <= last).map(([by]) => by),
  }
}
