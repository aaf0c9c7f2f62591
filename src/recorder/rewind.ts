// Takes messages back. The model and the page no longer see them, and the log still does.
import { isDeepStrictEqual } from 'node:util'
import { SessionStateError } from '../contract/errors.ts'
import type { Conversation } from '../conversation/conversation.ts'
import { type ChatMessage, isEmpty, pathTo } from '../conversation/message.ts'
import { isNamed } from '../conversation/places.ts'
import { isRewindMarker } from '../conversation/reasons.ts'
import { quote } from '../events/errors.ts'
import { type Envelope, isSurfaceEvent, restoredFrom, type SessionEventMap } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { REWIND_EVENT } from '../events/vocabulary.ts'
import { callsOfLastAnswer } from '../session/call-pairs.ts'
import { eventsWithoutChunks, foldSurfaceAt } from '../session/history.ts'
import type { Session } from '../session/session.ts'
import { deriveEventMessage, messageIn, originalSeqOf, type SurfaceNode } from '../session/surface.ts'
import { liveTails, readConversation } from '../store/conversations.ts'
import { MessageNotFoundError } from './failures.ts'
import { hasOpenCalls, lastCallsOf } from './open-calls.ts'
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

/** A call may have got its result after the next prompt, or in another version. It ran, so the model must know. */
async function withLateResults(session: Session, nodes: readonly SurfaceNode[]): Promise<readonly SurfaceNode[]> {
  if (!hasOpenCalls(nodes)) return nodes
  const open = callsOfLastAnswer(nodes).flatMap(({ block, answeredAt }) => (answeredAt === undefined ? block.id : []))
  const results = (await lastCallsOf(session, nodes)).flatMap(({ id, result }) =>
    result && open.includes(id) ? result : [],
  )
  return [...nodes, ...results.map(({ event, replacements }) => replacements.findLast(({ by }) => by)?.by ?? event)]
}

/** Whether two nodes give the model the same message. One of them may be a copy that a rewind restored. */
const isSameNode = (first: SurfaceNode, second: SurfaceNode | undefined): boolean =>
  first.seq === second?.seq ||
  (second !== undefined &&
    originalSeqOf(first) === originalSeqOf(second) &&
    isDeepStrictEqual(messageIn(first).content, messageIn(second).content))

function appendCopy(session: Session, node: SurfaceNode): void {
  const original = messageIn(node)
  const message = { ...original, source: { ...original.source, restoredFrom: originalSeqOf(node) } }
  const data = node.type === 'user/message' ? message : { ...fieldsOf(node.data), message, usage: undefined }
  session.append(node.type, data as SessionEventMap[typeof node.type], {
    surfaceOp: 'append',
    sourceEventSeqs: [node.seq],
  })
}

/** Stores a rewind, and gives the model these nodes. Those that it does not have already are appended as copies. */
function rewind(session: Session, data: { from: number; restores?: number }, nodes: readonly SurfaceNode[]): void {
  if (session.lifecycle.inTurn)
    throw new SessionStateError(`session ${quote(session.id)} is in the middle of a turn; stop it before you rewind`)
  const wanted = nodes.filter(deriveEventMessage)
  const current = session.surfaceNodes.filter(deriveEventMessage)
  const firstChange = wanted.findIndex((node, index) => !isSameNode(node, current[index]))
  const keptCount = firstChange < 0 ? wanted.length : firstChange
  session.append(REWIND_EVENT, data, { ignorable: true })
  replaceByRewindMarker(session, current[keptCount])
  for (const node of wanted.slice(keptCount)) appendCopy(session, node)
}

async function surfaceAt(session: Session, seq: number): Promise<readonly SurfaceNode[]> {
  await session.loadHistory()
  return foldSurfaceAt(session, seq)
}

/** A regenerated answer begins right after its rewind's event, and so before that rewind's marker and copies. Those stay. */
function afterEarlierRewind(session: Session, from: number): number {
  const isOfRewind = (event: Envelope): boolean =>
    isSurfaceEvent(event) &&
    (event.surfaceOp === 'append' ? restoredFrom(event) !== undefined : isRewindMarker(messageIn(event)))
  let seq = from
  for (const event of eventsWithoutChunks(session, from, session.seq)) {
    if (event.seq !== seq || !isOfRewind(event)) break
    seq++
  }
  return seq
}

/** Takes back every message from seq `from` on. Earlier messages that a later summary replaced are given back. */
export async function rewindTo(session: Session, from: number): Promise<void> {
  await session.loadHistory(from)
  const start = afterEarlierRewind(session, from)
  const nodes = nodesBefore(session, start) ?? (await surfaceAt(session, start))
  rewind(session, { from }, await withLateResults(session, nodes))
}

/** Makes a message that was taken back current again, with all that had followed it. A current one changes nothing. */
export async function selectVersion(session: Session, messageId: string): Promise<void> {
  const isIt = (message: ChatMessage): boolean => isNamed(message, messageId) && !isEmpty(message)
  const until = (read: Conversation): boolean => !!read.allMessages.findLast(isIt)?.follows
  const { conversation } = await readConversation(liveTails(session), { until })
  if (conversation.messages.some(isIt)) return
  const version = conversation.allMessages.findLast(isIt)
  const restores = version && conversation.leftAt(version)
  if (restores === undefined) throw new MessageNotFoundError(session.id, messageId)
  const kept = new Set(pathTo(version).map(({ seq }) => seq))
  const from = conversation.messages.find(({ seq }) => !kept.has(seq))?.seq ?? session.seq
  rewind(session, { from, restores }, await withLateResults(session, await surfaceAt(session, restores)))
}
