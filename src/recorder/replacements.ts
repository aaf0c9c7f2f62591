import { randomUUID } from 'node:crypto'
import type { SessionEventMap } from '../events/event.ts'
import type { ContentBlock } from '../events/shapes.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'

/** The provider of an answer that is to be sent as text and calls alone, whoever made it. */
export const NO_PROVIDER = 'turnlog'

/** Takes the nodes from `first` on out of the model's sight, but for some blocks of `first`. The log keeps them all. */
export function retract(session: Session, first: SurfaceNode | undefined, kept: readonly ContentBlock[] = []): void {
  if (!first) return
  const { nodes } = session.surface
  const { turn, step } = session.lifecycle
  const { source } = messageIn(first)
  const message = {
    id: randomUUID(),
    role: 'assistant' as const,
    content: [...kept],
    source:
      kept.length > 0 && source.kind === 'model'
        ? source
        : { kind: 'model' as const, provider: NO_PROVIDER, model: 'retraction' },
  }
  session.append(
    'assistant/message',
    { turn: turn || 1, step: step || 1, message },
    {
      surfaceOp: { op: 'replace', start: first.seq, end: nodes.at(-1)! },
      sourceEventSeqs: nodes.slice(nodes.indexOf(first.seq)),
    },
  )
}

/** Puts each node in the place of the one that has its seq, if that is still on the surface. */
export function replaceNodes(session: Session, changed: readonly SurfaceNode[]): void {
  const present = new Set(session.surface.nodes)
  for (const { seq, type, data } of changed.filter((node) => present.has(node.seq))) {
    const marks = { surfaceOp: { op: 'replace', start: seq, end: seq }, sourceEventSeqs: [seq] } as const
    session.append(type, data as SessionEventMap[typeof type], marks)
  }
}
