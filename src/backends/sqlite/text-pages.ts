// An index keeps the text of its documents for snippets. Neighbours are compressed together, which halves it.
import type { SearchDocument } from '../../contract/search-index.ts'
import { zstd } from '../zstd.ts'

const PAGE_CHARACTERS = 48 * 1024

export interface TextPage {
  readonly documents: SearchDocument[]
  /** Where each document's text lies in the page's bytes. */
  readonly spans: [start: number, end: number][]
  readonly body: Buffer
}

async function pageOf(documents: SearchDocument[]): Promise<TextPage> {
  const texts = documents.map(({ text }) => Buffer.from(text))
  let end = 0
  const spans = texts.map(({ length }): [number, number] => [end, (end += length)])
  return { documents, spans, body: await zstd().compress(Buffer.concat(texts)) }
}

export function textPages(documents: readonly SearchDocument[]): Promise<TextPage[]> {
  const pages: SearchDocument[][] = []
  let characters = Infinity
  for (const document of documents) {
    if (characters >= PAGE_CHARACTERS) {
      pages.push([])
      characters = 0
    }
    pages.at(-1)!.push(document)
    characters += document.text.length
  }
  return Promise.all(pages.map(pageOf))
}

export const textOfPage = (body: Uint8Array): Buffer =>
  zstd().decompress(Buffer.from(body.buffer, body.byteOffset, body.length))
