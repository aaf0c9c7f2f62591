// A message's blocks as the parts that the page shows. Any block may have any shape.
import { asText, blocksOf } from '../events/content.ts'
import type { Fields } from '../events/json.ts'
import { isBlobHash } from '../store/blobs.ts'
import type { Content, FilePart, Part } from './api.ts'

/** What a page of messages carries of each. */
const PREVIEW_CHARACTERS = 20_000
/** So that a message of very many short blocks is cut too. */
const CHARACTERS_A_PART = 100
const DEEPEST = 8

/** Each framework has its own shapes for a file, so its place, name and type are looked for at any depth. */
function fileIn(block: Fields): FilePart | undefined {
  const file: { -readonly [Key in keyof FilePart]: FilePart[Key] } = { kind: 'file' }
  const mayBeRemote = /image|file/.test(asText(block.type))
  const look = (value: unknown, key: string, depth: number): void => {
    if (typeof value === 'object' && depth < DEEPEST)
      for (const [inner, field] of Object.entries(value ?? {})) look(field, inner, depth + 1)
    if (typeof value !== 'string') return
    const hash = key === '$blob' ? value : key === 'attachmentId' ? value.replace(/^sha256:/, '') : undefined
    if (isBlobHash(hash)) file.hash ??= hash
    else if (key === 'prefix') file.mediaType ??= /^data:([^;,]+)/.exec(value)?.[1]
    else if (key === 'mediaType') file.mediaType = value
    else if (key === 'name' || key === 'filename') file.name ??= value
    else if (mayBeRemote && /^(https?:\/\/|data:image\/)/.test(value)) file.url ??= value
  }
  look(block, '', 0)
  return file.hash || file.url || block.type === 'image' ? file : undefined
}

function partsOf(message: unknown, depth = 0): Part[] {
  return blocksOf(message).flatMap((block): Part[] => {
    const { type } = block
    if (type === 'text' || type === 'reasoning') return [{ kind: type, text: asText(block.text) }]
    if (type === 'tool-call') return [{ kind: 'call', name: asText(block.name), text: asText(block.arguments) }]
    if (type === 'tool-result' && depth < DEEPEST) return partsOf(block, depth + 1)
    return [fileIn(block) ?? { kind: 'other', name: asText(type), text: asText(block) }]
  })
}

export function contentOf(message: unknown, { isWhole = false } = {}): Content {
  const parts: Part[] = []
  let room = isWhole ? Infinity : PREVIEW_CHARACTERS * 2
  let omitted = 0
  for (const part of partsOf(message)) {
    const text = part.kind === 'file' ? '' : part.text
    // Long reasoning must not crowd out the answer after it.
    const shown = text.slice(0, Math.max(0, isWhole ? room : Math.min(room, PREVIEW_CHARACTERS)))
    if (room > 0) parts.push(part.kind === 'file' ? part : { ...part, text: shown })
    omitted += room > 0 ? text.length - shown.length : text.length || 1
    room -= shown.length + CHARACTERS_A_PART
  }
  return { parts, omitted }
}
