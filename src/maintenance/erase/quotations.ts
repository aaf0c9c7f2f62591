// Other events may repeat an erased message. What was derived from it loses its text. Other messages are only named,
// because a person may well have said the same thing twice, and erasing cannot be undone.
import {
  type Envelope,
  isNewMessage,
  isReplacementSurfaceEvent,
  isSurfaceEvent,
  restoredFrom,
} from '../../events/event.ts'
import type { SessionHeader } from '../../events/header.ts'
import { fieldsOf } from '../../events/json.ts'
import { mapPayload } from './content.ts'
import { messageOf, textsIn } from './message-content.ts'
import type { MessageEvents } from './message-target.ts'
import { eventsAmong, mapPayloads, type Records } from './records.ts'
import { Secret } from './secret.ts'
import type { ErasedRecords } from './session.ts'
import { ruleFor, withoutText } from './text.ts'

/** A shorter text, such as "yes", may well be in another message without being a quotation. */
const SHORTEST_QUOTATION = 32
const MOST_NAMED = 20

export class Quotations {
  readonly #all: readonly Secret[]
  readonly #long: readonly Secret[]

  constructor({ messages }: MessageEvents) {
    const texts = textsIn(messages).filter(Secret.canBe)
    this.#all = texts.map((text) => new Secret(text))
    this.#long = this.#all.filter((_, index) => texts[index]!.trim().length >= SHORTEST_QUOTATION)
  }

  areIn(text: string): boolean {
    return this.#long.some((secret) => secret.isIn(text))
  }

  /** `found` is the message in this session, if it has it. A subagent was handed whatever it quotes. */
  erasedFrom(given: Records, found: MessageEvents, { origin }: SessionHeader): ErasedRecords {
    const wasHandedIt = origin === 'subagent' && found.messages.length === 0
    const records = wasHandedIt ? this.#long.reduce((left, secret) => withoutText(left, secret), given) : given
    const events = eventsAmong(records)
    const summaries = summariesOf(events, found)
    const compactions = new Set(summaries.map((event) => fieldsOf(messageOf(event).source).compactionId))
    const isDerived = (event: Envelope): boolean =>
      summaries.includes(event) ||
      (event.type === 'compaction/summary' && compactions.has(fieldsOf(event.data).compactionId))
    const erase = ({ type, data }: Envelope): unknown =>
      this.#all.reduce((left, secret) => mapPayload(type, left, ruleFor(secret)), data)
    const quoting = events.filter((event) => isNewMessage(event) && textsIn([event]).some((text) => this.areIn(text)))
    const named = (some: readonly Envelope[]): string =>
      some
        .slice(-MOST_NAMED)
        .map(({ seq }) => seq)
        .join(', ')
    const inUse = summaries.filter((event) => textsIn([event]).length > 0)
    return {
      records: mapPayloads(records, (event) => (isDerived(event) ? erase(event) : event.data)),
      unreached: [
        ...(inUse.length > 0
          ? [`a summary was made from it, and may say it in other words; erase the message at seq ${named(inUse)} too.`]
          : []),
        ...(quoting.length > 0 ? [`the message at seq ${named(quoting)} has the same text, and stays.`] : []),
      ],
    }
  }
}

/** The summaries that stand for the message, for a summary of it, and so on, with the copies that rewinds made of them. */
function summariesOf(events: readonly Envelope[], { messages }: MessageEvents): Envelope[] {
  const covered = new Set<unknown>(messages.map(({ seq }) => seq))
  return events.filter((event) => {
    if (!isSurfaceEvent(event) || event.type !== 'user/message' || covered.has(event.seq)) return false
    const isSummary = isReplacementSurfaceEvent(event)
      ? event.sourceEventSeqs?.some((seq) => covered.has(seq))
      : covered.has(restoredFrom(event))
    return isSummary && covered.add(event.seq)
  })
}
