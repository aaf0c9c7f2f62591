// The words that every transcript uses, whether in a terminal, a file or a page.
import { asText, blocksOf } from '../events/content.ts'
import { quote } from '../events/errors.ts'
import { fieldsOf } from '../events/json.ts'
import type { Message, TurnEndReason } from '../events/shapes.ts'
import type { ReadLog } from '../store/reader.ts'

export type Voice = 'user' | 'assistant' | 'tool' | 'context'

export function voiceOf({ role, source }: Message): Voice {
  if (role === 'assistant') return role
  return source.kind === 'user' || source.kind === 'tool' ? source.kind : 'context'
}

export const isToolError = (message: Message): boolean =>
  message.source.kind === 'tool' && blocksOf(message)[0]?.isError === true

/** Knows a result's tool from the call that came before it. */
export class SourceNames {
  readonly #tools = new Map<unknown, string>()

  /** The tool, plugin or model that a message came from. Give it the messages in order. */
  of(message: Message): string {
    for (const { type, id, name } of blocksOf(message)) if (type === 'tool-call') this.#tools.set(id, asText(name))
    const { source } = message
    if (source.kind === 'tool') return this.#tools.get(source.callId) ?? asText(source.callId)
    return source.kind === 'plugin'
      ? asText(source.plugin)
      : source.kind === 'model'
        ? asText(source.model)
        : source.kind
  }
}

/** What follows "turn 3". */
export function describeEnd(reason: TurnEndReason): string {
  if (reason.kind === 'completed') return 'completed'
  if (reason.kind === 'interrupted') return 'was interrupted by a crash'
  if (reason.kind === 'aborted') return 'was cancelled'
  return reason.kind === 'error' ? `failed: ${asText(fieldsOf(reason.error).message)}` : `ended: ${reason.kind}`
}

export const describeRewind = (from: number): string =>
  `The messages from event ${from} on were taken back; the model no longer sees them`

/** What a reader of this log should know, though it opens. */
export const odditiesOf = ({ tornTail, timeline }: ReadLog): string[] => [
  ...(tornTail
    ? [`the log ends in ${tornTail.length} bytes of an unfinished write; resuming it will move them aside`]
    : []),
  ...timeline.state.pluginTypes.map(
    ({ type, seq }) =>
      `event ${seq} has the unknown type ${quote(type)}; only a program that knows it can resume this session`,
  ),
]
