// Finds a message of a live session by its id, to rewind to it or to branch from it.
import { SessionStateError } from '../contract/errors.ts'
import { quote } from '../events/errors.ts'
import { type Envelope, isNewMessage, type SurfaceEvent } from '../events/event.ts'
import { eventsWithoutChunks } from '../session/history.ts'
import { rangesBack } from '../session/last-turns.ts'
import type { Session } from '../session/session.ts'
import { messageIn } from '../session/surface.ts'
import type { SessionStore } from '../store/session-store.ts'
import { MessageNotFoundError } from './failures.ts'
import { rewindTo, withoutRewound } from './rewind.ts'

export interface BranchPoint {
  /** The seq of the `turn/end` that follows the last message to keep, if that turn has ended. */
  readonly boundary: number | undefined
  /** The seq from which the rest of that turn is taken back in the branch, if there is a rest. */
  readonly rewindFrom?: number
}

const isPromptOrAnswer = (event: Envelope): event is SurfaceEvent => isNewMessage(event) && event.type !== 'tool/result'

/** An answer begins with the first of the chunks that it cites. */
const firstSeqOf = ({ seq, sourceEventSeqs }: Envelope): number => sourceEventSeqs?.[0] ?? seq

/** The event of a message that has not been taken back, and the later events that have not been either. */
async function findMessage(session: Session, messageId: string): Promise<[SurfaceEvent, Envelope[]]> {
  for (const [from] of rangesBack(session.seq, 2)) {
    await session.loadHistory(from)
    const events = withoutRewound(eventsWithoutChunks(session, from, session.seq))
    const found = events.filter(isPromptOrAnswer).findLast((event) => messageIn(event).id === messageId)
    if (found) return [found, events.filter(({ seq }) => seq > found.seq)]
  }
  throw new MessageNotFoundError(session.id, messageId)
}

export async function rewindPointOf(session: Session, messageId: string): Promise<number> {
  const [event] = await findMessage(session, messageId)
  return firstSeqOf(event)
}

export async function branchPointOf(session: Session, messageId: string): Promise<BranchPoint> {
  const [, later] = await findMessage(session, messageId)
  const boundary =
    later.find(({ type }) => type === 'turn/end')?.seq ?? (session.lifecycle.inTurn ? undefined : session.seq - 1)
  const next = later.find((event) => isPromptOrAnswer(event) && event.seq <= (boundary ?? -1))
  return { boundary, rewindFrom: next && firstSeqOf(next) }
}

/** A live, stored fork that ends at this point. */
export async function branchAt(
  sessions: SessionStore,
  id: string,
  { boundary, rewindFrom }: BranchPoint,
  newId: string | undefined,
): Promise<Session> {
  if (boundary === undefined)
    throw new SessionStateError(`session ${quote(id)} is still writing that turn; stop it before you branch`)
  const child = await sessions.forkStored(id, boundary, newId)
  try {
    if (rewindFrom !== undefined) await rewindTo(child, rewindFrom)
    await sessions.flush(child)
    return child
  } catch (error) {
    await sessions.release(child).catch(() => {})
    throw error
  }
}
