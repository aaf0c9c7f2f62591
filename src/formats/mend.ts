// Makes exported messages into a request that a provider takes, and says what that cost.
import { isDeepStrictEqual } from 'node:util'
import { quote } from '../events/errors.ts'
import { itemsOf } from '../events/json.ts'
import { ID_THAT_ALL_TAKE } from '../recorder/provider-messages.ts'
import {
  leftOut,
  type Note,
  partsOfType,
  type PlainMessage,
  type PlainPart,
  type ProviderFormat,
} from './plain-message.ts'
import type { PlainFile } from './stored-file.ts'

const IMAGE_SIGNATURES: Readonly<Record<string, RegExp>> = {
  'image/png': /^\x89PNG/,
  'image/jpeg': /^\xff\xd8\xff/,
  'image/gif': /^GIF8/,
  'image/webp': /^RIFF[^]{4}WEBP/,
}
const IS_TEXT = /^text\/|[/+](json|xml)$/

/** The AI SDK lets a picture have the type `image`, and a provider wants to be told which kind. */
function withExactType<File extends PlainFile>(file: File): File {
  const start = /^image(\/\*)?$/.test(file.mediaType) && file.bytes?.toString('latin1', 0, 12)
  const mediaType = start && Object.keys(IMAGE_SIGNATURES).find((type) => IMAGE_SIGNATURES[type]!.test(start))
  return mediaType ? { ...file, mediaType } : file
}

/** One for each export, because no two calls of a request may have the same id. */
export class Mender {
  readonly #format: ProviderFormat
  readonly #note: Note
  readonly #usedIds = new Set<string>()
  /** For each stored id of the last answer, the ids that its calls were given and that have no result yet. */
  readonly #openIds = new Map<string, string[]>()

  constructor(format: ProviderFormat, note: Note) {
    this.#format = format
    this.#note = note
  }

  /** `undefined` if nothing of the message can be sent. */
  mend(message: PlainMessage): PlainMessage | undefined {
    const { role, callId = '' } = message
    if (role === 'assistant') this.#openIds.clear()
    const mended = { ...message, parts: message.parts.flatMap((part) => this.#mendPart(part)) }
    if (role === 'tool') return { ...mended, callId: this.#openIds.get(callId)?.shift() ?? callId }
    const [{ content, tool_calls: calls } = {}] = this.#format.write([mended], () => {})
    if (calls || (typeof content === 'string' ? content : itemsOf(content)).length > 0) return mended
    this.#format.write([mended], this.#note)
    if (mended.parts.length > 0) this.#note(leftOut('a message with no text, call or file that the provider takes'))
    return undefined
  }

  /** For a message that is given back as it was imported. It only says whether the provider would refuse it. */
  check(message: PlainMessage): void {
    const mended = new Mender(this.#format, () => {}).mend(message)
    const ids = partsOfType(message.parts, 'tool-call').map(({ id }) => id)
    if (!isDeepStrictEqual(mended?.parts, message.parts) || ids.some((id) => this.#usedIds.has(id)))
      this.#note('a message is as it was imported, and the provider may refuse it')
    for (const id of ids) this.#usedIds.add(id)
  }

  #mendPart(part: PlainPart): PlainPart[] {
    if (part.type === 'text') return part.text.trim() ? [part] : []
    if (part.type === 'tool-call') return [{ ...part, id: this.#idFor(part.id) }]
    if (part.type !== 'file') return [part]
    const file = withExactType(part)
    const isPicture = file.mediaType.startsWith('image')
    if (!file.bytes || (isPicture ? file.mediaType in IMAGE_SIGNATURES : this.#format.takesDocument(file.mediaType)))
      return [file]
    const isText = IS_TEXT.test(file.mediaType)
    const what = `a file of type ${quote(file.mediaType)}`
    this.#note(isText ? `${what} has no place in this format, and was written as text` : leftOut(what))
    return isText ? [{ type: 'text', text: `[${file.filename ?? 'file'}]\n${file.bytes.toString()}` }] : []
  }

  #idFor(stored: string): string {
    let id = ID_THAT_ALL_TAKE.test(stored) ? stored : ''
    for (let count = this.#usedIds.size; !id || this.#usedIds.has(id); count++) id = `call_${count}`
    this.#usedIds.add(id)
    this.#openIds.set(stored, [...(this.#openIds.get(stored) ?? []), id])
    return id
  }
}
