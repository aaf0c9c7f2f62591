// What a user does to a stored message, by the id that the page knows it by.
import { lastStepOf } from '../conversation/message.ts'
import { editSession } from '../edits/sender.ts'
import { branchAt, findPlace, rewindToMessage } from '../recorder/branch.ts'
import { selectVersion } from '../recorder/rewind.ts'
import type { Session } from '../session/session.ts'
import { storedTails } from '../store/conversations.ts'
import type { ChatAddress } from './address.ts'
import { checkedRating, ratingEdit } from './ratings.ts'

/** Waits for a running answer. A chat that does not exist is not created. */
async function withSession(
  { log: { sessions }, id, runOptions }: ChatAddress,
  change: (session: Session) => Promise<void>,
): Promise<void> {
  await sessions.core.reader.peek(id)
  const session = await sessions.acquire(id, { lockWaitMs: runOptions.lockWaitMs, history: false })
  try {
    await change(session)
  } finally {
    await sessions.release(session)
  }
}

export const rewindChat = (chat: ChatAddress, messageId: string): Promise<void> =>
  withSession(chat, (session) => rewindToMessage(session, messageId))

export const selectChatVersion = (chat: ChatAddress, messageId: string): Promise<void> =>
  withSession(chat, (session) => selectVersion(session, messageId))

/** The fork has only the titles up to its end, and the user knows the chat by its present one. */
async function carryTitle({ log, id }: ChatAddress, child: Session): Promise<void> {
  const [parent] = await log.query.readTitleSnapshots([id])
  const latest = parent?.status === 'fulfilled' ? parent.value.title : undefined
  const inherited = child.header.seedLength!
  if (!latest || latest.eventSeq < inherited) return
  const { title, messageSeqs, source } = latest
  // The copy goes on citing the prompts that it was made from, so that erasing one of them reaches it.
  const cited = messageSeqs.filter((seq) => seq < inherited)
  if (cited.length > 0) child.append('session/title', { title, messageSeqs: cited, source })
  else log.titles.rename(child, title)
}

export async function branchChat(chat: ChatAddress, messageId: string, newId: string | undefined): Promise<string> {
  const { sessions } = chat.log
  const child = await branchAt(sessions, storedTails(sessions.core, chat.id), { id: chat.id, messageId, newId })
  try {
    await carryTitle(chat, child)
  } finally {
    await sessions.release(child)
  }
  return child.id
}

export async function rateMessage(chat: ChatAddress, messageId: string, given: unknown): Promise<void> {
  const { core } = chat.log.sessions
  const rating = checkedRating(given)
  const { message } = (await findPlace(storedTails(core, chat.id), chat.id, messageId)).place
  const rated = message.role === 'user' ? message.entries[0] : lastStepOf(message)
  await editSession(core, chat.id, ratingEdit({ messageId: message.id, seq: rated?.event.seq }, rating))
}
