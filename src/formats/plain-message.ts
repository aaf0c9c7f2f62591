// What the providers' formats have in common. Each is read into this, and written from it.
import type { Fields } from '../events/json.ts'
import type { PlainFile } from './stored-file.ts'

export type PlainPart =
  | { readonly type: 'text'; readonly text: string }
  | { readonly type: 'reasoning'; readonly text: string; readonly signature?: unknown }
  | { readonly type: 'tool-call'; readonly id: string; readonly name: string; readonly arguments: string }
  | ({ readonly type: 'file' } & PlainFile)

export interface PlainMessage {
  readonly role: 'system' | 'user' | 'assistant' | 'tool'
  readonly parts: readonly PlainPart[]
  /** Of a tool's result. */
  readonly callId?: string
  readonly isError?: boolean
}

/** Reports something that has no place. The text says what kind of thing it is, and quotes none of its content. */
export type Note = (text: string) => void

export interface ProviderFormat {
  /** One of the provider's messages, which may hold several results and a prompt. It throws if it is not one. */
  read(message: Fields, note: Note): PlainMessage[]
  write(messages: readonly PlainMessage[], note: Note): Fields[]
  /** For any file but a picture. */
  takesDocument(mediaType: string): boolean
}

export const notSent = (what: string): string => `${what} is kept for export, but is not sent to a model`
export const leftOut = (what: string): string => `${what} has no place in this format, and was left out`

export const partsOfType = <Type extends PlainPart['type']>(
  parts: readonly PlainPart[],
  type: Type,
): Extract<PlainPart, { type: Type }>[] =>
  parts.filter((part): part is Extract<PlainPart, { type: Type }> => part.type === type)

/** Both providers take a lone text as a string. */
export const asContent = (parts: readonly Fields[]): unknown =>
  parts.length === 0 ? '' : parts.length === 1 && parts[0]!.type === 'text' ? parts[0]!.text : parts
