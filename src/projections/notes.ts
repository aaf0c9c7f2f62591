// One sentence for each event that is no message, and that a reader of the conversation should know of.
import { asText } from '../events/content.ts'
import type { Envelope } from '../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import {
  APPROVAL_EVENT,
  ATTEMPT_EVENT,
  ERASURE_EVENT,
  RATING_EVENT,
  RECOVERY_EVENT,
  STOP_EVENT,
} from '../events/vocabulary.ts'

/** `routine` is for what goes without saying, such as a turn that completed. */
export type Tone = 'routine' | 'plain' | 'warning' | 'error'

export interface Note {
  readonly kind: 'note'
  readonly seq: number
  readonly time: number
  readonly tone: Tone
  readonly text: string
  /** The seq of the message that it is about, if that is an earlier one. */
  readonly about?: number
  /** Whether it takes back every message from that one on. */
  readonly isRewind?: boolean
}

const LONGEST_NOTE = 2000

export const noteAt = (
  { seq, time }: Pick<Envelope, 'seq' | 'time'>,
  tone: Tone,
  text: string,
  about?: number,
): Note => ({
  kind: 'note',
  seq,
  time,
  tone,
  text: text.slice(0, LONGEST_NOTE),
  ...(about !== undefined && { about }),
})

const because = (reason: unknown): string => (reason === undefined ? '' : `: ${asText(reason)}`)

function rating({ messageId, value, comment }: Fields): string {
  const message = `message ${asText(messageId)}`
  if (value === undefined && comment === undefined) return `The rating of ${message} was removed`
  return `${value === undefined ? `A comment on ${message}` : `Rated ${asText(value)}, ${message}`}${because(comment)}`
}

/** `describeCall` gives a call's name and arguments by its id. */
export function noteOf(event: Envelope, describeCall: (id: unknown) => string): Note | undefined {
  const data = fieldsOf(event.data)
  const note = (tone: Tone, text: string): Note => noteAt(event, tone, text)
  switch (event.type) {
    case APPROVAL_EVENT:
      return note(
        data.approved ? 'plain' : 'warning',
        `${data.approved ? 'Approved' : 'Refused'} ${describeCall(data.callId)}${because(data.reason)}`,
      )
    case 'approval/asked':
      return note('plain', `Asked for approval of ${describeCall(data.callId ?? data.toolName)}${because(data.reason)}`)
    case 'approval/decided':
      return note('plain', `The request for approval was decided${because(data.outcome)}`)
    case 'llm/retry':
      return note('warning', `The request failed, and was sent again${because(fieldsOf(data.failure).message)}`)
    case RECOVERY_EVENT:
      return note('warning', `Recovery: this turn continues turn ${asText(data.turn)}`)
    case ATTEMPT_EVENT:
      return data.gaveUp
        ? note('error', `Recovery gave up on turn ${asText(data.turn)} after ${asText(data.attempt)} attempts`)
        : undefined
    case STOP_EVENT:
      return note('warning', 'The user stopped the answer')
    case RATING_EVENT:
      return noteAt(event, 'plain', rating(data), typeof data.seq === 'number' ? data.seq : undefined)
    case ERASURE_EVENT: {
      const seqs = itemsOf(data.seqs)
      const text = `A ${asText(data.kind)} was erased from ${seqs.length} ${seqs.length === 1 ? 'event' : 'events'}`
      return noteAt(event, 'warning', text, typeof seqs[0] === 'number' ? seqs[0] : undefined)
    }
    default:
      return undefined
  }
}
