import { randomUUID } from 'node:crypto'
import type { SessionEventMap } from '../events/event.ts'
import type { Fields } from '../events/json.ts'
import type { AssistantMessage, ContentBlock, Message } from '../events/shapes.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'

/** The provider of an answer that is to be sent as text and calls alone, whoever made it. */
export const NO_PROVIDER = 'turnlog'

/** The provider of an answer that was imported from UI messages, which keep each provider's data under that provider's name. */
export const ANY_PROVIDER = 'any'

/** Whether this provider is sent an answer whole. With none named, any answer that has a provider is. */
export const isOwnAnswer = ({ provider: madeBy }: Fields, provider: string | undefined): boolean =>
  madeBy !== NO_PROVIDER && (provider === undefined || madeBy === provider || madeBy === ANY_PROVIDER)

const markerSource = (model: 'retraction' | 'rewind'): AssistantMessage['source'] => ({
  kind: 'model',
  provider: NO_PROVIDER,
  model,
})

const isMarker = ({ source }: Message, model: string): boolean =>
  source.kind === 'model' && source.provider === NO_PROVIDER && source.model === model

export const isRewindMarker = (message: Message): boolean => isMarker(message, 'rewind')
export const isRetraction = (message: Message): boolean => isMarker(message, 'retraction')

function replaceFrom(
  session: Session,
  first: SurfaceNode,
  by: Pick<AssistantMessage, 'content' | 'source'>,
  count = Infinity,
): void {
  const place = session.surface.nodes.indexOf(first.seq)
  const seqs = session.surface.nodes.slice(place, place + count)
  const { turn, step } = session.lifecycle
  session.append(
    'assistant/message',
    { turn: turn || 1, step: step || 1, message: { id: randomUUID(), role: 'assistant', ...by } },
    {
      surfaceOp: { op: 'replace', start: first.seq, end: seqs.at(-1)! },
      sourceEventSeqs: seqs,
    },
  )
}

/** Takes the nodes from `first` on out of the model's sight, but for some blocks of `first`. The log keeps them all. */
export function retract(session: Session, first: SurfaceNode | undefined, kept: readonly ContentBlock[] = []): void {
  if (!first) return
  const { source } = messageIn(first)
  const isKept = kept.length > 0 && source.kind === 'model'
  replaceFrom(session, first, { content: [...kept], source: isKept ? source : markerSource('retraction') })
}

/** Takes one node out of the model's sight, and leaves those after it. */
export function retractOne(session: Session, node: SurfaceNode): void {
  replaceFrom(session, node, { content: [], source: markerSource('retraction') }, 1)
}

/** Replaces the nodes from `first` on by the marker of a rewind, which gives the model no message. */
export function replaceByRewindMarker(session: Session, first: SurfaceNode | undefined): void {
  if (first) replaceFrom(session, first, { content: [], source: markerSource('rewind') })
}

/** Puts each node in the place of the one that has its seq, if that is still on the surface. */
export function replaceNodes(session: Session, changed: readonly SurfaceNode[]): void {
  const present = new Set(session.surface.nodes)
  for (const { seq, type, data } of changed.filter((node) => present.has(node.seq))) {
    const marks = { surfaceOp: { op: 'replace', start: seq, end: seq }, sourceEventSeqs: [seq] } as const
    session.append(type, data as SessionEventMap[typeof type], marks)
  }
}
