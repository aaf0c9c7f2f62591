// The text by which a chat is found.
import { blocksOf } from '../events/content.ts'
import { fileReferenceIn } from './blocks.ts'
import { shownTo } from './message.ts'
import type { ShownMessage } from './page/shown.ts'

/** The names of the files in a stored message. */
export const fileNamesIn = (message: unknown): string[] =>
  blocksOf(message).flatMap((block) => fileReferenceIn(block)?.filename ?? [])

/** What the chat shows of a message in words: its text and the names of its files, without reasoning or tools. */
export function shownTextOf({ source, message, isShown }: ShownMessage): string {
  const isFound = source.role !== 'user' || shownTo('search', source.entries[0]!) !== undefined
  const parts = isShown && isFound ? message.parts : []
  return parts
    .flatMap(({ type, text, filename }) => (type === 'text' ? text : type === 'file' ? filename : undefined) ?? [])
    .join('\n')
}
