// Reads the blocks that the adapters store, without the frameworks that they came from.
import { blocksOf, isBlobHash, textOf } from '../events/content.ts'
import { type Fields, fieldsOf, isName, jsonIn, walkJson } from '../events/json.ts'

/** Begins the type of a block that holds one of the AI SDK's parts whole, because format 0 has no block for it. */
export const KEPT = 'ai-sdk/'

/** The `model` in the source of an imported answer. */
export const IMPORTED_MODEL = 'imported'

/** The part that a block was kept for, if it was. */
export const keptPart = (block: Fields): Fields | undefined =>
  String(block.type).startsWith(KEPT) ? fieldsOf(block.part) : undefined

export function parseInput(input: unknown): unknown {
  const parsed = typeof input === 'string' ? jsonIn(input || '{}') : undefined
  return parsed === undefined ? input : parsed
}

/** The AI SDK's name for the kind of output that a `tool-result` block holds, such as `json`. */
export const outputKindOf = (result: Fields): string => String(fieldsOf(blocksOf(result)[0]?.output).type)

/** The value that a tool returned, as far as its `tool-result` block has it. */
export const outputOf = (result: Fields): unknown =>
  outputKindOf(result).endsWith('json') ? parseInput(textOf(result)) : textOf(result)

/** A file as a block names it: by the hash of its stored bytes, or by its URL. */
export interface FileReference {
  readonly mediaType: string
  readonly filename: string | undefined
  readonly hash: string | undefined
  readonly url: unknown
}

/** The file in a block, whichever adapter stored it. */
export function fileReferenceIn(block: Fields): FileReference | undefined {
  const kind = /(image|file|audio)$/.exec(String(block.type))?.[1]
  if (!kind) return undefined
  const found: Fields = {}
  walkJson(block, (each) => void Object.assign(found, each))
  if (block.shownAs) Object.assign(found, { filename: undefined }, block.shownAs)
  const { attachmentId, $blob: hash = attachmentId, prefix, name, filename = name } = found
  const { mediaType = /^data:([^;,]+)/.exec(String(prefix))?.[1] } = found
  return {
    mediaType: isName(mediaType) ? mediaType : kind === 'image' ? 'image/*' : 'application/octet-stream',
    filename: isName(filename) ? filename : undefined,
    hash: isBlobHash(hash) ? hash : undefined,
    url: found.url ?? fieldsOf(block.part)[kind],
  }
}
