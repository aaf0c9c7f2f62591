import { blocksOf } from '../events/content.ts'
import type { Envelope } from '../events/event.ts'
import { fieldsOf, itemsOf } from '../events/json.ts'

const DEEPEST_RESULT = 16

function partsOfMessage(message: unknown, depth = 0): unknown[] {
  return blocksOf(message).flatMap((block) => {
    if (block.type === 'text') return [block.text]
    if (block.type === 'tool-call') return [block.name, block.arguments]
    return block.type === 'tool-result' && depth < DEEPEST_RESULT ? partsOfMessage(block, depth + 1) : []
  })
}

function partsOf({ type, data: payload }: Envelope): unknown[] {
  const data = fieldsOf(payload)
  switch (type) {
    case 'user/message':
      return partsOfMessage(data)
    case 'assistant/message':
      return partsOfMessage(data.message)
    case 'tool/call':
      return [data.name, data.arguments]
    case 'tool/result':
      return [...partsOfMessage(data.message), fieldsOf(data.error).name, fieldsOf(data.error).code]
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

/** What filters and search read of an event. Reasoning, images and chunks give nothing. */
export function eventText(event: Envelope): string {
  if (event.type === 'assistant/chunk') return ''
  return partsOf(event)
    .map((part) => (typeof part === 'string' ? part.trim() : ''))
    .filter(Boolean)
    .join('\n')
}

const GIST_CHARACTERS = 160

/** The start of what an event says, for a list with one line for each. */
export function gistOf(event: Envelope): string {
  const { text, argumentsDelta } = fieldsOf(fieldsOf(event.data).chunk)
  const words = eventText(event) || JSON.stringify(text ?? argumentsDelta ?? event.data)
  return words.length > GIST_CHARACTERS ? `${words.slice(0, GIST_CHARACTERS)}…` : words
}
