import { type ComponentChildren, createContext, type VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import { count } from '../format.ts'

/** A browser takes seconds to lay out megabytes, so longer text is shown a piece at a time. */
export const PIECE_CHARACTERS = 100_000
const LEAD_CHARACTERS = 2000
const MOST_MARKS = 500

/** Finds the words that a search matched, within the entry that it led to. */
export const Marks = createContext<RegExp | undefined>(undefined)

export function patternOf(words: readonly string[]): RegExp | undefined {
  const patterns = words
    .filter((word) => word.trim())
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replace(/\s+/g, '\\s+'))
  return patterns.length > 0 ? new RegExp(patterns.join('|'), 'g') : undefined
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
  const [first, setFirst] = useState(found < PIECE_CHARACTERS - LEAD_CHARACTERS ? 0 : found - LEAD_CHARACTERS)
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
