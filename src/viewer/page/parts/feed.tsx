import type { ComponentChildren, VNode } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { Page, Position } from '../../api.ts'
import { useKeys } from '../hooks.ts'
import type { Place } from '../places.ts'
import { RETRY_MS, sleep } from '../requests.ts'
import { PageWindow, type Side } from './page-window.ts'
import { firstInSight, isAtBottom, keepInSight, pixelsBelow, scrollToOffset, takeFocus, topOf } from './scrolling.ts'
import { Banner, Waiting } from './states.tsx'

/** Past the end of any list. */
export const END = 1e14
/** The next page is loaded when its edge is this near. */
const NEAR_PIXELS = 2000

interface FeedProps<Item> {
  readonly label: string
  /** The position to begin at, or `END`. */
  readonly at: number
  /** Where the reader was, if that is to be restored. `at` is then its position. */
  readonly place?: Place
  /** Changes when the list may have grown. */
  readonly news: unknown
  load(position: Position): Promise<Page<Item>>
  keyOf(item: Item): string | number
  /** Called once for each item, until `news` brings a new one in its place. It must give one element. */
  row(item: Item): VNode
  /** Of the items on the first pages, the place of the one to scroll to, or -1 for the last. */
  targetIn(items: Item[]): number
  /** Called with the first item in sight, or with none at the very end. */
  onScrollTo?(item: Item | undefined, offset: number): void
  readonly empty: ComponentChildren
}

const Once = <Item,>({ item, row }: { item: Item; row: (item: Item) => VNode }): VNode =>
  useMemo(() => row(item), [item])

/** A list of any length and any heights. It loads pages as they near, and follows the end while that is in sight. */
export function Feed<Item>(props: FeedProps<Item>): VNode {
  const scroller = useRef<HTMLDivElement>(null)
  const list = useRef<HTMLDivElement>(null)
  const [feed] = useState(() => ({
    pages: new PageWindow(props.load),
    isBusy: false,
    isPlaced: false,
    /** It holds while the reader stays at the bottom, even if more has come than one page brings. */
    isFollowing: false,
    news: props.news,
    props,
  }))
  const [{ error }, setOutcome] = useState<{ error?: Error }>({})
  const { pages } = feed
  const { items } = pages
  feed.props = props

  const rows = (): HTMLElement[] => [...(list.current?.children ?? [])] as HTMLElement[]
  const top = (): { index: number; offset: number } => firstInSight(scroller.current!, rows())

  function wantedSide(element: Element): Side | undefined {
    if ((!pages.isAtEnd || feed.news !== feed.props.news) && pixelsBelow(element) < NEAR_PIXELS) return 'after'
    return !pages.isAtStart && element.scrollTop < NEAR_PIXELS ? 'before' : undefined
  }

  async function loadMore(): Promise<void> {
    const side = scroller.current && !feed.isBusy && (pages.isStarted ? wantedSide(scroller.current) : 'start')
    if (!side) return
    const { news, at } = feed.props
    feed.isBusy = true
    try {
      await (side === 'start' ? pages.start(at) : pages.extend(side))
      if (side !== 'before') feed.news = news
    } catch (failure) {
      setOutcome({ error: failure as Error })
      await sleep(RETRY_MS)
      feed.isBusy = false
      return loadMore()
    }
    feed.isBusy = false
    setOutcome({})
  }

  function place(element: HTMLElement): void {
    const target = props.at > 0 && props.at !== END ? rows()[props.targetIn(items)] : undefined
    const left = rows()[items.findIndex((item) => String(props.keyOf(item)) === props.place?.key)]
    if (left) scrollToOffset(element, left, props.place!.offset)
    else if (target) keepInSight(element, target)
    else element.scrollTop = props.at > 0 ? element.scrollHeight : 0
    takeFocus(element)
  }

  // Measured before this render reaches the document, so that what is being read stays where it is.
  const anchor = scroller.current ? rows()[top().index] : undefined
  const anchorTop = anchor && topOf(anchor)
  const isFollowing = feed.isFollowing && isAtBottom(scroller.current!)
  useLayoutEffect(() => {
    const element = scroller.current!
    if (!feed.isPlaced && pages.isStarted) place(element)
    else if (isFollowing) element.scrollTop = element.scrollHeight
    else if (anchor?.isConnected && topOf(anchor) !== anchorTop) element.scrollTop += topOf(anchor) - anchorTop!
    feed.isPlaced = pages.isStarted
    feed.isFollowing = pages.isAtEnd || isFollowing
    void loadMore()
    // A scroll that undoes this adjustment within the frame raises no event.
    requestAnimationFrame(loadMore)
  })

  const move = (by: number) => () => {
    const current = rows().findIndex((row) => row.contains(document.activeElement))
    const next = rows()[current < 0 ? top().index : current + by]
    ;(next?.querySelector<HTMLElement>('summary') ?? next)?.focus({ preventScroll: true })
    next?.scrollIntoView({ block: 'nearest' })
  }
  useKeys({ j: move(1), k: move(-1) })

  const onScroll = (): void => {
    // A scroll event arrives a frame late, when the list may be gone.
    if (!scroller.current) return
    const { index, offset } = top()
    if (feed.isPlaced)
      props.onScrollTo?.(feed.isFollowing && isAtBottom(scroller.current) ? undefined : items[index], offset)
    void loadMore()
  }
  /** An image takes its room late, which would leave the end behind. */
  const onImage = ({ target, currentTarget }: Event): void => {
    const element = currentTarget as Element
    const wasFollowing = pages.isAtEnd && element.scrollTop > 0 && isAtBottom(element, (target as Element).clientHeight)
    if (wasFollowing) element.scrollTop = element.scrollHeight
  }
  return (
    <>
      <Banner error={error} />
      <div class="scroller" ref={scroller} tabIndex={-1} onScroll={onScroll} onLoadCapture={onImage}>
        <div class="feed" ref={list} role="feed" aria-label={props.label}>
          {items.map((item) => (
            <Once key={props.keyOf(item)} item={item} row={props.row} />
          ))}
        </div>
        {items.length === 0 && !error && (pages.isAtStart && pages.isAtEnd ? props.empty : <Waiting />)}
      </div>
    </>
  )
}
