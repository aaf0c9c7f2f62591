import { refuse } from '../events/errors.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import type { BlobRef } from '../store/blobs.ts'
import { MISSING_FILE } from './stand-ins.ts'

const FILE_TYPES = new Set<unknown>(['file', 'image', 'reasoning-file', 'file-data', 'image-data'])
const MALFORMED_URL = '[A file was here, but its data: URL could not be read.]'
const MISSING = { type: 'text', text: MISSING_FILE }

export const isFilePart = (part: Fields): boolean => FILE_TYPES.has(part.type)

/** Bytes or a URL, out of each form in which the SDK takes a file's data. Any other form is plain JSON. */
function contentOf(given: unknown): { bytes?: Uint8Array; url?: string; mediaType?: string } {
  const { type, data: inner, url: link, originalUrl } = fieldsOf(given)
  const data = type === 'data' ? inner : type === 'url' ? (originalUrl ?? link) : given
  if (data instanceof Uint8Array) return { bytes: data }
  if (data instanceof ArrayBuffer) return { bytes: new Uint8Array(data) }
  if (typeof data !== 'string' && !(data instanceof URL)) return {}
  const text = String(data)
  const inline = /^data:([^;,]*)[^,]*;base64,/.exec(text)
  if (!inline && URL.canParse(text)) return { url: text }
  return { bytes: Buffer.from(text.slice(inline?.[0].length), 'base64'), mediaType: inline?.[1] }
}

/** A `data:` URL that is not base64 is percent-encoded text, which the SDK cannot read. `undefined` if it is malformed. */
async function decoded(url: string): Promise<Uint8Array | undefined> {
  const response = await fetch(url).catch(() => undefined)
  return response && new Uint8Array(await response.arrayBuffer())
}

/** Moves the bytes of file parts to the store and back, for one session. */
export class Files {
  readonly #blobs: Partial<SessionFiles>
  readonly #loaded = new Map<string, Promise<Buffer | undefined>>()

  constructor(blobs: Partial<SessionFiles>) {
    this.#blobs = blobs
  }

  async store({ image, data = image, type, ...rest }: Fields): Promise<Fields> {
    const { bytes, url, mediaType } = contentOf(data)
    return {
      ...rest,
      type: type === 'reasoning-file' ? type : 'file',
      mediaType: mediaType || (rest.mediaType ?? 'image'),
      data: bytes
        ? await (this.#blobs.put?.(bytes) ?? refuse('this request cannot store a file'))
        : url
          ? { type: 'url', url }
          : data,
    }
  }

  async load(part: Fields): Promise<Fields> {
    const { $blob: hash, type, url } = fieldsOf(part.data)
    if (type === 'url' && /^\s*data:/i.test(String(url))) {
      const data = await decoded(String(url))
      return data ? { ...part, data: { type: 'data', data } } : { type: 'text', text: MALFORMED_URL }
    }
    if (type === 'url') return { ...part, data: { type, url: new URL(url as string), originalUrl: url } }
    if (typeof hash !== 'string') return part
    if (!this.#loaded.has(hash)) this.#loaded.set(hash, Promise.resolve(this.#blobs.get?.(part.data as BlobRef)))
    const data = await this.#loaded.get(hash)
    return data ? { ...part, data: { type: 'data', data } } : MISSING
  }
}
