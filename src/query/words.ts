// How text becomes terms, for indexing, queries and snippets alike. Changing it means raising the indexes' versions.

const LONGEST_TERM = 64
/** Scripts that are written without spaces. Each character is a term, and a word is a phrase of them. */
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]`
const LETTER = String.raw`[\p{L}\p{N}]`
const WORD = new RegExp(
  [
    // A Korean syllable as macOS stores it, in its separate letters.
    String.raw`[\u1100-\u115f][\u1160-\u11ff]+`,
    String.raw`(?=${LETTER})${UNSPACED}[\p{M}\uff9e\uff9f]*`,
    String.raw`\p{Extended_Pictographic}`,
    String.raw`(?:(?!${UNSPACED})${LETTER}\p{M}*)+`,
  ].join('|'),
  'gu',
)
const IS_UNSPACED = new RegExp(`^${UNSPACED}`, 'u')
const CAMEL_BOUNDARY = /(?<=[\p{Ll}\p{N}]\p{M}*)(?=\p{Lu})|(?<=\p{Lu}\p{M}*)(?=\p{Lu}\p{M}*\p{Ll})/u
/** Accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic. Other marks make other letters. */
const ACCENTS = /[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]/g
const PLAIN_LETTERS: Readonly<Record<string, string>> = {
  ς: 'σ',
  ø: 'o',
  ł: 'l',
  đ: 'd',
  ħ: 'h',
  æ: 'ae',
  œ: 'oe',
  ß: 'ss',
}
const SPECIAL_LETTERS = new RegExp(`[${Object.keys(PLAIN_LETTERS).join('')}]`, 'g')

function termOf(word: string): string {
  const start = word.slice(0, LONGEST_TERM * 4)
  if (/^[A-Za-z0-9]+$/.test(start)) return start.slice(0, LONGEST_TERM).toLowerCase()
  if (IS_UNSPACED.test(start)) return start.normalize('NFKC').replace(/[\s()]|\p{Variation_Selector}/gu, '')
  const folded = start.normalize('NFKD').toUpperCase().toLowerCase().replace(ACCENTS, '')
  const plain = folded
    .replace(SPECIAL_LETTERS, (letter) => PLAIN_LETTERS[letter]!)
    .replace(/[^\p{L}\p{N}\p{M}\p{Extended_Pictographic}]/gu, '')
  return Array.from(plain).slice(0, LONGEST_TERM).join('')
}

export interface Word {
  readonly term: string
  readonly start: number
  readonly end: number
  /** The parts of a camelCase word, or none. */
  readonly parts: readonly Word[]
}

const NO_PARTS: readonly Word[] = []

function partsOf(word: string, offset: number): readonly Word[] {
  // A longer run is base64 or the like, and its parts are noise.
  if (word.length > LONGEST_TERM || word === word.toLowerCase()) return NO_PARTS
  const parts = word.split(CAMEL_BOUNDARY)
  let end = offset
  return parts.length < 2
    ? NO_PARTS
    : parts.map((part) => ({ term: termOf(part), start: end, end: (end += part.length), parts: NO_PARTS }))
}

export function* wordsOf(text: string): Generator<Word> {
  for (const { 0: word, index: start } of text.matchAll(WORD)) {
    const term = termOf(word)
    if (term) yield { term, start, end: start + word.length, parts: partsOf(word, start) }
  }
}

const [OTHER, LOWER, UPPER, WIDE] = [0, 1, 2, 3]
const ASCII_KINDS = Uint8Array.from({ length: 128 }, (_, code) => {
  const character = String.fromCharCode(code)
  return /[a-z0-9]/.test(character) ? LOWER : /[A-Z]/.test(character) ? UPPER : OTHER
})
/** Keeps a phrase from running on from one word's parts into another's. No text gives this term. */
const GAP = ' ¦ '
const LONGEST_REMEMBERED_RUN = 32
const remembered = new Map<string, { terms: string; parts: string }>()

function termsOfRun(run: string): { terms: string; parts: string } {
  let found = remembered.get(run)
  if (found) return found
  found = { terms: '', parts: '' }
  for (const { term, parts } of wordsOf(run)) {
    found.terms += ` ${term}`
    if (parts.length > 0) found.parts += GAP + parts.map((part) => part.term).join(' ')
  }
  if (remembered.size >= 20_000) remembered.clear()
  // The key is copied, because a slice would keep the whole text that it came from in memory.
  if (run.length <= LONGEST_REMEMBERED_RUN) remembered.set(structuredClone(run), found)
  return found
}

/**
 * The text's terms in order, and after them the parts of its camelCase words. Plain ASCII words are left for the engine
 * to split and lower, so this only finds the other runs, in a loop that is several times quicker than a pattern.
 */
export function indexTerms(text: string): string {
  let terms = ''
  let allParts = ''
  let copied = 0
  for (let at = 0, start = 0, isPlain = true; at <= text.length; at++) {
    const code = at < text.length ? text.charCodeAt(at) : 0x20
    const kind = code < 128 ? ASCII_KINDS[code] : WIDE
    if (kind === LOWER) continue
    if (kind !== OTHER) {
      isPlain &&= kind === UPPER && at === start
      continue
    }
    if (!isPlain || at - start > LONGEST_TERM) {
      const found = termsOfRun(text.slice(start, at))
      terms += text.slice(copied, start) + found.terms
      allParts += found.parts
      copied = at
    }
    start = at + 1
    isPlain = true
  }
  return (terms + text.slice(copied) + allParts).replaceAll('\0', ' ')
}
