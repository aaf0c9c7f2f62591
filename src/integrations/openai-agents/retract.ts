import { blocksOf } from '../../events/content.ts'
import { fieldsOf } from '../../events/json.ts'
import type { ContentBlock } from '../../events/shapes.ts'
import { retract } from '../../recorder/replacements.ts'
import type { Session } from '../../session/session.ts'
import { messageIn, type SurfaceNode } from '../../session/surface.ts'

/** The nodes that give the model a message. */
export const spokenNodes = (session: Session): SurfaceNode[] =>
  session.surfaceNodes.filter((node) => blocksOf(messageIn(node)).length > 0)

/** Retracts the last item. */
export function retractLastItem(session: Session): void {
  const last = spokenNodes(session).at(-1)
  const blocks = last?.type === 'assistant/message' ? messageIn(last).content : []
  const { nth } = fieldsOf(blocks.at(-1))
  retract(
    session,
    last,
    nth === undefined ? blocks.slice(0, -1) : blocks.filter((block) => fieldsOf(block).nth !== nth),
    'pop',
  )
}

/** Adds blocks to the last answer, if nothing has come after it. Returns whether it did. */
export function extendLastAnswer(session: Session, added: readonly ContentBlock[]): boolean {
  const last = spokenNodes(session).at(-1)
  if (last?.type !== 'assistant/message') return false
  const blocks = messageIn(last).content
  const renumbered = added.map((block) => ({ ...block, nth: blocks.length + Number(fieldsOf(block).nth) }))
  retract(session, last, [...blocks, ...renumbered], 'correction')
  return true
}
