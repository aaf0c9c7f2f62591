// Finds the events of a message: in its own session by id or seq, and in a fork by what the fork inherited.
import { Conversation } from '../../conversation/conversation.ts'
import { type AnswerEvent, type ChatMessage, entriesOf, type Entry } from '../../conversation/message.ts'
import type { Envelope } from '../../events/event.ts'
import { fieldsOf } from '../../events/json.ts'
import { UI_EVENT } from '../../events/vocabulary.ts'
import { messageIn } from '../../session/surface.ts'
import type { Records } from './records.ts'

/** A message in a form that holds in every fork, where an inherited event has the same id and time. */
export interface MessageTarget {
  readonly keys: ReadonlySet<string>
  /** Whether it is an answer as a page has it, with every step and result of its turns. */
  readonly isWholeAnswer: boolean
}

export interface MessageEvents {
  /** The message in all its versions, with the copies that a rewind or a notice made of it. */
  readonly messages: readonly Envelope[]
  /** The turns whose whole answer it is. */
  readonly turns: ReadonlySet<unknown>
}

const idOf = ({ event }: Entry): string => messageIn(event).id
const keyOfEntry = (entry: Entry): string => `${entry.event.time} ${idOf(entry)}`
const keyOfAnswer = ({ events, storedId }: ChatMessage): string => `${events[0]?.event.time} ${storedId}`

export function targetIn(records: Records, idOrSeq: string | number): MessageTarget | undefined {
  const conversation = new Conversation(0, records)
  const named = conversation.allMessages.findLast(({ id }) => id === idOrSeq)
  if (named && named.role !== 'user') {
    const versions = named.siblings.filter(({ role, seq }) => role === named.role && seq <= named.seq)
    return { keys: new Set(versions.map(keyOfAnswer)), isWholeAnswer: true }
  }
  const atSeq = typeof idOrSeq === 'number' ? conversation.entryAt(idOrSeq) : undefined
  const id = named?.storedId ?? (atSeq ? idOf(atSeq) : idOrSeq)
  const found = conversation.allEntries.filter((entry) => idOf(entry) === id)
  return found.length > 0 ? { keys: new Set(found.map(keyOfEntry)), isWholeAnswer: false } : undefined
}

export function eventsOfMessage(records: Records, { keys, isWholeAnswer }: MessageTarget): MessageEvents {
  const { allMessages, allEntries } = new Conversation(0, records)
  const answers = isWholeAnswer ? allMessages.filter((each) => each.role !== 'user' && keys.has(keyOfAnswer(each))) : []
  // A fork may have edited an inherited prompt, and that version has the prompt's id too.
  const ids = new Set(allEntries.filter((entry) => keys.has(keyOfEntry(entry))).map(idOf))
  const entries = isWholeAnswer
    ? answers.flatMap(entriesOf).filter(({ event }) => event.type !== 'user/message')
    : allEntries.filter((entry) => ids.has(idOf(entry)))
  const messages = entries.flatMap(({ event, copies, replacements }) => [
    event,
    ...copies,
    ...replacements.flatMap(({ by }) => by ?? []),
  ])
  // A turn that begins with a verdict on one answer, and goes on with a prompt, is the next answer's.
  const turns = answers.flatMap(({ events }) => events.filter(beginsOrEndsTurn).map(({ turn }) => turn))
  return { messages: [...new Set(messages)].sort((a, b) => a.seq - b.seq), turns: new Set(turns) }
}

const beginsOrEndsTurn = ({ event: { type, data } }: AnswerEvent): boolean =>
  type === 'turn/end' || (type === UI_EVENT && fieldsOf(data).messageId !== undefined)
