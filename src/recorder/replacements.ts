// Changes what the model sees. Each replacement names its reason, from which every other reader knows what to show.
import { randomUUID } from 'node:crypto'
import { markerSource, NO_PROVIDER, type Reason } from '../conversation/reasons.ts'
import type { SessionEventMap } from '../events/event.ts'
import type { Fields } from '../events/json.ts'
import type { AssistantMessage, ContentBlock } from '../events/shapes.ts'
import { REPLACEMENT_EVENT } from '../events/vocabulary.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { signerOf } from './provider-quirks.ts'

/** The provider of an answer that was imported from UI messages, which keep each provider's data under that provider's name. */
export const ANY_PROVIDER = 'any'

/** Whether the signer, as `signerOf` names it, is sent an answer whole. With none named, any answer that has a provider is. */
export const isOwnAnswer = (source: Fields, signer: string | undefined): boolean =>
  source.provider !== NO_PROVIDER &&
  (signer === undefined || [signer, ANY_PROVIDER].includes(String(source.provider)) || signerOf(source) === signer)

/** The format lets a replacing result differ only in its content, so the reason has an event of its own. */
function announce(session: Session, reason: Reason): void {
  session.append(REPLACEMENT_EVENT, { reason }, { ignorable: true })
}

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
export function retract(
  session: Session,
  first: SurfaceNode | undefined,
  kept: readonly ContentBlock[] = [],
  reason: Reason = 'clear',
): void {
  if (!first) return
  const { source } = messageIn(first)
  const isKept = kept.length > 0 && source.kind === 'model'
  announce(session, reason)
  replaceFrom(session, first, { content: [...kept], source: isKept ? source : markerSource('retraction') })
}

/** Takes one node out of the model's sight, and leaves those after it. */
export function retractOne(session: Session, node: SurfaceNode, reason: Reason): void {
  announce(session, reason)
  replaceFrom(session, node, { content: [], source: markerSource('retraction') }, 1)
}

/** Replaces the nodes from `first` on by the marker of a rewind, which names its own reason and gives the model no message. */
export function replaceByRewindMarker(session: Session, first: SurfaceNode | undefined): void {
  if (first) replaceFrom(session, first, { content: [], source: markerSource('rewind') })
}

/** Puts each node in the place of the one that has its seq, if that is still on the surface. */
export function replaceNodes(session: Session, changed: readonly SurfaceNode[], reason: Reason): void {
  const present = new Set(session.surface.nodes)
  for (const { seq, type, data } of changed.filter((node) => present.has(node.seq))) {
    const marks = { surfaceOp: { op: 'replace', start: seq, end: seq }, sourceEventSeqs: [seq] } as const
    announce(session, reason)
    session.append(type, data as SessionEventMap[typeof type], marks)
  }
}
