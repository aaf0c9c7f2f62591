import { SessionStateError, SessionStorageError } from '../contract/errors.ts'
import { messageOf } from '../events/errors.ts'
import { fieldsOf } from '../events/json.ts'
import { checkOptions } from '../events/options.ts'
import type { Turnlog } from '../open.ts'
import { checkFormat } from './formats.ts'
import { type ChatToImport, importChat, type ImportedChat } from './import.ts'
import type { ReadOptions } from './read-chat.ts'

export interface ChatProblem {
  /** The chat's place among those given, from 1. */
  readonly position: number
  readonly id?: string
  readonly message: string
}

export interface ChatImportReport {
  imported: number
  unchanged: number
  /** Each note, with the number of chats that it is about. */
  readonly notes: Record<string, number>
  readonly problems: ChatProblem[]
}

export interface ImportChatsOptions extends ReadOptions {
  readonly signal?: AbortSignal
  /** Called after each chat that is in the store now. They do not end in the order in which they were given. */
  readonly onChat?: (chat: ImportedChat) => void
}

/** Enough for a database to store some in one commit while others are being read. */
const CHATS_AT_ONCE = 96

/** As `importChat`, for any number of them, of which only a few are in memory. A bad chat is reported, and stops no other. */
export async function importChats(
  log: Turnlog,
  chats: Iterable<unknown> | AsyncIterable<unknown>,
  { signal, onChat, ...options }: ImportChatsOptions = {},
): Promise<ChatImportReport> {
  checkOptions('importChats', options, ['format', 'tools', 'signal', 'onChat'])
  if (options.format !== undefined) checkFormat(options.format)
  const report: ChatImportReport = { imported: 0, unchanged: 0, notes: {}, problems: [] }
  const numbered = (async function* () {
    let position = 0
    for await (const chat of chats) yield { chat, position: ++position }
  })()

  async function importOne(chat: unknown, position: number): Promise<ImportedChat | undefined> {
    try {
      if (chat instanceof Error) throw chat
      return await importChat(log, chat as ChatToImport, options)
    } catch (error) {
      // A store that is down or closed would fail every later chat too.
      if (error instanceof SessionStorageError || error instanceof SessionStateError) throw error
      const { id } = fieldsOf(chat)
      report.problems.push({ position, ...(id !== undefined && { id: String(id) }), message: messageOf(error) })
      return undefined
    }
  }

  // Leaving this loop by an error ends the generator, and so the other workers.
  async function work(): Promise<void> {
    for await (const { chat, position } of numbered) {
      signal?.throwIfAborted()
      const imported = await importOne(chat, position)
      if (!imported) continue
      report[imported.isNew ? 'imported' : 'unchanged']++
      for (const note of imported.notes) report.notes[note] = (report.notes[note] ?? 0) + 1
      onChat?.(imported)
    }
  }
  const outcomes = await Promise.allSettled(Array.from({ length: CHATS_AT_ONCE }, work))
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
  report.problems.sort((a, b) => a.position - b.position)
  return report
}
