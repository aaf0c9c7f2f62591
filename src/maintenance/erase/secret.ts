// Finds a text however it was escaped, and puts a marker in its place.
import { refuse } from '../../events/errors.ts'
import { jsonIn } from '../../events/json.ts'

export const ERASED = '[erased]'
export const ERASED_BLOCK = Object.freeze({ type: 'text', text: ERASED })
/** Providers take only an object as a call's arguments. */
export const ERASED_ARGUMENTS = JSON.stringify({ arguments: ERASED })

/** Shorter text is part of too many other words. */
const SHORTEST = 4
const LONGEST_SECRET = 16_384

const SHORT_ESCAPES: Readonly<Record<string, string>> = {
  '"': '"',
  '/': '/',
  '\b': 'b',
  '\f': 'f',
  '\n': 'n',
  '\r': 'r',
  '\t': 't',
}
/** JSON inside JSON doubles the backslashes, so this allows for four levels. */
const BACKSLASHES = '\\\\{1,15}'
/** The engine refuses a pattern for thousands of characters. */
const TERMS_AT_ONCE = 256
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g

const hexOf = (unit: string): string => unit.charCodeAt(0).toString(16).padStart(4, '0')
const inAnyCase = (hex: string): string =>
  hex.replace(/[a-f]/gi, (digit) => `[${digit.toLowerCase()}${digit.toUpperCase()}]`)

/** A character as itself, as a JSON escape, or as a URL or a form has it. */
function anyFormOf(character: string): string {
  if (/^[A-Za-z\d]$/.test(character)) return character
  const units = character.split('').map(hexOf)
  const forms = [
    character === '\\' ? '\\\\{1,16}' : units.map((hex) => `\\u${hex}`).join(''),
    units.map((hex) => `${BACKSLASHES}u${inAnyCase(hex)}`).join(''),
    inAnyCase(Buffer.from(character).toString('hex').replace(/../g, '%$&')),
    ...(character === ' ' ? ['\\+'] : []),
    ...(character in SHORT_ESCAPES ? [BACKSLASHES + SHORT_ESCAPES[character]] : []),
  ]
  return `${character === '\n' ? `${anyFormOf('\r')}?` : ''}(?:${forms.join('|')})`
}

/** The first pattern searches, and each other must match where the one before it ended. */
function patternsFor(text: string): RegExp[] {
  // A run of backslashes is one term, because a term for each would backtrack exponentially.
  const terms = text.replaceAll('\r\n', '\n').match(/\\{2,}|[^]/gu)!
  const source = terms.map((term) =>
    term.startsWith('\\\\') ? `\\\\{${term.length},${term.length * 16}}` : anyFormOf(term),
  )
  return Array.from({ length: Math.ceil(source.length / TERMS_AT_ONCE) }, (_, index) => {
    const some = source.slice(index * TERMS_AT_ONCE, (index + 1) * TERMS_AT_ONCE)
    return new RegExp(some.join(''), index === 0 ? 'g' : 'y')
  })
}

const isJsonDocument = (text: string): boolean => /^\s*["[{]/.test(text) && jsonIn(text) !== undefined

export class Secret {
  readonly #patterns: readonly RegExp[]
  readonly #text: string

  static canBe(text: string): boolean {
    return text.trim().length >= SHORTEST && text.length <= LONGEST_SECRET && !ERASED.includes(text)
  }

  /** No error quotes the text, because errors are logged. */
  constructor(text: unknown) {
    if (typeof text !== 'string') refuse('the text to erase must be a string')
    if (!Secret.canBe(text))
      refuse(
        `the text to erase must have from ${SHORTEST} to 16,384 characters, and be no part of the marker ${ERASED}`,
      )
    this.#text = text
    this.#patterns = patternsFor(text)
  }

  isIn(text: string): boolean {
    return this.#find(text, 0) !== undefined
  }

  isNumber(value: number): boolean {
    return String(value) === this.#text
  }

  /** Text that was JSON stays JSON, unless the secret itself spans several of its values. */
  erasedFrom(text: string): string {
    const [erased = text] = this.erasedAcross([text])
    if (erased === text || !isJsonDocument(text) || isJsonDocument(erased)) return erased
    const inToken = (token: string): string =>
      this.isIn(token) ? JSON.stringify(this.erasedFrom(token.startsWith('"') ? String(jsonIn(token)) : token)) : token
    return this.erasedAcross([text.replace(JSON_TOKEN, inToken)]).join('')
  }

  /** Of the pieces of one stream. The marker goes into the piece where the secret begins. */
  erasedAcross(pieces: readonly string[]): readonly string[] {
    const whole = pieces.join('')
    let match = this.#find(whole, 0)
    if (!match) return pieces
    let [end, copiedTo] = [0, 0]
    return pieces.map((piece) => {
      end += piece.length
      let erased = ''
      for (; match && match.start < end; match = this.#find(whole, copiedTo)) {
        erased += whole.slice(copiedTo, match.start) + ERASED
        copiedTo = match.end
      }
      return copiedTo >= end ? erased : erased + whole.slice(copiedTo, (copiedTo = end))
    })
  }

  #find(text: string, from: number): { start: number; end: number } | undefined {
    const first = this.#patterns[0]!
    for (first.lastIndex = from; ;) {
      const start = first.exec(text)?.index
      if (start === undefined) return undefined
      let end = first.lastIndex
      const goesOn = (pattern: RegExp): boolean => {
        pattern.lastIndex = end
        const isMatch = pattern.test(text)
        end = pattern.lastIndex
        return isMatch
      }
      if (this.#patterns.slice(1).every(goesOn)) return { start, end }
      first.lastIndex = start + 1
    }
  }
}
