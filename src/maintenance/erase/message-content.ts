import { blocksOf } from '../../events/content.ts'
import type { Envelope } from '../../events/event.ts'
import { type Fields, fieldsOf, walkJson } from '../../events/json.ts'
import { hashesIn } from '../../store/blobs.ts'
import type { MessageEvents } from './message-target.ts'
import { ERASED, ERASED_ARGUMENTS } from './secret.ts'

/** What the erased messages held. */
export interface Erased {
  readonly seqs: ReadonlySet<unknown>
  readonly ids: ReadonlySet<unknown>
  readonly turns: ReadonlySet<unknown>
  /** Those turns, and any other in which one of the messages stands. */
  readonly touchedTurns: ReadonlySet<unknown>
  readonly steps: ReadonlySet<string>
  readonly texts: readonly string[]
  readonly hashes: ReadonlySet<string>
  /** The ids of their calls, and of the calls that they answer. */
  readonly calls: ReadonlySet<unknown>
  readonly results: ReadonlySet<unknown>
  readonly compactions: ReadonlySet<unknown>
}

export const messageOf = ({ type, data }: Envelope): Fields =>
  fieldsOf(type === 'user/message' ? data : fieldsOf(data).message)
export const stepOf = ({ turn, step }: { turn?: unknown; step?: unknown }): string => [turn, step].join()

export function textsIn(events: readonly Envelope[]): string[] {
  const texts = new Set<unknown>()
  for (const event of events)
    walkJson(messageOf(event).content, (block) => void texts.add(block.text).add(block.arguments))
  const isContent = (text: unknown): text is string =>
    typeof text === 'string' && text.trim() !== '' && text !== ERASED && text !== ERASED_ARGUMENTS && text !== '{}'
  return [...texts].filter(isContent)
}

export function contentOf({ messages, turns }: MessageEvents): Erased {
  const blocks = messages.flatMap((event) => blocksOf(messageOf(event)))
  const answers = messages.filter(({ type, surfaceOp }) => type === 'assistant/message' && surfaceOp === 'append')
  const setOf = (values: unknown[]): Set<unknown> => new Set(values.filter((value) => value !== undefined))
  // A call that the provider ran itself is kept inside a block of the adapter's, with its result.
  const hosted = blocks.map(({ part }) => fieldsOf(part).toolCallId)
  return {
    seqs: setOf(messages.map(({ seq }) => seq)),
    ids: setOf(messages.map((event) => messageOf(event).id)),
    turns,
    touchedTurns: setOf([...turns, ...messages.map(({ data }) => fieldsOf(data).turn)]),
    steps: new Set(answers.map(({ data }) => stepOf(fieldsOf(data)))),
    texts: textsIn(messages),
    hashes: hashesIn(messages),
    calls: setOf([...blocks.map(({ type, id }) => (type === 'tool-call' ? id : undefined)), ...hosted]),
    results: setOf([...blocks.map(({ toolCallId }) => toolCallId), ...hosted]),
    compactions: setOf(messages.map((event) => fieldsOf(messageOf(event).source).compactionId)),
  }
}
