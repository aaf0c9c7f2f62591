// A session's conversation as a provider's messages: all that was said and not taken back, compacted or not.
import { asText, blocksOf } from '../events/content.ts'
import { quote } from '../events/errors.ts'
import { type Envelope, isNewMessage, type SurfaceEvent } from '../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import { IMPORTED_EVENT, UI_EVENT } from '../events/vocabulary.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { withoutRewound } from '../recorder/rewind.ts'
import { pairCalls } from '../session/call-pairs.ts'
import { headerIn } from '../session/request-header.ts'
import { messageIn } from '../session/surface.ts'
import { loadBinary } from './binary.ts'
import { fileIn } from './stored-file.ts'
import { PROVIDER_FORMATS, type ProviderFormatName } from './formats.ts'
import { leftOut, type Note, type PlainMessage, type PlainPart } from './plain-message.ts'
import { filled } from './template.ts'

type Blobs = Pick<SessionFiles, 'get'>

async function partsOf(blocks: readonly Fields[], blobs: Blobs, note: Note): Promise<PlainPart[]> {
  const parts: PlainPart[] = []
  for (const block of blocks) {
    const { type, text, id, name } = block
    const { signature } = fieldsOf(fieldsOf(block.providerOptions).anthropic)
    if (type === 'text') parts.push({ type, text: asText(text) })
    else if (type === 'reasoning') parts.push({ type, text: asText(text), signature })
    else if (type === 'tool-call')
      parts.push({ type, id: asText(id), name: asText(name), arguments: asText(block.arguments) })
    else {
      const file = await fileIn(block, blobs)
      if (file) parts.push({ type: 'file', ...file })
      else note(leftOut(`a block of type ${quote(type)}`))
    }
  }
  return parts
}

async function plainOf(event: SurfaceEvent, blobs: Blobs, note: Note): Promise<PlainMessage> {
  const blocks = blocksOf(messageIn(event))
  if (event.type !== 'tool/result')
    return { role: event.type === 'user/message' ? 'user' : 'assistant', parts: await partsOf(blocks, blobs, note) }
  const [result = {}] = blocks
  const parts = await partsOf(blocksOf(result), blobs, note)
  return { role: 'tool', parts, callId: asText(result.toolCallId), isError: result.isError === true }
}

/**
 * Results are logged as they finish, and one that waited for approval may even follow a later prompt. Providers want them
 * right after their calls, in order. An imported one stays where it was.
 */
function withResultsInPlace(events: readonly Envelope[]): Envelope[] {
  const nodes = events.filter(isNewMessage)
  const imported = new Set(
    events.flatMap(({ type, data }) => (type === IMPORTED_EVENT ? itemsOf(fieldsOf(data).messageIds) : [])),
  )
  const results = new Map<Envelope, Envelope[]>()
  for (const { askedAt, answeredAt = -1 } of pairCalls(nodes)) {
    const [answer, result] = [nodes[askedAt]!, nodes[answeredAt]]
    if (result && !imported.has(messageIn(result).id)) results.set(answer, [...(results.get(answer) ?? []), result])
  }
  const moved = new Set([...results.values()].flat())
  return events.flatMap((event) => (moved.has(event) ? [] : [event, ...(results.get(event) ?? [])]))
}

const systemMessage = (texts: readonly unknown[]): PlainMessage => ({
  role: 'system',
  parts: texts.map((text) => ({ type: 'text', text: asText(text) })),
})

export async function providerMessagesIn(
  events: readonly Envelope[],
  format: ProviderFormatName,
  blobs: Blobs,
  note: Note,
): Promise<Fields[]> {
  const { write } = PROVIDER_FORMATS[format]
  const written: Fields[] = []
  /** The messages since the last that had a template. */
  const pending: (PlainMessage & { readonly id?: string })[] = []

  async function addTemplate({ format: source, messageIds, template }: Fields): Promise<void> {
    const ids = itemsOf(messageIds)
    const own = pending.slice(pending.length - ids.length)
    const loaded = template && own.every(({ id }, index) => id === ids[index]) && (await loadBinary(template, blobs))
    if (!loaded || own.length < ids.length || (source !== 'openai' && source !== 'anthropic')) return
    const original = fieldsOf(filled(loaded, own))
    if (source === format) {
      const earlier = pending.splice(0).filter((message) => !own.includes(message))
      for (const message of [...write(earlier, note), original]) written.push(message)
      return
    }
    const noteLoss: Note = () => note(leftOut("some of what only the chat's own provider knows"))
    pending.push(...PROVIDER_FORMATS[source].read(original, noteLoss).filter(({ role }) => role === 'system'))
  }

  for (const event of withResultsInPlace(withoutRewound(events))) {
    const data = fieldsOf(event.data)
    if (event.type === IMPORTED_EVENT) await addTemplate(data)
    else if (event.type === UI_EVENT && fieldsOf(data.fields).role === 'system')
      pending.push(systemMessage(itemsOf(data.parts).flatMap((part) => fieldsOf(part).text ?? [])))
    else if (isNewMessage(event)) pending.push({ ...(await plainOf(event, blobs, note)), id: messageIn(event).id })
  }
  const messages = written.concat(write(pending, note))
  const header = events.findLast(({ type }) => type === 'request/header')
  const system = header && headerIn(header)?.system
  const hasSystem = messages.some(({ role }) => role === 'system' || role === 'developer')
  return system && !hasSystem ? [...write([systemMessage([system])], note), ...messages] : messages
}
