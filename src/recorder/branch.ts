// Rewinds a session to one of its messages, or branches it there.
import { SessionStateError } from '../contract/errors.ts'
import { Conversation } from '../conversation/conversation.ts'
import { lastSeqOf, type Place, placeOf, startAfter, startOf } from '../conversation/places.ts'
import { quote } from '../events/errors.ts'
import { firstSeqOf, isPackedRow } from '../events/packed-rows.ts'
import type { Session } from '../session/session.ts'
import { liveTails, readConversation, type TailSource } from '../store/conversations.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Tail } from '../store/tails.ts'
import { MessageNotFoundError } from './failures.ts'
import { rewindTo } from './rewind.ts'

/** Finds a message that has not been taken back. */
export async function findPlace<Read extends Pick<Tail, 'from' | 'records'>>(
  source: TailSource<Read>,
  sessionId: string,
  messageId: string,
): Promise<{ conversation: Conversation; tail: Read; place: Place }> {
  const read = await readConversation(source, {
    until: (conversation) => !!placeOf(conversation, messageId)?.message.follows,
  })
  const place = placeOf(read.conversation, messageId)
  if (!place) throw new MessageNotFoundError(sessionId, messageId)
  return { ...read, place }
}

export async function rewindToMessage(session: Session, messageId: string): Promise<void> {
  await rewindTo(session, startOf((await findPlace(liveTails(session), session.id, messageId)).place))
}

/** A fork can end only where a turn does. This is the seq of that turn's end, or of the message if it is in no turn. */
function boundaryOf({ conversation, tail, place }: Awaited<ReturnType<typeof findPlace>>): number | undefined {
  if (!place.step && conversation.openAnswer === place.message) return undefined
  const last = lastSeqOf(place)
  const next = tail.records.find(
    (record) => !isPackedRow(record) && record.type.startsWith('turn/') && record.seq >= last,
  )
  if (next?.type === 'turn/end') return next.seq
  return !next && conversation.isInTurn ? undefined : last
}

/** A live, stored fork whose conversation ends with this message. `source` reads the parent. */
export async function branchAt(
  sessions: SessionStore,
  source: TailSource,
  { id, messageId, newId }: { id: string; messageId: string; newId: string | undefined },
): Promise<Session> {
  const found = await findPlace(source, id, messageId)
  const boundary = boundaryOf(found)
  if (boundary === undefined)
    throw new SessionStateError(`session ${quote(id)} is still writing that turn; stop it before you branch`)
  // What follows the message in the fork is what followed it then, which may have been taken back since.
  const { from, records } = found.tail
  const inherited = new Conversation(
    from,
    records.filter((record) => firstSeqOf(record) <= boundary),
  )
  const restFrom = startAfter(inherited, found.place)
  const child = await sessions.forkStored(id, boundary, newId)
  try {
    if (restFrom !== undefined) await rewindTo(child, restFrom)
    await sessions.flush(child)
    return child
  } catch (error) {
    await sessions.release(child).catch(() => {})
    throw error
  }
}
