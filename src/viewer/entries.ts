import { isSummary } from '../conversation/reasons.ts'
import type { Message } from '../events/shapes.ts'
import { describeCall, type Passage, type ToldCall, type ToldMessage } from '../projections/narrator.ts'
import { agentOf, isToolError, remarkOf, sourceNameOf, voiceOf } from '../projections/wording.ts'
import type { Entry, MessageEntry } from './api.ts'
import { contentOf } from './content.ts'

export function messageEntry({ seq, time }: { seq: number; time: number }, message: Message): MessageEntry {
  const about = { voice: voiceOf(message), source: sourceNameOf(message), agent: agentOf(message) }
  return {
    kind: 'message',
    key: String(seq),
    seq,
    time,
    ...about,
    isError: isToolError(message),
    ...contentOf(message),
  }
}

function toldEntry(told: ToldMessage): MessageEntry {
  const { message, call, calls, streamedFrom = told.seq } = told
  const outcomeOf = ({ state, result, name, isRefused }: ToldCall): NonNullable<MessageEntry['calls']>[number] => ({
    state,
    result: result && { ...toldEntry(result), source: name, isRefused },
  })
  return {
    ...messageEntry(told, message),
    key: String(streamedFrom),
    remark: remarkOf(told),
    calls: calls?.map(outcomeOf),
    ...(call && { source: describeCall(call), isRefused: call.isRefused }),
  }
}

export function entryOf(passage: Passage): Entry {
  const { kind, seq, time } = passage
  if (kind === 'note') return passage
  if (kind === 'message') return toldEntry(passage)
  if (kind === 'replacement')
    return { ...messageEntry(passage, passage.message), kind, isCompaction: isSummary(passage.message) }
  return { kind, key: String(seq), seq, time, voice: 'assistant', source: '', ...contentOf(passage, { isWhole: true }) }
}
