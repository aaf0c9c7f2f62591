import type { StoreProblem } from '../contract/backend.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import { refuse } from '../events/errors.ts'
import { asJson, type Fields } from '../events/json.ts'
import { checkOptions } from '../events/options.ts'
import type { Turnlog } from '../open.ts'
import type { SessionSummary } from '../query/summaries.ts'
import { liveTails, readConversation, readForPage } from '../store/conversations.ts'
import { problemFrom } from '../store/problems.ts'
import { contentAt } from './checks.ts'
import { type ChatFormat, checkFormat } from './formats.ts'
import type { Note } from './plain-message.ts'
import { providerMessagesIn } from './to-provider.ts'
import { type UiExport, uiExportOf } from './to-ui.ts'

/** What `importChat` takes. Its files are inside its messages. */
export interface ExportedChat {
  readonly id: string
  readonly tenant?: string
  readonly title?: string
  readonly labels?: Readonly<Record<string, string>>
  /** Of a subagent's session: the chat that began it. Importing does not keep this. */
  readonly subagentOf?: string
  readonly createdAt: string
  readonly updatedAt: string
  /** In Anthropic's format. */
  readonly system?: unknown
  readonly messages: Record<string, unknown>[]
  /** In the format `ui`, if there are any. Importing does not keep these two. */
  readonly takenBack?: UiExport['takenBack']
  readonly ratings?: UiExport['ratings']
}

export interface ExportChatOptions {
  readonly format: ChatFormat
  /** Is told of each thing that has no place in the format. */
  readonly onNote?: (note: string) => void
}

/** Anthropic's system prompt is still among the messages here. */
export async function contentOf(
  log: Turnlog,
  id: string,
  format: ChatFormat,
  note: Note,
): Promise<Partial<Omit<UiExport, 'messages'>> & { messages: Fields[] }> {
  const { core } = log.sessions
  const live = log.sessions.get(id)
  if (live) await log.sessions.flush(live)
  return core.reader.withLog(id, async (stored) => {
    const { timeline, closers, hasOwner } = await core.reader.read(stored, { saveSnapshot: false })
    const { state } = timeline.addOwn(closers)
    const isRunning = hasOwner && state.lifecycle.inTurn
    const blobs = core.blobsOf(stored.header)
    const source = liveTails({ timeline })
    if (format !== 'ui') {
      const { conversation } = await readConversation(source)
      return {
        messages: await providerMessagesIn(conversation, { format, system: state.requestHeader?.system }, blobs, note),
      }
    }
    if (isRunning) note('an answer that is still being written was left out')
    const { messages, ...others } = asJson(await uiExportOf(await readForPage(source), isRunning, blobs))
    return { ...others, messages: messages.map((message) => ({ ...message })) }
  })
}

async function chatOf(
  log: Turnlog,
  summary: SessionSummary,
  { format, onNote = () => {} }: ExportChatOptions,
): Promise<ExportedChat> {
  const { header, title, labels, lastActivity } = summary
  const { id, tenant } = header
  // Even the operator must not carry along another tenant's file that a session only quotes.
  const {
    messages: all,
    takenBack = [],
    ratings = [],
  } = await contentOf(tenant === undefined ? log : log.tenant(tenant), id, format, onNote)
  const firstSaid = all.findIndex(({ role }) => role !== 'system')
  const system = format === 'anthropic' ? all.slice(0, firstSaid < 0 ? undefined : firstSaid) : []
  if (format === 'anthropic' && all.slice(system.length).some(({ role }) => role === 'system'))
    onNote('a system message keeps its place in the middle of the chat, where not every model of Anthropic’s takes one')
  return {
    id,
    ...(tenant !== undefined && { tenant }),
    ...(title !== null && { title }),
    ...(Object.keys(labels).length > 0 && { labels }),
    ...(header.origin === 'subagent' && { subagentOf: header.parentSession }),
    createdAt: new Date(header.createdAt).toISOString(),
    updatedAt: new Date(lastActivity).toISOString(),
    ...(system.length > 0 && {
      system: system.length > 1 ? system.flatMap(({ content }) => contentAt(content)) : system[0]!.content,
    }),
    messages: all.slice(system.length),
    ...(takenBack.length > 0 && { takenBack }),
    ...(ratings.length > 0 && { ratings }),
  }
}

/** A session's conversation in a format that other programs read: all that was said and not taken back. */
export async function exportChat(log: Turnlog, id: string, options: ExportChatOptions): Promise<ExportedChat> {
  checkOptions('exportChat', options, ['format', 'onNote'])
  checkFormat(options.format)
  const live = log.sessions.get(id)
  if (live) await log.sessions.flush(live)
  for await (const { summary } of log.query.summarizeEach([await log.sessions.core.reader.peek(id)]))
    return chatOf(log, summary, options)
  throw new SessionNotFoundError(id)
}

export interface ExportChatsOptions extends ExportChatOptions {
  readonly signal?: AbortSignal
  /** Is told of each session that cannot be read. Without it, the first such session ends the export with its error. */
  readonly onProblem?: (problem: StoreProblem) => void
}

/** As `exportChat`, for every session of a store or of a tenant's view, the newest first. */
export async function* exportChats(
  log: Turnlog,
  { signal, onProblem, ...options }: ExportChatsOptions,
): AsyncGenerator<ExportedChat, void> {
  checkOptions('exportChats', options, ['format', 'onNote', 'signal', 'onProblem'])
  checkFormat(options.format)
  const report = onProblem ?? (({ message }: StoreProblem) => refuse(message))
  await log.sessions.core.live.flushAll()
  const { sessions, problems } = await log.persistence.scan(signal)
  for (const problem of problems) if (problem.kind !== 'ignored') report(problem)
  for await (const { summary } of log.query.summarizeEach(sessions, { signal })) {
    signal?.throwIfAborted()
    const chat = await chatOf(log, summary, options).catch((error: unknown) => {
      if (!(error instanceof SessionNotFoundError)) report(problemFrom(summary.header.id, error))
    })
    if (chat) yield chat
  }
}
