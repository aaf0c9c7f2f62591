import { SessionNotFoundError } from '../contract/errors.ts'
import type { StoreProblem } from '../contract/backend.ts'
import { refuse } from '../events/errors.ts'
import { asJson, type Fields } from '../events/json.ts'
import { checkOptions } from '../events/options.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import type { Turnlog } from '../open.ts'
import type { SessionSummary } from '../query/summaries.ts'
import { problemFrom } from '../store/problems.ts'
import { addressOf } from '../chat/address.ts'
import { readChat } from '../chat/load.ts'
import { contentAt } from './checks.ts'
import { type ChatFormat, checkFormat } from './formats.ts'
import type { Note } from './plain-message.ts'
import { providerMessagesIn } from './to-provider.ts'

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
}

export interface ExportChatOptions {
  readonly format: ChatFormat
  /** Is told of each thing that has no place in the format. */
  readonly onNote?: (note: string) => void
}

/** Anthropic's system prompt is still among the messages here. */
export async function messagesOf(log: Turnlog, id: string, format: ChatFormat, note: Note): Promise<Fields[]> {
  const { core } = log.sessions
  const live = log.sessions.get(id)
  if (live) await log.sessions.flush(live)
  if (format === 'ui') {
    const { messages, status } = await readChat(addressOf(log, id, {}), {})
    if (status === 'running') note('an answer that is still being written was left out')
    return asJson(messages.map((message) => ({ ...message })))
  }
  return core.reader.withLog(id, async (stored) => {
    const { timeline, closers } = await core.reader.read(stored, { saveSnapshot: false })
    const { seq } = timeline.state
    await timeline.log.fetch(0, seq)
    const events = [...timeline.log.records(0, seq, { skipChunks: true })].flatMap((record) =>
      isPackedRow(record) ? [] : record,
    )
    return providerMessagesIn([...events, ...closers], format, core.blobsOf(stored.header), note)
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
  const all = await messagesOf(tenant === undefined ? log : log.tenant(tenant), id, format, onNote)
  const system = format === 'anthropic' ? all.filter(({ role }) => role === 'system') : []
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
    messages: all.filter((message) => !system.includes(message)),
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
