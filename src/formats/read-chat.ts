// Checks a chat as another program had it, and makes the log that it becomes.
import { labelChangesOf, MOST_LABELS } from '../edits/label-changes.ts'
import { quote, refuse, SessionValidationError } from '../events/errors.ts'
import { asJson, type Fields, fieldsOf, isInt, isName, walkJson } from '../events/json.ts'
import { MAX_EVENT_DEPTH } from '../events/snapshot.ts'
import { LABELS_EVENT } from '../events/vocabulary.ts'
import { hashOf } from '../store/hash.ts'
import { normaliseTitle } from '../projections/normalise-title.ts'
import { ChatLog } from './chat-log.ts'
import { nameAt, objectAt, objectsAt, parseTime, textAt, timeAt } from './checks.ts'
import { type ChatFormat, formatOf } from './formats.ts'
import { addProviderMessage } from './from-provider.ts'
import { addUiMessage, type OutputConverters } from './from-ui.ts'
import type { Note } from './plain-message.ts'

export interface ReadOptions {
  /** Default: told from the messages. */
  readonly format?: ChatFormat | undefined
  /** For UI messages: the tools that have a `toModelOutput`. */
  readonly tools?: OutputConverters | undefined
}

export interface ReadChat {
  readonly id: string
  readonly tenant: string | undefined
  readonly createdAt: number
  readonly format: ChatFormat
  readonly messages: readonly Fields[]
  readonly log: ChatLog
  /** How many of the log's events the messages made. The others are its title and labels. */
  readonly messageEvents: number
}

const MOST_TITLE_BYTES = 1024

/** A database's ids are often numbers. */
const idAt = (name: string, value: unknown): string | undefined =>
  value === undefined || value === null ? undefined : isInt(value) ? String(value) : nameAt(name, value)

const timeOf = ({ createdAt, created_at: created, metadata }: Fields): number | undefined =>
  parseTime(createdAt ?? created ?? fieldsOf(metadata).createdAt)

async function addMessages(
  log: ChatLog,
  chat: Pick<ReadChat, 'format' | 'messages'>,
  { tools = {} }: ReadOptions,
  note: Note,
): Promise<void> {
  const { format, messages } = chat
  const lastPrompt = messages.findLastIndex(({ role }) => role === 'user')
  const ids = new Set<string>()
  function uniqueId({ id: given }: Fields): string {
    const id = isInt(given) ? String(given) : given
    const isUsable = isName(id) && !ids.has(id)
    if (!isUsable) note('a message with no id, or with the id of an earlier one, was given a new id')
    const unique = isUsable ? id : `${log.nextId()}-message`
    ids.add(unique)
    return unique
  }
  for (const [index, message] of messages.entries()) {
    const time = timeOf(message)
    const place = { isAfterPrompt: messages[index - 1]?.role === 'user', mayWait: index > lastPrompt }
    try {
      if (format === 'ui') await addUiMessage(log, uniqueId(message), message, { time, note, tools, ...place })
      else await addProviderMessage(log, format, message, { time, note })
    } catch (error) {
      if (error instanceof SessionValidationError) refuse(`message ${index + 1}: ${error.message}`)
      throw error
    }
  }
}

function addTitleAndLabels(log: ChatLog, title: unknown, labels: unknown): void {
  const line = normaliseTitle(textAt('title', title ?? ''), MOST_TITLE_BYTES)
  if (line) log.add('session/title', { title: line, messageSeqs: [], source: { kind: 'user' } })
  const set = labelChangesOf(labels ?? {})
  const count = Object.keys(set).length
  if (count > MOST_LABELS) refuse(`a session can have at most ${MOST_LABELS} labels`)
  if (count > 0) log.add(LABELS_EVENT, { set }, { ignorable: true })
}

/** `viewTenant` is that of the view which the chat is for. */
export async function readChat(
  given: unknown,
  options: ReadOptions,
  note: Note,
  viewTenant?: string,
): Promise<ReadChat> {
  walkJson(
    given,
    (_, depth) => void (depth > MAX_EVENT_DEPTH && refuse('it is nested deeper than the limit of 1,000 levels')),
  )
  const chat = Array.isArray(given) ? { messages: given } : objectAt('a chat', given)
  const { id, tenant, title, labels, system, messages: listed, ...rest } = asJson<Fields>(chat)
  const { created_at: created, createdAt = created, updated_at: updated, updatedAt = updated, ...unknown } = rest
  if (listed === undefined && 'role' in rest)
    refuse('this is one message; a chat is an array of them, or an object with "messages"')
  const own = objectsAt('messages', listed)
  const format = options.format ?? formatOf(own, system)
  const hasSystem = system !== undefined && system !== null
  for (const key of Object.keys(unknown).concat(hasSystem && format === 'ui' ? 'system' : []))
    note(`a chat's key ${quote(key)} has no place, and was left out`)
  if (tenant === null && viewTenant === undefined)
    note('a chat whose tenant is null belongs to no tenant; "turnlog assign" gives it one')
  const messages = hasSystem && format !== 'ui' ? [{ role: 'system', content: system }, ...own] : own

  const [began, ended] = [timeAt('createdAt', createdAt), timeAt('updatedAt', updatedAt)]
  const start = began ?? messages.map(timeOf).find((time) => time !== undefined) ?? ended ?? Date.now()
  const log = new ChatLog(start)
  await addMessages(log, { format, messages }, options, note)
  log.advanceTo(ended)
  log.endTurn({ mayWait: true })
  const messageEvents = log.events.length
  addTitleAndLabels(log, title, labels)
  return {
    // The same chat gets the same id each time, so that it is not stored twice.
    id: idAt('id', id) ?? `chat-${hashOf(JSON.stringify([tenant ?? viewTenant, title, began, messages])).slice(0, 16)}`,
    tenant: idAt('tenant', tenant),
    createdAt: start,
    format,
    messages,
    log,
    messageEvents,
  }
}
