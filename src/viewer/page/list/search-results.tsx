import type { VNode } from 'preact'
import { useRef, useState } from 'preact/hooks'
import type { Hit } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { counted, dayAndTime } from '../format.ts'
import { useKeys } from '../hooks.ts'
import { Empty, Failure, Waiting } from '../parts/states.tsx'
import { withSpans } from '../parts/text.tsx'
import { useAnswer } from '../requests.ts'
import { SessionRowView } from './session-row.tsx'
import type { Sessions } from './use-sessions.ts'

const MOST_NAMED = 5
const IN_TRANSCRIPT = ['user/message', 'assistant/message', 'tool/result']

interface SearchProps {
  readonly query: string
  /** To search one session's events. */
  readonly sessionId?: string
  readonly list?: Sessions
}

function HitView({ hit, isInSession }: { hit: Hit; isInSession: boolean }): VNode {
  const { sessionId, title, seq, type, time, snippet, spans } = hit
  const mark = [...new Set(spans.map(([start, end]) => snippet.slice(start, end)))]
  const view = IN_TRANSCRIPT.includes(type) ? undefined : 'events'
  return (
    <a class="hit" href={hrefOf({ session: sessionId, view, at: seq, mark })}>
      <span class="line">
        {!isInSession && <bdi class="title">{title ?? sessionId}</bdi>}
        <span class="about">
          {!isInSession && title !== undefined && `${sessionId} · `}
          {type} #{seq} · {dayAndTime(time)}
        </span>
      </span>
      <bdi class="snippet">{withSpans(snippet, spans)}</bdi>
    </a>
  )
}

/** One page of hits, and on request the page after it. */
function Hits({ cursor, ...props }: SearchProps & { cursor?: string }): VNode {
  const { data, error } = useAnswer('search', { q: props.query, id: props.sessionId, cursor })
  const [wantsMore, setWantsMore] = useState(false)
  const indexing = props.list?.indexing
  if (error) return <Failure error={error} />
  if (!data)
    return (
      <Waiting text={indexing ? `Indexing ${counted(indexing.total, 'session')}…` : 'Searching…'} progress={indexing} />
    )
  return (
    <>
      {data.unsearched > 0 && !cursor && (
        <p class="note">
          <a href="/?state=damaged">{counted(data.unsearched, 'damaged session')}</a> could not be searched.
        </p>
      )}
      {data.hits.length === 0 && !cursor && (
        <Empty heading="Nothing matches">
          All words must be in one message. A word that ends in * also finds longer words.
        </Empty>
      )}
      {data.hits.map((hit) => (
        <HitView hit={hit} isInSession={props.sessionId !== undefined} />
      ))}
      {data.nextCursor &&
        (wantsMore ? (
          <Hits {...props} cursor={data.nextCursor} />
        ) : (
          <button class="more" onClick={() => setWantsMore(true)}>
            More results
          </button>
        ))}
    </>
  )
}

export function SearchResults(props: SearchProps): VNode {
  const results = useRef<HTMLDivElement>(null)
  const move = (by: number) => () => {
    const links = [...results.current!.querySelectorAll<HTMLElement>('a, .more')]
    links[links.indexOf(document.activeElement as HTMLElement) + by]?.focus()
  }
  useKeys({ j: move(1), k: move(-1), ArrowDown: move(1), ArrowUp: move(-1) })
  const wanted = props.query.toLowerCase()
  const named = (props.list?.sessions ?? [])
    .filter(({ id, title }) => id.toLowerCase().startsWith(wanted) || title?.toLowerCase().includes(wanted))
    .slice(0, MOST_NAMED)
  return (
    <div class="scroller">
      <div class="results" ref={results}>
        {named.length > 0 && <h2>In the title or id</h2>}
        {named.map((session) => (
          <SessionRowView session={session} depth={0} childCount={0} />
        ))}
        {named.length > 0 && <h2>In the text</h2>}
        <Hits {...props} />
      </div>
    </div>
  )
}
