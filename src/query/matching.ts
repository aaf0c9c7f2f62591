import type { Clause, Phrase } from '../contract/search-index.ts'
import { queryError } from './errors.ts'
import { type Word, wordsOf } from './words.ts'

const LONGEST_QUERY = 1000

function clauseOf(text: string, isPrefix: boolean): Clause[] {
  const words = [...wordsOf(text)]
  if (words.length === 0) return []
  const whole = { terms: words.map(({ term }) => term), isPrefix }
  // `userName` also finds `getUserName` and `user_name`.
  const split = words.flatMap(({ term, parts }) => (parts.length > 0 ? parts.map((part) => part.term) : term))
  return [split.length > words.length ? [whole, { terms: split, isPrefix }] : [whole]]
}

/** Each word or "phrase" is a clause, and may end in `*`. Any other punctuation only parts the terms of a word. */
export function parseQuery(query: unknown): Clause[] {
  if (typeof query !== 'string' || query.trim() === '' || query.includes('\0')) {
    throw queryError('INVALID_QUERY', 'the query must be some text, without NUL')
  }
  if (query.length > LONGEST_QUERY)
    throw queryError('INVALID_QUERY', `the query is longer than ${LONGEST_QUERY} characters`)
  const parts = query.matchAll(/["“„]([^"“”„]*)["”“](\*?)|[^\s"“”„]+/g)
  return [...parts].flatMap(([word, quoted, star]) =>
    clauseOf(quoted ?? word, star === '*' || (quoted ?? word).endsWith('*')),
  )
}

export type Span = [start: number, end: number]

function spanOfPhrase({ terms, isPrefix }: Phrase, words: readonly Word[], last: number): Span | undefined {
  const first = last - terms.length + 1
  const { term, end } = words[last]!
  const lastTerm = terms.at(-1)!
  if (first < 0 || !(isPrefix ? term.startsWith(lastTerm) : term === lastTerm)) return undefined
  return terms.slice(0, -1).every((each, index) => words[first + index]!.term === each)
    ? [words[first]!.start, end]
    : undefined
}

/** Each place where a clause is found, in the order that they end. */
export function* matchesIn(text: string, clauses: readonly Clause[]): Generator<{ clause: number; span: Span }> {
  const longest = Math.max(...clauses.flat().map(({ terms }) => terms.length))
  const recent: Word[] = []
  for (const word of wordsOf(text)) {
    if (recent.push(word) > longest) recent.shift()
    for (let clause = 0; clause < clauses.length; clause++) {
      let span: Span | undefined
      for (const phrase of clauses[clause]!) {
        span ??= spanOfPhrase(phrase, recent, recent.length - 1)
        for (let part = 0; part < word.parts.length; part++) span ??= spanOfPhrase(phrase, word.parts, part)
      }
      if (span) yield { clause, span }
    }
  }
}

/**
 * How well a text matches, or 0 if it does not. It is BM25 with the same weight for every word. Most texts are ASCII and
 * lack a word, which shows without cutting them into words.
 */
export function scorerOf(clauses: readonly Clause[]): (text: string) => number {
  const mayHold = (lower: string, clause: Clause): boolean =>
    clause.some(({ terms }) => terms.every((term) => lower.includes(term)))
  return (text) => {
    const lower = text.toLowerCase()
    const bytes = Buffer.byteLength(text)
    if (bytes === text.length && !clauses.every((clause) => mayHold(lower, clause))) return 0
    const counts = clauses.map(() => 0)
    for (const { clause } of matchesIn(text, clauses)) counts[clause]!++
    return counts.includes(0) ? 0 : counts.reduce((sum, count) => sum + count / (count + 0.3 + bytes * 0.0015), 0)
  }
}

/** Where a query is found in a text such as a snippet, for highlighting. */
export const highlights = (text: string, query: string): Span[] =>
  Array.from(matchesIn(text, parseQuery(query)), ({ span }) => span)

/** The start of the first stretch that shows every clause, or else of the one that shows most. */
function bestStart(text: string, clauses: readonly Clause[], width: number): number {
  const latest = new Map<number, number>()
  let best = { start: 0, shown: 0 }
  for (const { clause, span } of matchesIn(text, clauses)) {
    latest.set(clause, span[0])
    const near = [...latest.values()].filter((start) => start === span[0] || span[1] - start <= width)
    if (near.length > best.shown) best = { start: Math.min(...near), shown: near.length }
    if (best.shown === clauses.length) break
  }
  return best.start
}

/** At most `length` code points around the best match, on one line, with `…` at each cut. */
export function snippetOf(text: string, clauses: readonly Clause[], length: number): string {
  const reach = length * 8
  const start = bestStart(text, clauses, (length * 2) / 3)
  const side = (from: number, to: number): string[] =>
    Array.from(text.slice(Math.max(0, from), to).replace(/\s+/g, ' '))
  const [before, after] = [side(start - reach, start), side(start, start + reach)]
  const lead = Math.min(before.length, Math.max(Math.floor(length / 4), length - after.length))
  const shown = [...before.slice(before.length - lead), ...after.slice(0, length - lead)]
  if (lead < before.length || start > reach) shown[0] = lead > 0 ? '…' : shown[0]!
  if (length - lead < after.length || start + reach < text.length) shown[Math.min(shown.length, length - 1)] = '…'
  return shown.join('').trim()
}
