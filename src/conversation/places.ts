// Finds a message by any id that people have for it, and says where in the log it begins and ends.
import { messageIn } from '../session/surface.ts'
import type { Conversation } from './conversation.ts'
import { type ChatMessage, type Entry, isEmpty, isStep } from './message.ts'

/** A current message, or one step of an answer. */
export interface Place {
  readonly message: ChatMessage
  readonly step?: Entry
}

/** A page knows a prompt or a whole answer by its id. The recorder knows each step by the id of its stored message. */
export function placeOf({ messages }: Conversation, id: string): Place | undefined {
  for (const message of messages.toReversed()) {
    if (message.id === id && (message.role !== 'user' || !isEmpty(message))) return { message }
    const step = message.entries.findLast(({ event }) => event.type !== 'tool/result' && messageIn(event).id === id)
    if (step && message.role !== 'user') return { message, step }
  }
  return undefined
}

/** Whether this is the message's id, or that of one of an answer's steps. */
export const isNamed = (message: ChatMessage, id: string): boolean =>
  message.id === id || message.entries.some((entry) => isStep(entry) && messageIn(entry.event).id === id)

/** A step begins with the first of the chunks that it cites. */
const startOfEntry = ({ event }: Entry): number => event.sourceEventSeqs?.[0] ?? event.seq

/** The seq to rewind to, so that this and all that follows it are taken back. */
export const startOf = ({ message, step }: Place): number => (step ? startOfEntry(step) : message.seq)

/** The seq to rewind to, so that this is the end of the conversation. It is `undefined` if it is the end already. */
export function startAfter({ messages }: Conversation, { message, step }: Place): number | undefined {
  const index = messages.findIndex(({ seq }) => seq === message.seq)
  const next = step && messages[index]?.entries.find(({ event }) => event.seq > step.event.seq)
  return next ? startOfEntry(next) : messages[index + 1]?.seq
}

/** The seq of the last event that says anything of it. A call's result may be in the turn of the next prompt. */
export function lastSeqOf({ message, step }: Place): number {
  const entries = step ? [step] : message.entries.filter((entry) => message.role === 'user' || isStep(entry))
  const results = entries.flatMap(({ calls }) => calls.flatMap(({ result }) => result ?? []))
  const events = [...entries, ...results, ...(step ? [] : message.events)]
  return events.reduce((last, { event }) => Math.max(last, event.seq), message.seq)
}
