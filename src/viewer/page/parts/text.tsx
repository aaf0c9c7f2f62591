import { type ComponentChildren, createContext, type VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import { count, sentence } from '../format.ts'

/** A browser takes seconds to lay out megabytes, so longer text is shown a piece at a time. */
export const PIECE_CHARACTERS = 100_000
const LEAD_CHARACTERS = 2000
const MOST_MARKS = 500

/** Finds the words that a search matched, within the entry that it led to. */
export const Marks = createContext<RegExp | undefined>(undefined)

/** A letter of a script that parts its words, or a digit. A capital after a small letter also begins a word. */
const SPACED = String.raw`[\p{Ll}\p{Lu}\p{N}]`
const WORD_START = String.raw`(?:(?<!${SPACED})|(?<!\p{Lu})(?=\p{Lu}))`
const WORD_END = String.raw`(?:(?!${SPACED})|(?<!\p{Lu})(?=\p{Lu}))`

/** Each word is looked for by itself, because Markdown may part those of a phrase. None is found inside a longer word. */
export function patternOf(matches: readonly string[]): RegExp | undefined {
  const words = matches.flatMap((match) => match.match(/[\p{L}\p{N}\p{M}\p{Extended_Pictographic}]+/gu) ?? [])
  const forms = words.flatMap((word) => [word, word.toLowerCase(), sentence(word.toLowerCase()), word.toUpperCase()])
  const isSpaced = new RegExp(SPACED, 'u')
  const patterns = [...new Set(forms)].map(
    (form) => (isSpaced.test(form[0]!) ? WORD_START : '') + form + (isSpaced.test(form.at(-1)!) ? WORD_END : ''),
  )
  return patterns.length > 0 ? new RegExp(patterns.join('|'), 'gu') : undefined
}

/** The spans must be in order of their ends. */
export function withSpans(text: string, spans: readonly (readonly [number, number])[]): ComponentChildren[] {
  let at = 0
  const pieces = spans.flatMap(([start, end]) => [
    text.slice(at, start),
    <mark>{text.slice(Math.max(at, start), (at = end))}</mark>,
  ])
  return [...pieces, text.slice(at)]
}

export function Marked({ text }: { text: string }): VNode {
  const pattern = useContext(Marks)
  const spans: [number, number][] = []
  for (const { 0: word, index } of pattern ? text.matchAll(pattern) : [])
    if (spans.push([index, index + word.length]) === MOST_MARKS) break
  return <>{spans.length > 0 ? withSpans(text, spans) : text}</>
}

/** Text exactly as it is. */
export function Verbatim({ text, isProse }: { text: string; isProse?: boolean }): VNode {
  const pattern = useContext(Marks)
  const found = pattern ? text.search(pattern) : -1
  const [first = found < PIECE_CHARACTERS - LEAD_CHARACTERS ? 0 : found - LEAD_CHARACTERS, setFirst] =
    useState<number>()
  const [extra, setExtra] = useState(0)
  const end = first + PIECE_CHARACTERS + extra
  const showEarlier = (): void => {
    const added = Math.min(first, PIECE_CHARACTERS)
    setFirst(first - added)
    setExtra(extra + added)
  }
  return (
    <>
      {first > 0 && (
        <button class="more" onClick={showEarlier}>
          Show earlier ({count(first)} characters)
        </button>
      )}
      <pre class={isProse ? 'verbatim prose' : 'verbatim'}>
        <Marked text={text.slice(first, end)} />
      </pre>
      {end < text.length && (
        <button class="more" onClick={() => setExtra(extra * 2 + PIECE_CHARACTERS)}>
          Show more ({count(text.length - end)} characters left)
        </button>
      )}
    </>
  )
}
