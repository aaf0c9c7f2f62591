// Empties a message, and every event that repeats it. Calls keep their ids and names, so that each still has its result.
import { blocksOf } from '../../events/content.ts'
import { type Envelope, isSurfaceEvent, isSurfaceType } from '../../events/event.ts'
import { type Fields, fieldsOf, isObject, itemsOf } from '../../events/json.ts'
import { APPROVALS, IMPORTED_EVENT, PAUSED_EVENT, UI_EVENT, UI_PROMPT_EVENT } from '../../events/vocabulary.ts'
import { REQUEST_EVENT } from '../../recorder/request.ts'
import { emptied, mapEntries, mapItems } from './content.ts'
import { contentOf, type Erased, messageOf, stepOf, textsIn } from './message-content.ts'
import type { MessageEvents } from './message-target.ts'
import { withoutOnPage } from './page-parts.ts'
import { eventsAmong, mapPayloads, type Records } from './records.ts'
import { ERASED, ERASED_ARGUMENTS, ERASED_BLOCK } from './secret.ts'
import { mapStreams, type Stream } from './streams.ts'

function emptyBlock({ type, id, name, toolCallId, isError }: Fields): Fields {
  if (type === 'tool-call') return { type, id, name, arguments: ERASED_ARGUMENTS }
  return type === 'tool-result' ? { type, toolCallId, content: [ERASED_BLOCK], isError } : ERASED_BLOCK
}

function emptyMessage(message: Fields): Fields {
  const blocks = blocksOf(message).map(emptyBlock)
  const pairs = blocks.filter((block) => block !== ERASED_BLOCK)
  const content = pairs.length < blocks.length ? [ERASED_BLOCK, ...pairs] : pairs
  return { id: message.id, role: message.role, content, source: emptied(message.source) }
}

/** A logged request is never sent again, so any block of it that holds the message may go. */
function withoutInRequest(piece: unknown, { texts, hashes }: Erased): unknown {
  const blocks = blocksOf(piece)
  const holdsIt = (block: Fields): boolean => {
    const json = JSON.stringify(block)
    return [...texts, ...hashes].some((text) => json.includes(JSON.stringify(text).slice(1, -1)))
  }
  const content = mapItems(blocks, (block) => (holdsIt(block) ? emptyBlock(block) : block))
  return content === blocks ? piece : { ...fieldsOf(piece), content }
}

/** Another program's event may hold the message itself, as dsh's record of its inbox does. */
function withoutEmbedded(value: unknown, erased: Erased): unknown {
  if (Array.isArray(value)) return mapItems(value, (item) => withoutEmbedded(item, erased))
  if (!isObject(value)) return value
  if (erased.ids.has(value.id) && Array.isArray(value.content)) return emptyMessage(value)
  return mapEntries(value, (key, field) => [key, withoutEmbedded(field, erased)])
}

function payloadWithout(event: Envelope, erased: Erased, turn: unknown): unknown {
  const { type, seq } = event
  const data = fieldsOf(event.data)
  const isInStep = erased.steps.has(stepOf(data)) || erased.turns.has(data.turn)
  const citesIt = itemsOf(data.messageSeqs).some((cited) => erased.seqs.has(cited))
  if (isSurfaceType(type)) {
    if (!erased.seqs.has(seq)) return event.data
    return type === 'user/message'
      ? emptyMessage(data)
      : { ...data, message: emptyMessage(messageOf(event)), meta: undefined }
  }
  switch (type) {
    case 'assistant/chunk': {
      const chunk = fieldsOf(data.chunk)
      if (!isInStep || !chunk.block) return event.data
      return { ...data, chunk: { ...chunk, block: emptyBlock(fieldsOf(chunk.block)) } }
    }
    case 'tool/call':
      // Some servers give every call the same id.
      if (!erased.texts.includes(String(data.arguments))) return event.data
      return erased.calls.has(data.callId) ? { ...data, arguments: ERASED_ARGUMENTS } : event.data
    case APPROVALS: {
      if (!erased.touchedTurns.has(turn)) return event.data
      const isErased = (part: unknown): boolean => erased.calls.has(fieldsOf(part).toolCallId)
      return { ...data, parts: itemsOf(data.parts).map((part) => (isErased(part) ? emptied(part) : part)) }
    }
    case 'session/title':
      return citesIt ? { ...data, title: ERASED } : event.data
    case 'session/title-llm-request':
      return citesIt ? { ...data, messages: itemsOf(data.messages).map(fieldsOf).map(emptyMessage) } : event.data
    case 'compaction/summary':
      if (!erased.compactions.has(data.compactionId)) return event.data
      return { ...data, summary: [ERASED_BLOCK], rawOutput: data.rawOutput && [ERASED_BLOCK] }
    case REQUEST_EVENT:
      return {
        ...data,
        messages: data.messages && itemsOf(data.messages).map((each) => withoutInRequest(each, erased)),
      }
    case IMPORTED_EVENT:
      return itemsOf(data.messageIds).some((id) => erased.ids.has(id)) ? {} : event.data
    default:
      return withoutEmbedded(event.data, erased)
  }
}

/** A stream that the page was sent belongs to the erased step unless it is the text of an answer that stays. */
function streamFinder(erased: Erased, events: readonly Envelope[]): (stream: Stream) => boolean {
  const answers = events.filter(({ type }) => type === 'assistant/message')
  const others = new Set(textsIn(answers.filter(({ seq }) => !erased.seqs.has(seq))))
  const turns = new Set(answers.filter(({ seq }) => erased.seqs.has(seq)).map(({ data }) => fieldsOf(data).turn))
  return (stream) => {
    if (erased.turns.has(stream.turn)) return true
    if (!stream.isForPage) return erased.steps.has(stepOf(stream))
    if (!turns.has(stream.turn)) return false
    return stream.callId === undefined ? !others.has(stream.pieces.join('')) : erased.calls.has(stream.callId)
  }
}

export function withoutMessage(records: Records, found: MessageEvents): Records {
  if (found.messages.length + found.turns.size === 0) return records
  const erased = contentOf(found)
  const isErased = streamFinder(erased, eventsAmong(records))
  const streamed = mapStreams(records, (stream) =>
    isErased(stream) ? stream.pieces.map((_, index) => (index === 0 ? ERASED : '')) : stream.pieces,
  )
  let turn: unknown
  let isAfterIt = false
  let isAfterAny = false
  return mapPayloads(streamed, (event) => {
    const { type, data, seq } = event
    if (type === 'turn/start') turn = fieldsOf(data).turn
    if (isSurfaceEvent(event)) isAfterAny = (isAfterIt = erased.seqs.has(seq)) || isAfterAny
    if (type === UI_EVENT) return withoutOnPage(fieldsOf(data), erased, turn)
    // A saved run holds the whole conversation, in the SDK's own form.
    if (type === PAUSED_EVENT) return isAfterAny ? {} : data
    return type === UI_PROMPT_EVENT ? (isAfterIt ? {} : data) : payloadWithout(event, erased, turn)
  })
}

export function titlesMadeFrom(records: Records, { messages }: MessageEvents): unknown[] {
  const citesIt = (data: Fields): boolean => messages.some(({ seq }) => itemsOf(data.messageSeqs).includes(seq))
  const titles = records.flatMap(({ type, data }) => (type === 'session/title' ? [fieldsOf(data)] : []))
  return titles.filter(citesIt).map(({ title }) => title)
}

export const withoutTitles = (records: Records, titles: readonly unknown[]): Records =>
  mapPayloads(records, ({ type, data }) =>
    type === 'session/title' && titles.includes(fieldsOf(data).title) ? { ...fieldsOf(data), title: ERASED } : data,
  )
