// The words that every transcript uses, whether in a terminal, a file or a page.
import { asText, blocksOf } from '../events/content.ts'
import { quote } from '../events/errors.ts'
import { fieldsOf, isName } from '../events/json.ts'
import type { Message, TurnEndReason } from '../events/shapes.ts'
import type { ReadLog } from '../store/reader.ts'

export type Voice = 'user' | 'assistant' | 'tool' | 'context'

export function voiceOf({ role, source }: Message): Voice {
  if (role === 'assistant') return role
  return source.kind === 'user' || source.kind === 'tool' ? source.kind : 'context'
}

export const isToolError = (message: Message): boolean =>
  message.source.kind === 'tool' && blocksOf(message)[0]?.isError === true

/** The plugin or model that a message came from. A result's tool is known only from its call. */
export function sourceNameOf({ source }: Message): string {
  if (source.kind === 'tool') return asText(source.callId)
  return source.kind === 'plugin' ? asText(source.plugin) : source.kind === 'model' ? asText(source.model) : source.kind
}

export function agentOf({ source }: Message): string | undefined {
  return source.kind === 'model' && isName(source.agent) ? source.agent : undefined
}

/** What a message's heading should add. An error that has no code of its own is stored with the code `UNKNOWN`. */
export const remarkOf = ({ interrupted, errorCode }: { interrupted?: true; errorCode?: string }): string | undefined =>
  interrupted ? 'cut short' : errorCode === 'UNKNOWN' ? undefined : errorCode

/** What follows "turn 3". */
export function describeEnd(reason: TurnEndReason): string {
  if (reason.kind === 'completed') return 'completed'
  if (reason.kind === 'interrupted') return 'was interrupted by a crash'
  if (reason.kind === 'aborted') return 'was cancelled'
  return reason.kind === 'error' ? `failed: ${asText(fieldsOf(reason.error).message)}` : `ended: ${reason.kind}`
}

export const describeRewind = ({ from, restores }: { from: number; restores?: number }): string =>
  restores !== undefined
    ? `An earlier version was chosen; the conversation is again as it was before event ${restores}`
    : `The messages from event ${from} on were taken back; the model no longer sees them`

/** Makes the advice in a message name the store, so that it can be pasted into a shell. */
export function withStoreNamed(message: string, location: string): string {
  const word = /^[\w/.:@=-]+$/.test(location) ? location : `'${location.replaceAll("'", `'\\''`)}'`
  return message.replace(/"(turnlog (?:doctor|vacuum)[^"]*)"/g, (whole, command: string) =>
    command.includes('--store') ? whole : `"${command} --store ${word}"`,
  )
}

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
