import { type Fields, fieldsOf, itemsOf } from './json.ts'

/** The blocks of a message or tool result, whatever was stored in their place. */
export const blocksOf = (holder: unknown): Fields[] => itemsOf(fieldsOf(holder).content).map(fieldsOf)

/** The text blocks of a message or tool result, one to a line. */
export const textOf = (holder: unknown): string =>
  blocksOf(holder)
    .flatMap(({ type, text }) => (type === 'text' && typeof text === 'string' ? [text] : []))
    .join('\n')

/** A stored value that should be text, whatever it is. */
export const asText = (value: unknown): string => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''))
