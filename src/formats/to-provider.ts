// A session's conversation as a provider's messages: all that was said and not taken back, compacted or not.
import type { Conversation } from '../conversation/conversation.ts'
import { type ChatMessage, type Entry, shownTo } from '../conversation/message.ts'
import { NO_PROVIDER } from '../conversation/reasons.ts'
import { asText, blocksOf } from '../events/content.ts'
import { quote } from '../events/errors.ts'
import type { SurfaceEvent } from '../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import { IMPORTED_EVENT, UI_EVENT } from '../events/vocabulary.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { PASSED_OVER } from '../recorder/open-calls.ts'
import { LEFT_OVER, NO_RESULT } from '../recorder/provider-messages.ts'
import { messageIn } from '../session/surface.ts'
import { loadBinary } from './binary.ts'
import { PROVIDER_FORMATS, type ProviderFormatName } from './formats.ts'
import { Mender } from './mend.ts'
import { leftOut, type Note, type PlainMessage, type PlainPart } from './plain-message.ts'
import { fileIn } from './stored-file.ts'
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
  const [first = {}] = blocks
  if (event.type === 'tool/result') {
    const parts = await partsOf(blocksOf(first), blobs, note)
    return { role: 'tool', parts, callId: asText(first.toolCallId), isError: first.isError === true }
  }
  // The Agents SDK's system messages are stored as context, with their role in the item.
  const role =
    event.type === 'assistant/message' ? 'assistant' : fieldsOf(first.item).role === 'system' ? 'system' : 'user'
  return { role, parts: await partsOf(blocks, blobs, note) }
}

const textMessage = (role: PlainMessage['role'], texts: readonly unknown[]): PlainMessage => ({
  role,
  parts: texts.map((text) => ({ type: 'text', text: asText(text) })),
})

/** A stored message (a result with its step), one that is supplied, or the record of how the messages before it were laid out when they were imported. */
type Piece = { readonly seq: number } & (
  | { readonly event: SurfaceEvent; readonly step?: Entry }
  | { readonly plain: PlainMessage }
  | { readonly template: Fields }
)

/** A provider's format gives back exactly the messages that were imported from it. */
const isImported = (event: SurfaceEvent): boolean => {
  const { id, source } = messageIn(event)
  return id.startsWith('imported-') && (source.kind !== 'model' || source.provider === NO_PROVIDER)
}

/** A step's results follow it in the order of its calls, wherever they are in the log. An imported one stays where it was. */
function resultPieces(step: Entry, mayStayOpen: boolean, note: Note): Piece[] {
  const { seq } = step.event
  return step.calls.flatMap(({ id, result, isHosted, waitsFor }): Piece[] => {
    const event = result && shownTo('export', result)
    if (event) return [{ seq: isImported(event) && isImported(step.event) ? event.seq : seq, event, step }]
    if (isHosted) return []
    if (mayStayOpen) note('a call has no result, so the provider takes these messages only once it is given one')
    const text = waitsFor === 'approval' ? PASSED_OVER.text : NO_RESULT
    return mayStayOpen ? [] : [{ seq, plain: { ...textMessage('tool', [text]), callId: asText(id), isError: true } }]
  })
}

function piecesOf(messages: readonly ChatMessage[], isVerbatim: (event: SurfaceEvent) => boolean, note: Note): Piece[] {
  const last = messages.flatMap(({ entries }) => entries).findLast((entry) => shownTo('export', entry))
  return messages.flatMap(({ entries, events }) => {
    const stored = entries.flatMap((entry): Piece[] => {
      const event = shownTo('export', entry)
      if (!event && shownTo('page', entry)) note('a prompt that was refused or blocked was left out')
      if (!event) return []
      return [{ seq: entry.event.seq, event }, ...resultPieces(entry, entry === last || isVerbatim(event), note)]
    })
    const others = events.flatMap(({ event: { type, seq, data } }): Piece[] => {
      const { fields, parts } = fieldsOf(data)
      if (type === IMPORTED_EVENT) return [{ seq, template: fieldsOf(data) }]
      if (type !== UI_EVENT || fieldsOf(fields).role !== 'system') return []
      return [
        {
          seq,
          plain: textMessage(
            'system',
            itemsOf(parts).flatMap((part) => fieldsOf(part).text ?? []),
          ),
        },
      ]
    })
    return [...stored, ...others].sort((a, b) => a.seq - b.seq)
  })
}

/** `system` is the latest request's system prompt. Anthropic's is still among the messages here. */
export async function providerMessagesIn(
  { messages }: Conversation,
  { format, system }: { readonly format: ProviderFormatName; readonly system: string | undefined },
  blobs: Blobs,
  note: Note,
): Promise<Fields[]> {
  const { write } = PROVIDER_FORMATS[format]
  const mender = new Mender(PROVIDER_FORMATS[format], note)
  const templates = messages.flatMap(({ events }) => events).filter(({ event }) => event.type === IMPORTED_EVENT)
  const isFromThisFormat = templates.every(({ event }) => (fieldsOf(event.data).format ?? format) === format)
  const isVerbatim = (event: SurfaceEvent): boolean => isFromThisFormat && isImported(event)
  const written: Fields[] = []
  /** The messages since the last that had a template. */
  const pending: (PlainMessage & { readonly id?: string; readonly isVerbatim?: boolean })[] = []

  function writePending(some: typeof pending): void {
    const mended = some.flatMap((message) =>
      message.isVerbatim ? (mender.check(message), message) : (mender.mend(message) ?? []),
    )
    for (const message of write(mended, note)) written.push(message)
  }

  async function addTemplate({ format: source, messageIds, template }: Fields): Promise<void> {
    const ids = itemsOf(messageIds)
    const own = pending.slice(pending.length - ids.length)
    const loaded = template && own.every(({ id }, index) => id === ids[index]) && (await loadBinary(template, blobs))
    if (!loaded || own.length < ids.length || (source !== 'openai' && source !== 'anthropic')) return
    const original = fieldsOf(filled(loaded, own))
    if (source === format) {
      writePending(pending.splice(0).filter((message) => !own.includes(message)))
      for (const message of own) mender.check(message)
      return void written.push(original)
    }
    const noteLoss: Note = () => note(leftOut("some of what only the chat's own provider knows"))
    pending.push(...PROVIDER_FORMATS[source].read(original, noteLoss).filter(({ role }) => role === 'system'))
  }

  for (const piece of piecesOf(messages, isVerbatim, note)) {
    if ('template' in piece) await addTemplate(piece.template)
    else if ('plain' in piece) pending.push(piece.plain)
    else {
      const plain = await plainOf(piece.event, blobs, note)
      const leftOver = plain.role === 'tool' &&
        !piece.step && { role: 'user' as const, parts: [...textMessage('user', [LEFT_OVER]).parts, ...plain.parts] }
      pending.push(
        leftOver || {
          ...plain,
          id: messageIn(piece.event).id,
          isVerbatim: isVerbatim(piece.step?.event ?? piece.event),
        },
      )
    }
  }
  writePending(pending)
  const beginsWithSystem = written[0]?.role === 'system' || written[0]?.role === 'developer'
  return system && !beginsWithSystem ? [...write([textMessage('system', [system])], note), ...written] : written
}
