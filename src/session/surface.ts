import { isDeepStrictEqual } from 'node:util'
import { SessionValidationError } from '../events/errors.ts'
import {
  type Envelope,
  isSurfaceEvent,
  isSurfaceType,
  type ReplaceOp,
  restoredFrom,
  type SurfaceEvent,
  type SurfaceEventType,
} from '../events/event.ts'
import { deepFreeze, type Fields } from '../events/json.ts'
import { checkLoadable } from '../events/load-checks.ts'
import type { Message } from '../events/shapes.ts'

/** What the surface keeps of an event. */
export interface SurfaceNode {
  readonly seq: number
  readonly type: SurfaceEventType
  readonly data: unknown
}

export interface SurfaceView {
  /** The seqs of the events that the model sees, in the order it sees them. */
  readonly nodes: readonly number[]
  /** How many replacements there have been. */
  readonly replaceGeneration: number
}

/** Nodes that are fetched only if someone needs them. */
export interface DeferredNodes {
  readonly length: number
  load(): readonly SurfaceNode[]
}

export interface CapturedNodes extends DeferredNodes {
  readonly isLoaded: boolean
  /** Leaves out the first `from` nodes. */
  load(from?: number): readonly SurfaceNode[]
}

/** A replacement does not fit the surface. */
export class SurfaceError extends SessionValidationError {}

function refuse(reason: string): never {
  throw new SurfaceError(reason)
}

export const messageIn = ({ type, data }: Pick<SurfaceNode, 'type' | 'data'>): Message =>
  (type === 'user/message' ? data : (data as Fields).message) as Message

/** The seq at which a node's message was first appended. It differs from the node's own if a rewind restored it as a copy. */
export const originalSeqOf = (node: SurfaceNode): number => restoredFrom(node) ?? node.seq

/** The message that an event gives the model, if any. An assistant message with no content gives none. */
export function deriveEventMessage({ type, data }: Pick<Envelope, 'type' | 'data'>): Message | null {
  if (!isSurfaceType(type)) return null
  const message = messageIn({ type, data })
  return type === 'assistant/message' && message.content.length === 0 ? null : message
}

function withoutOutput(result: Pick<SurfaceNode, 'type' | 'data'>): unknown {
  const message = messageIn(result)
  return { ...(result.data as Fields), message: { ...message, content: [{ ...message.content[0], content: null }] } }
}

function checkReplacement(event: SurfaceEvent, removed: readonly SurfaceNode[]): void {
  const cited = new Set(event.sourceEventSeqs)
  const uncited = removed.find(({ seq }) => !cited.has(seq))
  if (uncited) refuse(`sourceEventSeqs must list every replaced node, and lacks ${uncited.seq}`)
  if (event.type !== 'tool/result') return
  const [original] = removed
  if (removed.length !== 1 || original?.type !== 'tool/result') refuse('a tool/result may replace only one tool/result')
  if (!isDeepStrictEqual(withoutOutput(event), withoutOutput(original))) {
    refuse('a replacing tool/result may change only the content of its block')
  }
}

/** The ordered events that the model sees. */
export class Surface {
  /** Comes before `#nodes`. A turn that only appends never loads it. */
  #deferred: DeferredNodes | undefined
  /** Grows in place and is otherwise replaced whole, so `capture` need not copy it. */
  #nodes: SurfaceNode[] = []
  #generation: number
  #view: SurfaceView | undefined

  constructor(deferred?: DeferredNodes, generation = 0) {
    this.#deferred = deferred
    this.#generation = generation
  }

  get generation(): number {
    return this.#generation
  }

  get nodes(): readonly SurfaceNode[] {
    this.load()
    return this.#nodes
  }

  /** Loads the deferred nodes now. */
  load(): void {
    if (!this.#deferred) return
    this.#nodes = this.#deferred.load().concat(this.#nodes)
    this.#deferred = undefined
  }

  get view(): SurfaceView {
    const seqs = (): readonly number[] => Object.freeze(this.nodes.map(({ seq }) => seq))
    return (this.#view ??= Object.freeze({ nodes: seqs(), replaceGeneration: this.#generation }))
  }

  /** Applies the event's `surfaceOp` and returns the nodes that it removed. A refusal changes nothing. */
  apply(event: SurfaceEvent): readonly SurfaceNode[] {
    const node = { seq: event.seq, type: event.type, data: event.data }
    let removed: readonly SurfaceNode[] = []
    if (event.surfaceOp === 'append') this.#nodes.push(node)
    else removed = this.#replace(event, event.surfaceOp, node)
    this.#view = undefined
    return removed
  }

  messages(): Message[] {
    const messages: Message[] = []
    for (const node of this.nodes) {
      const message = deriveEventMessage(node)
      // Loading leaves nodes unfrozen, because most are replaced before anyone asks for them.
      if (message) messages.push(deepFreeze(message))
    }
    return messages
  }

  messageAt(seq: number): Message | undefined {
    const node = this.nodes.findLast((each) => each.seq === seq)
    return node && messageIn(node)
  }

  /** The nodes as they are now, at no cost until they are read. */
  capture(): CapturedNodes {
    const deferred = this.#deferred
    const nodes = this.#nodes
    const own = nodes.length
    const skipped = deferred?.length ?? 0
    return {
      length: skipped + own,
      isLoaded: deferred === undefined,
      load: (from = 0) =>
        deferred && from < skipped
          ? deferred.load().slice(from).concat(nodes.slice(0, own))
          : nodes.slice(from - skipped, own),
    }
  }

  #replace(event: SurfaceEvent, { start, end }: ReplaceOp, node: SurfaceNode): readonly SurfaceNode[] {
    const { nodes } = this
    const first = nodes.findLastIndex(({ seq }) => seq === start)
    const last = nodes.findLastIndex(({ seq }) => seq === end)
    if (first < 0 || last < 0) refuse(`cannot replace seq ${first < 0 ? start : end}, which is not on the surface`)
    if (first > last) refuse(`the replaced span starts at seq ${start}, which stands after its end, seq ${end}`)
    const removed = nodes.slice(first, last + 1)
    checkReplacement(event, removed)
    this.#nodes = nodes.toSpliced(first, removed.length, node)
    this.#generation++
    return removed
  }
}

export interface SurfaceReplacement {
  readonly seq: number
  readonly start: number
  readonly end: number
  readonly shadowedSeqs: number[]
}

/** The surface that a list of events gives, and each replacement on the way. */
export function foldSurface(events: Iterable<Envelope>): { nodes: number[]; replacements: SurfaceReplacement[] } {
  const surface = new Surface()
  const replacements: SurfaceReplacement[] = []
  for (const event of events) {
    checkLoadable(event)
    if (!isSurfaceEvent(event)) continue
    const shadowedSeqs = surface.apply(event).map(({ seq }) => seq)
    const { seq, surfaceOp } = event
    if (surfaceOp !== 'append') replacements.push({ seq, start: surfaceOp.start, end: surfaceOp.end, shadowedSeqs })
  }
  return { nodes: [...surface.view.nodes], replacements }
}
