// Terms and phrases as PostgreSQL's own literals, so that its parser and dictionaries play no part.
import type { Clause, Phrase } from '../../contract/search-index.ts'

/** PostgreSQL drops positions past 16,383, and those of one term past its 255th. */
const MOST_POSITIONS = 12_000
const MOST_REPEATS = 255
/** Each piece repeats this many terms of the last, so that a phrase of this length lies whole in one. */
const OVERLAP = 64

const termsIn = (text: string): string[] => text.toLowerCase().match(/[a-z0-9\x80-\uffff]+/g) ?? []

/** A document's terms with one space on each side of each, so that a phrase is found as a substring. */
export const spacedTerms = (text: string): string => ` ${termsIn(text).join(' ')} `

export const needleOf = ({ terms, isPrefix }: Phrase): string => ` ${terms.join(' ')}${isPrefix ? '' : ' '}`

/** A document's terms as one or more `tsvector` literals. */
export function* vectorsOf(text: string): Generator<string> {
  const terms = termsIn(text)
  for (let start = 0, end = 0; end < terms.length; start = end - OVERLAP) {
    const positions = new Map<string, number[]>()
    // The whole vector may take a megabyte, which long terms could pass.
    end = start
    for (let bytes = 0; end < terms.length && end - start < MOST_POSITIONS && bytes < 500_000; end++) {
      const term = terms[end]!
      const found = positions.get(term)
      if (found?.length === MOST_REPEATS) break
      if (found) found.push(end - start + 1)
      else positions.set(term, [end - start + 1])
      bytes += found ? 2 : term.length * 3 + 8
    }
    yield Array.from(positions, ([term, at]) => `'${term}':${at.join()}`).join(' ')
  }
}

const queryOf = ({ terms, isPrefix }: Phrase): string =>
  `(${terms.map((term) => `'${term}'`).join(' <-> ')}${isPrefix ? ':*' : ''})`

/** `tsquery` literals that must each match some piece of a document. A very long phrase is found by its parts. */
export function queriesOf(clause: Clause): string[] {
  const { terms, isPrefix } = clause[0]!
  if (terms.length <= OVERLAP) return [clause.map(queryOf).join(' | ')]
  return [
    queryOf({ terms: terms.slice(0, OVERLAP), isPrefix: false }),
    ...queriesOf([{ terms: terms.slice(OVERLAP / 2), isPrefix }]),
  ]
}
