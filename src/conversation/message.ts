// A conversation's messages as people know them: a prompt, or a whole answer with all its steps and calls.
import type { Envelope, SurfaceEvent } from '../events/event.ts'
import { type Fields, fieldsOf, isName } from '../events/json.ts'
import { RECOVERY_EVENT, STOP_EVENT, UI_EVENT } from '../events/vocabulary.ts'
import { messageIn } from '../session/surface.ts'
import type { Call } from './calls.ts'
import { type Reader, type Reason, REASONS } from './reasons.ts'

export interface Replacement {
  readonly reason: Reason
  readonly seq: number
  /** The message's new form. It is absent if the message went, or became part of a summary. */
  readonly by: SurfaceEvent | undefined
}

/** One message of the log: a prompt, one step of an answer, a tool's result, or context that a program supplied. */
export interface Entry {
  readonly event: SurfaceEvent
  readonly replacements: Replacement[]
  /** The events that gave it back to the model after a rewind. */
  readonly copies: SurfaceEvent[]
  /** The calls that a step makes. */
  calls: Call[]
  /** True until the guardrails have passed it. No reader shows it meanwhile. */
  isUnchecked?: boolean
  /** Of a step: the ids of the prompts that its request withheld, and of the prompts and calls whose files it left out. */
  leftOut?: { readonly prompts: readonly string[]; readonly files: readonly string[] } | undefined
}

/** An event that is part of an answer. */
export interface AnswerEvent {
  readonly event: Envelope
  readonly turn: unknown
  /** The entry that the event adds or replaces. */
  readonly entry?: Entry
}

export interface ChatMessage {
  id: string
  /** An edit keeps its prompt's id. The earlier version then gets another `id`, and this stays as it was stored. */
  storedId: string
  role: 'user' | 'assistant' | 'system'
  /** The seq at which it begins. To take it back is to rewind to this seq. */
  readonly seq: number
  readonly follows: ChatMessage | undefined
  /** It is in this list, with every other message that has followed the same one, oldest first. */
  readonly siblings: ChatMessage[]
  readonly children: ChatMessage[]
  /** A prompt has one. An answer has its steps and its context. A result is with its call, if it has one. */
  readonly entries: Entry[]
  readonly events: AnswerEvent[]
  /** The payload of a prompt's `turnlog/ui-prompt` event. */
  extras?: unknown
  /** Whether a page was sent any of it, which may be before the log has a step of it. */
  wasStreamed?: boolean
  /** Whether it began before the events that were read. */
  readonly isPartial: boolean
}

export interface Author {
  readonly kind: 'user' | 'model' | 'application'
  /** The agent that gave an answer's last step, where agents have names. */
  readonly name?: string
}

/** A prompt is `complete`, `refused` or `blocked`. */
export type MessageState = 'complete' | 'refused' | 'blocked' | 'waiting' | 'stopped' | 'failed' | 'interrupted'

/** The form of an entry that a reader shows, as the table of reasons says. */
export function shownTo(reader: Reader, { event, replacements, isUnchecked }: Entry): SurfaceEvent | undefined {
  if (isUnchecked) return undefined
  const shown = replacements.findLast(({ reason }) => REASONS[reason][reader] === 'replacement')
  return shown ? shown.by : event
}

export const isStep = ({ event }: Entry): boolean => event.type === 'assistant/message'

export const wasReplacedFor = (reason: Reason, { replacements }: Entry): boolean =>
  replacements.some((each) => each.reason === reason)

export const lastStepOf = ({ entries }: ChatMessage): Entry | undefined =>
  entries.findLast((entry) => isStep(entry) && shownTo('page', entry))

export const callsOf = ({ entries }: ChatMessage): Call[] => entries.flatMap(({ calls }) => calls)

/** With the results of its calls. */
export const entriesOf = ({ entries }: ChatMessage): Entry[] =>
  entries.flatMap((entry) => [entry, ...entry.calls.flatMap(({ results }) => results)])

/** The calls of the last step before a message. A person may approve such a call together with the next prompt. */
export function callsBefore(message: ChatMessage): readonly Call[] {
  let earlier = message.follows
  while (earlier && !lastStepOf(earlier)) earlier = earlier.follows
  return (earlier && lastStepOf(earlier)?.calls) ?? []
}

/** Whether the page has nothing of it. An answer is empty if its request failed at once, for example. */
export function isEmpty(message: ChatMessage): boolean {
  const { role, entries, wasStreamed } = message
  if (role === 'user') return !shownTo('page', entries[0]!)
  const hasContent = (entry: Entry): boolean => {
    const shown = isStep(entry) && shownTo('page', entry)
    return !!shown && messageIn(shown).content.length > 0
  }
  return !entries.some(hasContent) && (!wasStreamed || entries.some((entry) => wasReplacedFor('pop', entry)))
}

export function authorOf(message: ChatMessage): Author {
  if (message.role !== 'assistant') return { kind: message.role === 'user' ? 'user' : 'application' }
  const step = lastStepOf(message)
  const { agent }: Fields = fieldsOf(step && messageIn(step.event).source)
  return { kind: 'model', ...(isName(agent) && { name: agent }) }
}

/** The kind of reason with which the answer's last finished turn ended. */
export const endingOf = ({ events }: ChatMessage): unknown =>
  fieldsOf(fieldsOf(events.findLast(({ event }) => event.type === 'turn/end')?.event.data).reason).kind

/** A stop after a crash leaves the turn `interrupted`, and only says that nobody is to continue it. */
function wasStopped({ events }: ChatMessage): boolean {
  const last = events.findLast(
    ({ event: { type, data } }) =>
      type === STOP_EVENT || type === RECOVERY_EVENT || (type === UI_EVENT && isName(fieldsOf(data).messageId)),
  )
  return last?.event.type === STOP_EVENT
}

/** Whether a guardrail ended the answer's last turn. An answer that was given again since then is not blocked. */
function wasBlocked({ events, follows }: ChatMessage): boolean {
  const { turn } = events.findLast(({ event }) => event.type === 'turn/end')!
  const hasTripped = events.some((each) => each.turn === turn && each.entry && wasReplacedFor('guardrail', each.entry))
  return hasTripped || (follows?.role === 'user' && stateOf(follows) === 'blocked')
}

/** The state in which a message is, or was left. Only the store knows whether a turn is running. */
export function stateOf(message: ChatMessage): MessageState {
  if (message.role === 'user') {
    const [entry] = message.entries
    if (wasReplacedFor('input-guardrail', entry!)) return 'blocked'
    return wasReplacedFor('refused', entry!) ? 'refused' : 'complete'
  }
  const ending = endingOf(message)
  if (ending === 'interrupted') return wasStopped(message) ? 'stopped' : 'interrupted'
  if (ending === 'aborted') return 'stopped'
  if (ending === 'error') return wasBlocked(message) ? 'blocked' : 'failed'
  const isWaiting = ending === 'blocked' && lastStepOf(message)?.calls.some(({ waitsFor }) => waitsFor !== undefined)
  return isWaiting ? 'waiting' : 'complete'
}

/** Whether a failure or a crash ended the answer, so that its last step may be missing from the log. */
export const isCutOff = (message: ChatMessage): boolean => ['error', 'interrupted'].includes(String(endingOf(message)))

/** The messages from the first that was read up to this one. */
export function pathTo(last: ChatMessage | undefined): ChatMessage[] {
  const path: ChatMessage[] = []
  for (let message = last; message; message = message.follows) path.push(message)
  return path.reverse()
}
