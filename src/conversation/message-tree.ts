// Every message that a conversation has had, each under the one that it followed. One path through them is current.
import { fieldsOf } from '../events/json.ts'
import { type ChatMessage, isEmpty, pathTo, stateOf } from './message.ts'

export type NewMessage = Pick<ChatMessage, 'id' | 'role' | 'seq'> & { readonly mayBePartial?: boolean }

export class MessageTree {
  /** The last message of the current path. */
  head: ChatMessage | undefined
  /** In the order in which they were made. An answer that a rewind led back to is here once more for each such rewind. */
  readonly all: ChatMessage[] = []
  readonly #start: number
  readonly #onRename: (from: string, to: string) => void
  /** The messages that follow nothing that was read. */
  #roots: ChatMessage[] = []
  /** By the seq of each rewind, the head that it left. */
  readonly #left = new Map<number, ChatMessage | undefined>()

  /** `start` is the seq of the first event that is read. */
  constructor(start: number, onRename: (from: string, to: string) => void) {
    this.#start = start
    this.#onRename = onRename
  }

  add({ id, role, seq, mayBePartial = false }: NewMessage): ChatMessage {
    const follows = this.head
    const siblings = follows?.children ?? this.#roots
    const isPartial = mayBePartial && !follows && this.#start > 0
    const message = { id, storedId: id, role, seq, follows, siblings, children: [], entries: [], events: [], isPartial }
    this.name(message, id)
    siblings.push(message)
    this.all.push(message)
    return (this.head = message)
  }

  /** A stock `useChat` gives an edited prompt the id that it had. The earlier version then takes its seq into its id. */
  name(message: ChatMessage, id: string): void {
    message.id = message.storedId = id
    const earlier = message.siblings.find((each) => each.id === id && each.seq !== message.seq)
    if (!earlier) return
    const alias = `${id}~${earlier.seq}`
    for (const each of this.all) if (each.seq === earlier.seq) each.id = alias
    this.#onRename(id, alias)
  }

  /** Takes back all from the seq `from` on. With `restores`, the path that the rewind at that seq left is current again. */
  rewind(seq: number, from: number, restores: number | undefined): void {
    this.#left.set(seq, this.head)
    let head = restores === undefined ? this.head : this.#left.get(restores)
    const end = restores ?? from
    while (head && head.seq >= end) head = head.follows
    if (!head && end < this.#start) this.#roots = []
    this.head = head && head.role !== 'user' ? this.#copyBefore(head, end) : head
  }

  /** The seq of the latest rewind that took this message back. The conversation just before that has all that followed it. */
  leftAt({ seq }: ChatMessage): number | undefined {
    return [...this.#left].findLast(([, head]) => pathTo(head).some((each) => each.seq === seq))?.[0]
  }

  /** An answer may go on after a rewind. The versions that were taken back must still follow the answer as it was. */
  #copyBefore(answer: ChatMessage, end: number): ChatMessage {
    const isKept = ({ event }: { readonly event: { readonly seq: number } }): boolean => event.seq < end
    const copy = { ...answer, entries: answer.entries.filter(isKept), events: answer.events.filter(isKept) }
    answer.siblings[answer.siblings.findIndex(({ seq }) => seq === answer.seq)] = copy
    this.all.push(copy)
    return copy
  }
}

/** A prompt that was refused is stored anew when it is tried again, and that is no edit. */
const wasOnlyRetried = (message: ChatMessage, next: ChatMessage | undefined): boolean =>
  stateOf(message) === 'refused' && next?.storedId === message.storedId && textOfPrompt(next) === textOfPrompt(message)

const textOfPrompt = ({ entries }: ChatMessage): string => JSON.stringify(fieldsOf(entries[0]?.event.data).content)

/** The messages that have stood in this one's place, itself included, oldest first. */
export function versionsOf(message: ChatMessage): ChatMessage[] {
  const isCurrent = ({ seq }: ChatMessage): boolean => seq === message.seq
  return message.siblings
    .filter((each) => each.role === message.role && (isCurrent(each) || !isEmpty(each)))
    .filter((each, index, all) => isCurrent(each) || !wasOnlyRetried(each, all[index + 1]))
}

const isEmptyAnswer = (message: ChatMessage): boolean => message.role === 'assistant' && isEmpty(message)

/**
 * What a user can switch between at this message. A regenerate that failed with no output is shown as nothing, so the
 * prompt that followed it stands for that version, and the earlier answers can still be reached from there.
 */
export function choicesAt(message: ChatMessage): ChatMessage[] {
  const slot = message.follows && isEmptyAnswer(message.follows) ? message.follows : message
  if (slot.role !== 'assistant') return versionsOf(message)
  return slot.siblings.flatMap((each) => {
    if (each.seq === slot.seq) return slot === message ? [message] : versionsOf(message)
    if (each.role !== 'assistant') return []
    return isEmpty(each) ? each.children.filter((child) => !isEmpty(child)).slice(-1) : [each]
  })
}
