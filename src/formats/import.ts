import { isDeepStrictEqual } from 'node:util'
import { SessionExistsError, SessionLockedError } from '../contract/errors.ts'
import type { StoredLog } from '../contract/log.ts'
import { quote } from '../events/errors.ts'
import type { Envelope } from '../events/event.ts'
import { createHeader, type SessionHeader } from '../events/header.ts'
import { fieldsOf, itemsOf } from '../events/json.ts'
import { checkOptions } from '../events/options.ts'
import { ERASURE_EVENT } from '../events/vocabulary.ts'
import { carryBlobs } from '../maintenance/carry-blobs.ts'
import type { Turnlog } from '../open.ts'
import { readEvents } from '../session/event-log.ts'
import { loadLog } from '../store/loaded-log.ts'
import { recordIntent } from '../store/record-intent.ts'
import { stamped } from '../store/wall/scope.ts'
import { contentOf } from './export.ts'
import { checkFormat } from './formats.ts'
import { readChat, type ReadChat, type ReadOptions } from './read-chat.ts'

/** For an id that is locked and has no log yet: another import is storing it, or one was killed and its lease still runs. */
const RIVAL_WAIT_MS = 10_000

type Time = number | string | Date

/** A chat as another program had it. Only `messages` is required. */
export interface ChatToImport {
  /** Default: one that follows from its messages. */
  readonly id?: string | number
  readonly tenant?: string | number
  readonly title?: string | null
  readonly labels?: Readonly<Record<string, string>>
  readonly createdAt?: Time
  /** Its last activity. Default: the time of its last message, or else `createdAt`, or else now. */
  readonly updatedAt?: Time
  /** As in a request to Anthropic. */
  readonly system?: unknown
  readonly messages: readonly unknown[]
}

export interface ImportedChat {
  readonly id: string
  /** False if the store had it already. */
  readonly isNew: boolean
  /** What has no place in the log, or is not sent to a model. */
  readonly notes: string[]
}

/** Whether a stored session is this chat, even if it has gone on or had something erased since, or was itself the source of the export. */
async function isSameChat(log: Turnlog, stored: StoredLog, chat: ReadChat): Promise<boolean> {
  const { timeline } = await loadLog(stored)
  const { seq } = timeline.state
  await timeline.log.fetch(0, seq)
  const present = readEvents(timeline.log, 0, Math.min(chat.messageEvents, seq))
  const erasures = [...timeline.log.records(0, seq, { skipChunks: true })].filter(({ type }) => type === ERASURE_EVENT)
  const erased = new Set(erasures.flatMap(({ data }) => itemsOf(fieldsOf(data).seqs)))
  const isSameEvent = (event: Envelope, index: number): boolean => {
    const given = chat.log.events[index]!
    return erased.has(index)
      ? event.type === given.type
      : isDeepStrictEqual({ ...event, time: 0 }, { ...given, time: 0 })
  }
  if (present.length > 0 && present.length === chat.messageEvents && present.every(isSameEvent)) return true
  const { messages } = await contentOf(log, chat.id, chat.format, () => {})
  return isDeepStrictEqual(messages.slice(0, chat.messages.length || undefined), chat.messages)
}

const otherChat = (id: string): Error =>
  Object.assign(new SessionExistsError(id, 'stored'), {
    message: `the store has another chat with the id ${quote(id)}, which was left as it is`,
  })

/** Resolves to false if the id has a log already. The blobs go first, so that the log never lacks one. */
async function storeIfNew(
  { sessions: { core } }: Turnlog,
  header: SessionHeader,
  { log }: ReadChat,
  lockWaitMs: number,
): Promise<boolean> {
  const { bulkWriter, checkHeader } = core.backend
  core.pool.checkOpen()
  checkHeader(header)
  const isSimple = log.blobs.size === 0 && log.events.length > 0 && !core.root.pool.writerFor(header.id)
  if (isSimple && (await bulkWriter?.createIfFree(header, log.events))) return true
  return core.pool.withLock(header.id, { header, lockWaitMs }, async (lock) => {
    if (await lock.open()) return false
    // If the events are never stored, the next maintenance removes their blobs again.
    const cleanUp = log.blobs.size > 0 && (await recordIntent(core, 'remove', header))
    if (cleanUp) await carryBlobs(log.blobs.keys(), log.files, core, header)
    await lock.create(header, { records: (from) => log.events.slice(from) })
    if (cleanUp) await core.backend.journal.finish([cleanUp])
    return true
  })
}

/**
 * Stores a chat, whole or not at all: an array of messages of OpenAI, of Anthropic or of `useChat`, or an object that has
 * them. To import it again changes nothing. It rejects if the id belongs to a chat with other content.
 */
export async function importChat(
  log: Turnlog,
  given: ChatToImport | readonly unknown[],
  options: ReadOptions = {},
): Promise<ImportedChat> {
  checkOptions('importChat', options, ['format', 'tools'])
  if (options.format !== undefined) checkFormat(options.format)
  const { core } = log.sessions
  const notes = new Set<string>()
  const chat = await readChat(given, options, (note) => notes.add(note), core.scope?.tenant)
  const { id, tenant, createdAt } = chat
  const header = stamped(core.scope, createHeader(id, { tenant, createdAt }))
  // A chat that was imported earlier may be in use, and then its lock cannot be had.
  const isNew = await storeIfNew(log, header, chat, 0).catch(async (error: unknown) => {
    if (!(error instanceof SessionLockedError)) throw error
    return !(await core.backend.catalog.has(id)) && storeIfNew(log, header, chat, RIVAL_WAIT_MS)
  })
  const isSame = (stored: StoredLog): Promise<boolean> =>
    stored.header.tenant === header.tenant ? isSameChat(log, stored, chat) : Promise.resolve(false)
  if (!isNew && !(await core.reader.withLog(id, isSame))) throw otherChat(id)
  return { id, isNew, notes: [...notes] }
}
