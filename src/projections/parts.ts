// A message's blocks as the parts that a person is shown. Any block may have any shape.
import { asText, blocksOf, isBlobHash } from '../events/content.ts'
import { type Fields, fieldsOf, isName, itemsOf } from '../events/json.ts'

export interface FilePart {
  readonly kind: 'file'
  readonly name?: string
  readonly mediaType?: string
  readonly hash?: string
  readonly url?: string
}

export type Part =
  | { readonly kind: 'text' | 'reasoning' | 'refusal'; readonly text: string }
  /** A call with its arguments, what a provider's own tool was given and gave, or a block of an unknown type as JSON. */
  | {
      readonly kind: 'call' | 'provider-call' | 'provider-result' | 'other'
      readonly name: string
      readonly text: string
    }
  /** A page or a document that an answer rests on. `text` is its title. */
  | { readonly kind: 'source'; readonly text: string; readonly url?: string }
  | FilePart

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

function sourceOf({ title, filename, url }: Fields): Part {
  return { kind: 'source', text: asText(title ?? filename ?? url), url: isName(url) ? url : undefined }
}

/** The adapters keep what format 0 has no block for under a type of their own, with the SDK's `part` or `item` in it. */
function keptParts({ type, part, item }: Fields): Part[] | undefined {
  const kept = fieldsOf(part ?? item)
  const { toolName = kept.name ?? kept.type, input = kept.arguments, result = kept.output, providerData } = kept
  const name = asText(toolName)
  if (type === 'ai-sdk/source') return [sourceOf(kept)]
  if (type === 'ai-sdk/tool-call') return [{ kind: 'provider-call', name, text: asText(input) }]
  if (type === 'ai-sdk/tool-result') return [{ kind: 'provider-result', name, text: asText(result) }]
  if (type === 'openai-agents/refusal') return [{ kind: 'refusal', text: asText(kept.refusal) }]
  if (!/^openai-agents\/\w+_call$/.test(asText(type))) return undefined
  const call: Part = {
    kind: 'provider-call',
    name,
    text: asText(input ?? kept.action ?? fieldsOf(providerData).action ?? providerData),
  }
  return typeof result === 'string' ? [call, { kind: 'provider-result', name, text: result }] : [call]
}

export function partsOf(message: unknown, depth = 0): Part[] {
  return blocksOf(message).flatMap((block): Part[] => {
    const { type } = block
    if (type === 'text' || type === 'reasoning') {
      const cited = itemsOf(fieldsOf(fieldsOf(block.part).providerData).annotations).map(fieldsOf)
      return [{ kind: type, text: asText(block.text) }, ...cited.filter(({ url }) => url).map(sourceOf)]
    }
    if (type === 'tool-call') return [{ kind: 'call', name: asText(block.name), text: asText(block.arguments) }]
    if (type === 'tool-result' && depth < DEEPEST) return partsOf(block, depth + 1)
    return keptParts(block) ?? [fileIn(block) ?? { kind: 'other', name: asText(type), text: asText(block) }]
  })
}
