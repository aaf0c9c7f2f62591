// Adds a provider's messages to a chat's log.
import { isDeepStrictEqual } from 'node:util'
import { NO_PROVIDER } from '../conversation/reasons.ts'
import type { Fields } from '../events/json.ts'
import { IMPORTED_EVENT } from '../events/vocabulary.ts'
import { kept } from './ai-sdk-blocks.ts'
import { storeBinary } from './binary.ts'
import type { ChatLog } from './chat-log.ts'
import { PROVIDER_FORMATS, type ProviderFormatName } from './formats.ts'
import { type Note, notSent, type PlainMessage, type PlainPart } from './plain-message.ts'
import { templateOf } from './template.ts'

async function blockOf(part: PlainPart, { files }: ChatLog): Promise<Fields> {
  if (part.type === 'reasoning') {
    const { signature, ...block } = part
    return { ...block, providerOptions: signature === undefined ? undefined : { anthropic: { signature } } }
  }
  if (part.type !== 'file') return { ...part }
  const { bytes, url, ...about } = part
  return bytes ? { ...about, data: await files.put(bytes) } : { ...kept({ ...about, data: { type: 'url', url } }) }
}

/** Resolves to whether it has a place among the messages that a model is sent. */
async function addPlain(log: ChatLog, id: string, message: PlainMessage, time: number | undefined): Promise<boolean> {
  const { role, parts, callId = '', isError } = message
  if (role === 'system') return false
  const content = await Promise.all(parts.map((part) => blockOf(part, log)))
  if (role === 'user') {
    log.beginTurn(time)
    log.user(id, content)
    return true
  }
  log.advanceTo(time)
  if (role === 'tool') return log.result(id, callId, content, isError)
  // A signature holds only for the request that it was made in, whose system prompt and tools are not known.
  log.answer(id, content, NO_PROVIDER)
  return true
}

export async function addProviderMessage(
  log: ChatLog,
  format: ProviderFormatName,
  original: Fields,
  { time, note }: { readonly time: number | undefined; readonly note: Note },
): Promise<void> {
  const { read, write } = PROVIDER_FORMATS[format]
  const [stored, messageIds]: [PlainMessage[], string[]] = [[], []]
  for (const message of read(original, note)) {
    const id = log.nextId()
    if (await addPlain(log, id, message, time)) {
      stored.push(message)
      messageIds.push(id)
    } else note(notSent(message.role === 'system' ? 'a system prompt' : 'a result that follows no call'))
  }
  // Results may be grouped into messages in several ways, so only a template tells which it was.
  const isPlain =
    stored.every(({ role }) => role !== 'tool') &&
    isDeepStrictEqual(
      write(stored, () => {}),
      [original],
    )
  if (isPlain) return
  const template = await storeBinary(templateOf(original, stored), log.files.put)
  log.add(IMPORTED_EVENT, { format, messageIds, template }, { ignorable: true })
}
