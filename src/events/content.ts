import { type Fields, fieldsOf, itemsOf } from './json.ts'

/** The blocks of a message or tool result, whatever was stored in their place. */
export const blocksOf = (message: unknown): Fields[] => itemsOf(fieldsOf(message).content).map(fieldsOf)

/** The text blocks of a message or tool result, one to a line. */
export const textOf = (message: unknown): string =>
  blocksOf(message)
    .flatMap(({ type, text }) => (type === 'text' && typeof text === 'string' ? [text] : []))
    .join('\n')

/** A stored value that should be text, whatever it is. */
export const asText = (value: unknown): string => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''))

export const isBlobHash = (hash: unknown): hash is string => typeof hash === 'string' && /^[0-9a-f]{64}$/.test(hash)
