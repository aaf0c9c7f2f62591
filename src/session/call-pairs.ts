import { blocksOf } from '../events/content.ts'
import type { Fields } from '../events/json.ts'
import { deriveEventMessage, messageIn, type SurfaceNode } from './surface.ts'

export interface PairedCall {
  readonly block: Fields
  /** The places on the surface of the message that made the call, and of its result. */
  readonly askedAt: number
  answeredAt?: number
}

/**
 * Every call on a surface, in order, with its result. Some servers repeat an id, so a result goes to the latest
 * message that awaits that id, and within it to the first such call.
 */
export function pairCalls(nodes: readonly SurfaceNode[]): PairedCall[] {
  const calls: PairedCall[] = []
  const waiting = new Map<unknown, PairedCall[]>()
  for (const [index, node] of nodes.entries()) {
    const blocks = blocksOf(messageIn(node))
    if (node.type === 'tool/result') {
      const call = waiting.get(blocks[0]?.toolCallId)?.pop()
      if (call) call.answeredAt = index
    } else if (node.type === 'assistant/message') {
      const made = blocks.filter(({ type }) => type === 'tool-call').map((block) => ({ block, askedAt: index }))
      calls.push(...made)
      for (const call of made.toReversed()) {
        const { id } = call.block
        if (!waiting.get(id)?.push(call)) waiting.set(id, [call])
      }
    }
  }
  return calls
}

/** The place of the last assistant message, or -1. An empty one is what a retraction leaves, and does not count. */
export const lastAnswerIn = (nodes: readonly SurfaceNode[]): number =>
  nodes.findLastIndex((node) => node.type === 'assistant/message' && deriveEventMessage(node) !== null)

/** The calls of the last answer. Their places count from that answer. */
export function callsOfLastAnswer(nodes: readonly SurfaceNode[]): PairedCall[] {
  const last = lastAnswerIn(nodes)
  return last < 0 ? [] : pairCalls(nodes.slice(last))
}
