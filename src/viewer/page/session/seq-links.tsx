import type { VNode } from 'preact'
import { hrefOf } from '../address.ts'
import { count } from '../format.ts'

const MOST_LINKS = 300

export type Run = readonly [first: number, last: number]

export function SeqLinks({ id, seqs, view }: { id: string; seqs: readonly (number | Run)[]; view?: string }): VNode {
  const link = (each: number | Run): VNode => {
    const [first, last] = typeof each === 'number' ? [each, each] : each
    // A long run is of chunks, which the view hides unless it is asked.
    const type = last > first ? '*' : undefined
    return <a href={hrefOf({ session: id, view, type, at: first })}>#{first === last ? first : `${first}–${last}`}</a>
  }
  return (
    <span class="seqs">
      {seqs.slice(0, MOST_LINKS).map(link)}
      {seqs.length > MOST_LINKS && `and ${count(seqs.length - MOST_LINKS)} more`}
    </span>
  )
}
