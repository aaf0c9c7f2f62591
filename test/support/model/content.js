// What the model test stores. Each prompt and each blob has a word of its own, by which it can be found anywhere.
import { createHash } from 'node:crypto'

const noise = (seed, length) => createHash('shake256', { outputLength: length }).update(seed).digest()

/** A search index may leave out the start that a term shares with the one before it, so the mark comes last. */
export const wordOf = (number) => `${noise(String(number), 4).toString('hex')}zq${String(number).padStart(7, '0')}qz`

/** The word of each mark in some text. */
export const marksIn = (text) => Array.from(text.matchAll(/zq(\d{7})qz/g), ([, number]) => wordOf(Number(number)))

/** The word comes twice, because the end of a database's page may cut through one. A large prompt earns a snapshot. */
export const promptOf = ({ word, isLarge }) =>
  `${word} ${noise(word, isLarge ? 20_000 : 12)
    .toString('base64url')
    .replaceAll(/[-_]/g, 'x')} ${word}`

export const blobOf = (word) => Buffer.concat([Buffer.from(word), noise(word, 600), Buffer.from(word)])

export const wordsIn = (events) =>
  events.filter(({ type }) => type === 'user/message').map(({ data }) => data.content[0].text.split(' ', 1)[0])

export const digestOf = ({ seq, type, time, data }) =>
  `${type} ${createHash('sha1')
    .update(JSON.stringify([seq, time, data]))
    .digest('base64url')
    .slice(0, 10)}`
