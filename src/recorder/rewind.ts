// Takes messages back. The model and the page no longer see them, and the log still does.
import { SessionStateError } from '../contract/errors.ts'
import { quote } from '../events/errors.ts'
import { type Envelope, isSurfaceEvent, restoredFrom, type SessionEventMap } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { REWIND_EVENT } from '../events/vocabulary.ts'
import { pairCalls } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { deriveEventMessage, messageIn, type SurfaceNode } from '../session/surface.ts'
import { eventsWithoutChunks, foldSurfaceAt } from '../session/history.ts'
import { replaceByRewindMarker } from './replacements.ts'

/**
 * The nodes that stay, if the surface divides cleanly at seq `from`. It does not if one replacement, such as a summary,
 * covers messages from both sides of that seq.
 */
function nodesBefore(session: Session, from: number): SurfaceNode[] | undefined {
  /** Whether each surface event since `from` stands for earlier messages. */
  const isEarlier = new Map<number, boolean>()
  for (const event of eventsWithoutChunks(session, from, session.seq)) {
    if (!isSurfaceEvent(event)) continue
    const { seq, surfaceOp } = event
    if (surfaceOp === 'append') {
      if (restoredFrom(event) !== undefined) return undefined
      isEarlier.set(seq, false)
      continue
    }
    const [startsEarlier, endsEarlier] = [surfaceOp.start, surfaceOp.end].map((end) => isEarlier.get(end) ?? true)
    if (startsEarlier !== endsEarlier) return undefined
    isEarlier.set(seq, startsEarlier!)
  }
  return session.surfaceNodes.filter(({ seq }) => isEarlier.get(seq) ?? true)
}

/** A tool that was approved together with a prompt has its result after that prompt. It ran, so the model must know. */
function lateResults(current: readonly SurfaceNode[], keptCount: number): SurfaceNode[] {
  return pairCalls(current).flatMap(({ askedAt, answeredAt = -1 }) =>
    askedAt < keptCount && answeredAt >= keptCount ? [current[answeredAt]!] : [],
  )
}

function appendCopy(session: Session, node: SurfaceNode): void {
  const original = messageIn(node)
  const message = { ...original, source: { ...original.source, restoredFrom: restoredFrom(node) ?? node.seq } }
  const data = node.type === 'user/message' ? message : { ...fieldsOf(node.data), message, usage: undefined }
  session.append(node.type, data as SessionEventMap[typeof node.type], {
    surfaceOp: 'append',
    sourceEventSeqs: [node.seq],
  })
}

/** Takes back every message from seq `from` on. Earlier messages that a later summary replaced are given back. */
export async function rewindTo(session: Session, from: number): Promise<void> {
  await session.loadHistory(from)
  if (!nodesBefore(session, from)) await session.loadHistory()
  if (session.lifecycle.inTurn)
    throw new SessionStateError(`session ${quote(session.id)} is in the middle of a turn; stop it before you rewind`)
  const current = session.surfaceNodes
  const wanted = nodesBefore(session, from) ?? foldSurfaceAt(session, from)
  const firstChange = wanted.findIndex(({ seq }, index) => seq !== current[index]?.seq)
  const keptCount = firstChange < 0 ? wanted.length : firstChange
  const restored = firstChange < 0 ? lateResults(current, keptCount) : wanted.slice(keptCount)
  session.append(REWIND_EVENT, { from }, { ignorable: true })
  replaceByRewindMarker(session, current[keptCount])
  for (const node of restored) if (deriveEventMessage(node)) appendCopy(session, node)
}

/** Leaves out what has been taken back, and keeps each rewind's own event. Give it a log's events up to the end. */
export function withoutRewound(events: Iterable<Envelope>): Envelope[] {
  const kept: Envelope[] = []
  for (const event of events) {
    const { from } = event.type === REWIND_EVENT ? fieldsOf(event.data) : {}
    if (typeof from === 'number') kept.length = kept.findLastIndex(({ seq }) => seq < from) + 1
    kept.push(event)
  }
  return kept
}
