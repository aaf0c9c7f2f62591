import { createContext, type VNode } from 'preact'
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Hit, Progress } from '../../api.ts'
import { type Address, hrefOf } from '../address.ts'
import { counted, dayAndTime } from '../format.ts'
import { useKeys, useNow } from '../hooks.ts'
import { firstInSight, scrollToOffset } from '../parts/scrolling.ts'
import { Empty, Failure, Waiting } from '../parts/states.tsx'
import { withSpans } from '../parts/text.tsx'
import { type Bookmark, useBookmark } from '../places.ts'
import { useAnswer } from '../requests.ts'
import { SessionRowView } from './session-row.tsx'
import { useSessions } from './use-sessions.ts'

const [FIRST_NAMED, MORE_NAMED] = [5, 50]
const IN_TRANSCRIPT = ['user/message', 'assistant/message', 'tool/result']
/** The hits are asked for again, so that text which has been erased or deleted does not stay on the page. */
const REFRESH_MS = 5000

/** How far the server has come with its search index, while it is at that. */
export const Indexing = createContext<Progress | undefined>(undefined)

interface HitsProps {
  readonly query: string
  /** To search one session's events. */
  readonly sessionId: string | undefined
  readonly tenant: string | undefined
  readonly cursor?: string
  /** How many pages are wanted, from this one on. */
  readonly pages: number
  readonly news: unknown
  onMore(): void
}

function HitView({ hit, isInSession }: { hit: Hit; isInSession: boolean }): VNode {
  const { sessionId, title, seq, type, time, snippet, spans } = hit
  const mark = [...new Set(spans.map(([start, end]) => snippet.slice(start, end)))]
  const view = IN_TRANSCRIPT.includes(type) ? undefined : 'events'
  return (
    <a class="hit" data-key={`${seq} ${sessionId}`} href={hrefOf({ session: sessionId, view, at: seq, mark })}>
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

/** One page of hits, and the pages after it. */
function Hits({ cursor, pages, ...props }: HitsProps): VNode {
  const { data, error } = useAnswer(
    'search',
    { q: props.query, id: props.sessionId, tenant: props.tenant, cursor },
    props.news,
  )
  const indexing = useContext(Indexing)
  if (!data && error) return <Failure error={error} />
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
        <HitView key={`${hit.seq} ${hit.sessionId}`} hit={hit} isInSession={props.sessionId !== undefined} />
      ))}
      {data.nextCursor &&
        (pages > 1 ? (
          <Hits {...props} cursor={data.nextCursor} pages={pages - 1} />
        ) : (
          <button class="more" onClick={props.onMore}>
            More results
          </button>
        ))}
    </>
  )
}

function NamedSessions({
  query,
  tenant,
  count,
  onMore,
}: Pick<HitsProps, 'query' | 'tenant' | 'onMore'> & { count: number }): VNode | null {
  const { list } = useSessions({ q: query, tenant }, count + 1)
  useLayoutEffect(() => list?.want(undefined, count + 1), [count])
  if (!list?.sessions.length) return null
  const { sessions, hasMore, counts } = list
  return (
    <>
      <h2>In the title, id or project{counts && `: ${counted(counts.matching, 'session')}`}</h2>
      {sessions.slice(0, count).map((session) => (
        <SessionRowView key={session.id} session={session} depth={0} childCount={0} />
      ))}
      {sessions.length > count ? (
        <button class="more" onClick={onMore}>
          More sessions
        </button>
      ) : (
        hasMore && <p class="note">Looking through older sessions…</p>
      )}
      <h2>In the text</h2>
    </>
  )
}

/** How much of a list is unfolded. It is kept with the reader's place, which may be in the unfolded part. */
function useExtent(
  address: Address,
  name: string,
  first: number,
): [extent: number, setExtent: (extent: number) => void] {
  const bookmark = useBookmark(address, { ...Object.fromEntries(address.query), name })
  const [extent, setExtent] = useState(bookmark.saved?.position ?? first)
  return [extent, (position) => (bookmark.save({ key: '', offset: 0, position }), setExtent(position))]
}

/** The two lists arrive apart, so the reader's row is put back each time that the results grow. */
function useKeptPlace(scroller: { readonly current: HTMLElement | null }, bookmark: Bookmark): () => void {
  const place = useRef(bookmark.saved)
  const restoredTop = useRef<number>(undefined)
  const rows = (): HTMLElement[] => [...scroller.current!.querySelectorAll<HTMLElement>('[data-key]')]
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      const row = rows().find(({ dataset }) => dataset.key === place.current?.key)
      if (!row) return
      scrollToOffset(scroller.current!, row, place.current!.offset)
      restoredTop.current = scroller.current!.scrollTop
    })
    observer.observe(scroller.current!.firstElementChild!)
    return () => observer.disconnect()
  }, [])
  return () => {
    // Until the later pages arrive, the list may be too short to put the row back, and that is not the reader's doing.
    if (!scroller.current || scroller.current.scrollTop === restoredTop.current) return
    restoredTop.current = undefined
    const { index, offset } = firstInSight(scroller.current, rows())
    const key = (scroller.current.scrollTop > 0 && rows()[index]?.dataset.key) || ''
    bookmark.save((place.current = { key, offset, position: index }))
  }
}

export function SearchResults({ address, sessionId }: { address: Address; sessionId?: string }): VNode {
  const query = address.query.get('q') ?? ''
  const tenant = address.query.get('tenant') ?? undefined
  const scroller = useRef<HTMLDivElement>(null)
  const onScroll = useKeptPlace(scroller, useBookmark(address, { session: sessionId, tenant, q: query }))
  const [named, setNamed] = useExtent(address, 'named', FIRST_NAMED)
  const [pages, setPages] = useExtent(address, 'pages', 1)
  const now = useNow(REFRESH_MS)
  const move = (by: number) => () => {
    const links = [...scroller.current!.querySelectorAll<HTMLElement>('a, .more')]
    links[links.indexOf(document.activeElement as HTMLElement) + by]?.focus()
  }
  useKeys({ j: move(1), k: move(-1), ArrowDown: move(1), ArrowUp: move(-1) })
  return (
    <div class="scroller" ref={scroller} onScroll={onScroll}>
      <div class="results">
        {sessionId === undefined && (
          <NamedSessions query={query} tenant={tenant} count={named} onMore={() => setNamed(named + MORE_NAMED)} />
        )}
        <Hits
          query={query}
          tenant={tenant}
          sessionId={sessionId}
          pages={pages}
          news={now}
          onMore={() => setPages(pages + 1)}
        />
      </div>
    </div>
  )
}
