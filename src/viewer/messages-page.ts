import { asText, blocksOf } from '../events/content.ts'
import { fieldsOf } from '../events/json.ts'
import { describeCall } from '../projections/narrator.ts'
import type { MessageEntry, Page, Position } from './api.ts'
import { messageEntry } from './entries.ts'
import type { Outlines } from './outlines.ts'
import { type Request, requestAt, type StepChoice } from './request-view.ts'
import type { WatchedLog } from './watched-log.ts'

const MESSAGES = 40

function entryAt({ messages, areNew, index, outline }: Request, place: number): MessageEntry {
  const { message, event, remark } = messages[place]!
  const { callId } = fieldsOf(message.source)
  const answer =
    callId === undefined ? undefined : messages.findLast((each, at) => at < place && each.message.role === 'assistant')
  const call = blocksOf(answer?.message).find(({ type, id }) => type === 'tool-call' && id === callId)
  const { seq = 0, time = 0 } = event ?? outline.steps[index] ?? answer?.event ?? {}
  return {
    ...messageEntry({ seq, time }, message),
    ...(call && { source: describeCall({ name: asText(call.name), arguments: asText(call.arguments) }) }),
    key: String(place),
    remark,
    sentAs: { step: index + 1, place },
    isNew: areNew[place],
  }
}

export async function messagesPage(
  log: WatchedLog,
  outlines: Outlines,
  choice: StepChoice,
  position: Position,
): Promise<Page<MessageEntry>> {
  const request = await requestAt(log, outlines, choice)
  const { length } = request.messages
  const to = Math.min(length, 'from' in position ? position.from + MESSAGES : position.before)
  const from = 'from' in position ? Math.min(position.from, to) : Math.max(0, to - MESSAGES)
  const items = Array.from({ length: to - from }, (_, offset) => entryAt(request, from + offset))
  return { items, from, to, ...(to === length && { tail: [] }) }
}
