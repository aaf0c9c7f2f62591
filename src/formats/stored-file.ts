import { fileReferenceIn } from '../conversation/blocks.ts'
import type { Fields } from '../events/json.ts'
import type { SessionFiles } from '../recorder/model-call.ts'

/** A file with its bytes, or with the address where they are. */
export interface PlainFile {
  readonly mediaType: string
  readonly filename?: string | undefined
  readonly bytes?: Buffer | undefined
  readonly url?: string | undefined
}

export const urlOf = ({ bytes, mediaType, url = '' }: PlainFile): string =>
  bytes ? `data:${mediaType};base64,${bytes.toString('base64')}` : url

/** `undefined` for text that is neither a `data:` URL nor an absolute one. */
export function fileAt(url: unknown, mediaType: string): PlainFile | undefined {
  if (typeof url !== 'string') return undefined
  const [prefix, inlineType] = /^data:([^;,]*)[^,]*;base64,/.exec(url) ?? []
  if (prefix) return { mediaType: inlineType || mediaType, bytes: Buffer.from(url.slice(prefix.length), 'base64') }
  return URL.canParse(url) ? { mediaType, url } : undefined
}

/** The file in a block, whichever adapter stored it. `undefined` if it holds none, or if its bytes are gone. */
export async function fileIn(block: Fields, blobs: Pick<SessionFiles, 'get'>): Promise<PlainFile | undefined> {
  const reference = fileReferenceIn(block)
  if (!reference) return undefined
  const { hash, url, ...about } = reference
  if (hash === undefined) {
    const linked = fileAt(url, about.mediaType)
    return linked && { ...about, ...linked }
  }
  const bytes = await blobs.get({ $blob: hash })
  return bytes && { ...about, bytes }
}
