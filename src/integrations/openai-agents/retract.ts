import { randomUUID } from 'node:crypto'
import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { ContentBlock } from '../../events/shapes.ts'
import type { Session } from '../../session/session.ts'
import { messageIn, type SurfaceNode } from '../../session/surface.ts'

/** The nodes that give the model a message. */
export const spokenNodes = (session: Session): SurfaceNode[] =>
  session.surfaceNodes.filter((node) => blocksOf(messageIn(node)).length > 0)

/** Takes the nodes from `first` on out of the model's sight, but for some blocks of `first`. The log keeps them all. */
export function retract(session: Session, first: SurfaceNode | undefined, kept: readonly Fields[] = []): void {
  if (!first) return
  const { nodes } = session.surface
  const sourceEventSeqs = nodes.slice(nodes.indexOf(first.seq))
  const { turn, step } = session.lifecycle
  const source = kept.length > 0 ? messageIn(first).source : { kind: 'model', provider: 'turnlog', model: 'retraction' }
  const message = { id: randomUUID(), role: 'assistant', content: kept, source }
  session.append('assistant/message', { turn: turn || 1, step: step || 1, message } as never, {
    surfaceOp: { op: 'replace', start: first.seq, end: nodes.at(-1)! },
    sourceEventSeqs,
  })
}

/** Retracts the last item. */
export function retractLastItem(session: Session): void {
  const last = spokenNodes(session).at(-1)
  const blocks = last?.type === 'assistant/message' ? blocksOf(messageIn(last)) : []
  const { nth } = fieldsOf(blocks.at(-1))
  retract(session, last, nth === undefined ? blocks.slice(0, -1) : blocks.filter((block) => block.nth !== nth))
}

/** Adds blocks to the last answer, if nothing has come after it. Returns whether it did. */
export function extendLastAnswer(session: Session, added: readonly ContentBlock[]): boolean {
  const last = spokenNodes(session).at(-1)
  if (last?.type !== 'assistant/message') return false
  const blocks = blocksOf(messageIn(last))
  const renumbered = added.map(fieldsOf).map((block) => ({ ...block, nth: blocks.length + Number(block.nth) }))
  retract(session, last, [...blocks, ...renumbered])
  return true
}
