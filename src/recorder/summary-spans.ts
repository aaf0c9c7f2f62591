// Chooses which messages a summary replaces.
import { isSummary } from '../conversation/reasons.ts'
import { blocksOf } from '../events/content.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import { lastAnswerIn, pairCalls } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { messageIn, originalSeqOf, type SurfaceNode } from '../session/surface.ts'
import { hasOpenCalls } from './open-calls.ts'
import { sum } from './token-count.ts'

/** A span with less than this share of the tokens to be replaced is not worth a request of its own. */
const LEAST_SHARE = 0.1

/** The prompts that the model is working on: those of the latest turn that had any. */
export function taskOf({ timeline, surfaceNodes }: Session): SurfaceNode[] {
  const prompts = surfaceNodes.filter((node) => node.type === 'user/message' && messageIn(node).source.kind === 'user')
  const latest = prompts.filter((node) => originalSeqOf(node) >= timeline.state.promptTurnSeq)
  return latest.length > 0 ? latest : prompts.slice(-1)
}

/** Of a call that the provider runs itself, or of its result, which may come in a later answer. */
const providerCallIdOf = ({ part, item }: Fields): unknown => fieldsOf(part).toolCallId ?? fieldsOf(item).callId

/** For each node, the last that has to be summarised with it. */
function reachOf(nodes: readonly SurfaceNode[], keepsUnread: boolean): number[] {
  const lastAnswer = lastAnswerIn(nodes)
  const reach = nodes.map((_, index) => index)
  for (const { askedAt, answeredAt } of pairCalls(nodes)) {
    // A call of the last answer may still be running, or wait for approval.
    reach[askedAt] = Math.max(reach[askedAt]!, answeredAt ?? (askedAt === lastAnswer ? Infinity : askedAt))
  }
  const firstPlaces = new Map<unknown, number>()
  for (const [index, node] of nodes.entries()) {
    for (const block of blocksOf(messageIn(node))) {
      const id = block.type === 'tool-call' ? undefined : providerCallIdOf(block)
      const first = firstPlaces.get(id)
      if (first !== undefined) reach[first] = Math.max(reach[first]!, index)
      else if (id !== undefined) firstPlaces.set(id, index)
    }
  }
  // The model has yet to read these results, and its provider may have a call of its own to finish.
  if (keepsUnread && nodes.at(-1)?.type === 'tool/result') reach[lastAnswer] = Infinity
  return reach
}

/** How many of the oldest nodes go: the fewest that leave `keep` tokens, or as many as may. */
function cutOf(nodes: readonly SurfaceNode[], tokens: readonly number[], keep: number, keepsUnread: boolean): number {
  const lastAnswer = lastAnswerIn(nodes)
  const unanswered = nodes.findIndex(({ type }, index) => index > lastAnswer && type === 'user/message')
  const reach = reachOf(nodes, keepsUnread)
  let cut = 0
  let left = sum(tokens)
  for (let index = 0, tiedUpTo = 0; index < (unanswered < 0 ? nodes.length : unanswered); index++) {
    tiedUpTo = Math.max(tiedUpTo, reach[index]!)
    left -= tokens[index]!
    if (tiedUpTo > index) continue
    cut = index + 1
    if (left <= keep) break
  }
  return cut
}

/** From the first place up to the second. */
export type Span = readonly [from: number, to: number]

/**
 * The runs of the oldest messages that are each to become a summary, newest first. While an answer is unfinished, its task
 * stays where it is, with its files. The turns before the task and the work after it then get a summary each.
 */
export function spansToSummarize(session: Session, tokens: readonly number[], keep: number, window = Infinity): Span[] {
  const { surfaceNodes: nodes, lifecycle } = session
  const isAtWork = lifecycle.inTurn || nodes.at(-1)?.type === 'tool/result' || hasOpenCalls(nodes)
  const task = new Set(isAtWork ? taskOf(session) : [])
  // A step that is over the window by itself, such as a call that writes a large file, cannot stay even if its results are unread.
  const keepsUnread = lifecycle.inTurn && !(tokens[lastAnswerIn(nodes)]! > window)
  const cut = cutOf(nodes, tokens, keep, keepsUnread)
  const reach = reachOf(nodes, keepsUnread)
  const spans: Span[] = []
  for (let from = 0, to = 0; to <= cut; to++) {
    if (to < cut && !task.has(nodes[to]!)) continue
    // A call that was approved together with the task has its result after it, and the two must stay together.
    const tied = reach.findIndex((last, index) => index >= from && index < to && last > to)
    spans.push([from, tied < 0 ? to : tied])
    from = to = tied < 0 ? to : Math.min(cut, Math.max(...reach.slice(tied, to)))
    from++
  }
  const tokensOf = (span: Span): number => sum(tokens.slice(...span))
  // A summary of nothing but the last summary gains nothing.
  const useful = spans.filter((span) => nodes.slice(...span).some((node) => !isSummary(messageIn(node))))
  return useful.filter((span) => tokensOf(span) >= sum(useful.map(tokensOf)) * LEAST_SHARE).reverse()
}
