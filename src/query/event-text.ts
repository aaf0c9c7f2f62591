import { fileNamesIn } from '../conversation/shown-text.ts'
import { blocksOf } from '../events/content.ts'
import { type Envelope, isSurfaceEvent, restoredFrom } from '../events/event.ts'
import { fieldsOf, itemsOf } from '../events/json.ts'
import { messageIn } from '../session/surface.ts'

const DEEPEST_RESULT = 16

const ESCAPE = /\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])/g

/** Gives the form in which a tool's arguments, or the text of its result, are read. */
type Decode = (value: unknown, isSurelyJson: boolean) => unknown

function isJsonText(text: string): boolean {
  try {
    return /^\s*["[{]/.test(text) && JSON.parse(text) !== undefined
  } catch {
    return false
  }
}

/** Arguments are decoded even if they were cut short. A result may be any text, in which a backslash is itself. */
const unescaped: Decode = (value, isSurelyJson) =>
  typeof value === 'string' && value.includes('\\') && (isSurelyJson || isJsonText(value))
    ? value.replace(ESCAPE, (escape) => JSON.parse(`"${escape}"`) as string)
    : value

function partsOfMessage(message: unknown, decode: Decode, depth = 0): unknown[] {
  return blocksOf(message).flatMap((block) => {
    if (block.type === 'text') return [depth > 0 ? decode(block.text, false) : block.text]
    if (block.type === 'tool-call') return [block.name, decode(block.arguments, true)]
    return block.type === 'tool-result' && depth < DEEPEST_RESULT ? partsOfMessage(block, decode, depth + 1) : []
  })
}

function partsOf({ type, data: payload }: Envelope, decode: Decode): unknown[] {
  const data = fieldsOf(payload)
  switch (type) {
    case 'user/message':
      return partsOfMessage(data, decode)
    case 'assistant/message':
      return partsOfMessage(data.message, decode)
    case 'tool/call':
      return [data.name, decode(data.arguments, true)]
    case 'tool/result':
      return [...partsOfMessage(data.message, decode), fieldsOf(data.error).name, fieldsOf(data.error).code]
    case 'todo/write':
      return itemsOf(data.todos).flatMap((todo) => [fieldsOf(todo).status, fieldsOf(todo).content])
    case 'turn/end': {
      const { kind, error } = fieldsOf(data.reason)
      if (kind === 'error') return [kind, fieldsOf(error).message]
      return kind === 'aborted' || kind === 'max-tokens' || kind === 'interrupted' ? [kind] : []
    }
    default:
      return []
  }
}

function textOf(event: Envelope, decode: Decode, more: readonly string[] = []): string {
  if (event.type === 'assistant/chunk' || restoredFrom(event) !== undefined) return ''
  return [...partsOf(event, decode), ...more]
    .map((part) => (typeof part === 'string' ? part.trim() : ''))
    .filter(Boolean)
    .join('\n')
}

/** What filters read of an event. Reasoning, images, chunks and restored copies give nothing. */
export const eventText = (event: Envelope): string => textOf(event, (value) => value)

/** What search reads: the same and the names of files, with the escapes of JSON decoded, so that a word after `\n` is one of its own. */
export const searchText = (event: Envelope): string =>
  textOf(event, unescaped, isSurfaceEvent(event) ? fileNamesIn(messageIn(event)) : [])

const GIST_CHARACTERS = 160

/** The start of what an event says, for a list with one line for each. */
export function gistOf(event: Envelope): string {
  const { text, argumentsDelta } = fieldsOf(fieldsOf(event.data).chunk)
  const words = eventText(event) || JSON.stringify(text ?? argumentsDelta ?? event.data)
  return words.length > GIST_CHARACTERS ? `${words.slice(0, GIST_CHARACTERS)}…` : words
}
