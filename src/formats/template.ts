// A provider's message has keys and shapes that the log has no place for. Its template keeps those, and refers to the
// log for the texts and files, so that an export gives the same message back and nothing is stored twice.
import { isDeepStrictEqual } from 'node:util'
import { isObject, jsonIn } from '../events/json.ts'
import { urlOf } from './stored-file.ts'
import type { PlainMessage, PlainPart } from './plain-message.ts'

const REFERENCE = '$stored'
/** The keys under which either provider has content. A role or a type that happens to equal a text is not a copy of it. */
const CONTENT_KEY =
  /^(content|text|refusal|reasoning|reasoning_content|thinking|signature|arguments|input|data|file_data|url|image_url)$/

/** Each form in which a provider may have a part's content. */
function valuesOf(part: PlainPart): unknown[] {
  if (part.type === 'text') return [part.text]
  if (part.type === 'reasoning') return [part.text, part.signature]
  if (part.type === 'tool-call') return [part.arguments, jsonIn(part.arguments)]
  const { bytes, mediaType } = part
  return [urlOf(part), bytes?.toString('base64'), mediaType.startsWith('text/') ? bytes?.toString() : undefined]
}

const valuesIn = (messages: readonly PlainMessage[]): unknown[] =>
  messages.flatMap(({ parts }) => parts.flatMap(valuesOf))

function mapChildren(value: unknown, map: (child: unknown, key: string) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => map(item, ''))
  if (!isObject(value)) return value
  const entries = Object.entries(value).map(([key, field]) => [key, map(field, key)])
  return Object.fromEntries(entries.filter(([, field]) => field !== undefined))
}

export function templateOf(original: unknown, stored: readonly PlainMessage[]): unknown {
  const values = valuesIn(stored)
  const refer = (value: unknown, key: string): unknown => {
    const index = CONTENT_KEY.test(key) ? values.findIndex((each) => isDeepStrictEqual(each, value)) : -1
    return index < 0 ? mapChildren(value, refer) : { [REFERENCE]: index }
  }
  return refer(original, '')
}

export function filled(template: unknown, stored: readonly PlainMessage[]): unknown {
  const values = valuesIn(stored)
  const fill = (value: unknown): unknown =>
    isObject(value) && REFERENCE in value ? values[Number(value[REFERENCE])] : mapChildren(value, fill)
  return fill(template)
}
