// Makes single blocks fit to send. A block that already is comes back as the same object.
import { blocksOf } from '../events/content.ts'
import { type Fields, isObject, jsonIn } from '../events/json.ts'

const wellFormed = (value: unknown): string => (typeof value === 'string' ? value.toWellFormed() : '')

/** `JSON.stringify` escapes a surrogate only if it is alone, which finds those in keys and values alike. */
function withoutLoneEscapes(value: Fields, text: string): string {
  const written = JSON.stringify(value)
  const mended = written.replace(/(\\\\)|\\ud[89a-f]../g, (_, backslash?: string) => backslash ?? '\ufffd')
  return mended === written ? text : mended
}

/** Providers take only an object. Anything else is put inside one, so that the model still sees what it wrote. */
function objectArguments(given: unknown): string {
  const text = wellFormed(typeof given === 'string' ? given : JSON.stringify(given))
  if (!text.trim()) return '{}'
  const value = jsonIn(text)
  if (isObject(value)) return /\\ud/i.test(text) ? withoutLoneEscapes(value, text) : text
  return JSON.stringify({ invalid_arguments: text })
}

const changed = (block: Fields, changes: Fields): Fields =>
  Object.entries(changes).every(([key, value]) => block[key] === value) ? block : { ...block, ...changes }

/** A provider takes back more kinds of name from its own models than every provider takes. */
export function sendableCall(block: Fields, isOwn: boolean): Fields {
  // The input of a provider's custom tool is free text.
  if (isOwn && block.takesText === true) return block
  const given = wellFormed(block.name)
  const name = isOwn && /^[\w.:-]{1,128}$/.test(given) ? given : given.replace(/[^\w-]/g, '_').slice(0, 64)
  return changed(block, { name: name || 'unnamed_tool', arguments: objectArguments(block.arguments) })
}

/** What any message may hold: no blank text, and no call or result, which only count in their own places. */
export function sendableContent(block: Fields): Fields[] {
  const { type } = block
  if (typeof type !== 'string' || type === 'tool-call' || type === 'tool-result') return []
  if (type !== 'text' && type !== 'reasoning') return [block]
  const text = wellFormed(block.text)
  // Reasoning may be empty and still have a signature that must go back.
  return type === 'text' && !text.trim() ? [] : [changed(block, { text })]
}

export const sendableOutput = (result: Fields): Fields[] => blocksOf(result).flatMap(sendableContent)
