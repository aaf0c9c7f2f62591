import type { ComponentChildren, VNode } from 'preact'
import { useMemo, useRef } from 'preact/hooks'
import type { Page, Position } from '../../api.ts'
import { go, hrefOf, numberIn, type Parameters } from '../address.ts'
import { useKeys } from '../hooks.ts'
import { END, Feed } from '../parts/feed.tsx'
import { scrollByScreens } from '../parts/scrolling.ts'
import { Marks, patternOf } from '../parts/text.tsx'
import { useBookmark } from '../places.ts'
import type { ViewProps } from './view.ts'

const SCREENS: Readonly<Record<string, number>> = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }

interface LogFeedProps<Item> extends ViewProps {
  readonly label: string
  /** The view's own address, without a position. */
  readonly view: Parameters
  load(position: Position): Promise<Page<Item>>
  keyOf(item: Item): string | number
  /** The events that an item shows. */
  seqsOf(item: Item): number[]
  /** `target` is given if a link led to one of those. */
  row(item: Item, target: number | undefined): VNode
  readonly empty: ComponentChildren
}

/** A feed in order of seq. Its slider spans the whole log, where the scroll bar spans only the loaded pages. */
export function LogFeed<Item extends { readonly seq: number }>({
  address,
  status,
  view,
  row,
  seqsOf,
  ...feed
}: LogFeedProps<Item>): VNode {
  const slider = useRef<HTMLInputElement>(null)
  const target = numberIn(address, 'at')
  const bookmark = useBookmark(address, view)
  // A session that is over is read from its start. Of any other, the end is what matters.
  const at = useMemo(
    () =>
      bookmark.saved?.position ??
      target ??
      (address.query.get('at') === 'end' || (status.state ?? 'idle') !== 'idle' ? END : 0),
    [address],
  )
  const [start, end] = [hrefOf({ ...view, at: 0 }), hrefOf({ ...view, at: 'end' })]
  useKeys({ Home: () => go(start), End: () => go(end) })

  const last = Math.max(1, status.length - 1)
  const jump = (seq: number): void => go(seq < last ? hrefOf({ ...view, at: seq }) : end, { replace: true })
  const marked = (item: Item): VNode =>
    target !== undefined && seqsOf(item).includes(target) ? (
      <Marks value={patternOf(address.query.getAll('mark'))}>{row(item, target)}</Marks>
    ) : (
      row(item, undefined)
    )
  const onScrollTo = (item: Item | undefined, offset: number): void => {
    slider.current!.valueAsNumber = item?.seq ?? last
    bookmark.save(
      item ? { key: String(feed.keyOf(item)), offset, position: item.seq } : { key: '', offset: 0, position: END },
    )
  }
  // The slider's own step is one event, which is seldom enough to reach the next item.
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!Object.hasOwn(SCREENS, event.key)) return
    event.preventDefault()
    scrollByScreens(SCREENS[event.key]!)
  }
  return (
    <>
      <Feed
        {...feed}
        key={address.visit}
        at={at}
        place={bookmark.saved}
        row={marked}
        targetIn={(items) => items.findIndex((item) => seqsOf(item).some((seq) => seq >= at))}
        onScrollTo={onScrollTo}
      />
      <div class="scrubber">
        <a href={start}>Start</a>
        <input
          ref={slider}
          type="range"
          aria-label="Position in the log"
          max={last}
          defaultValue="0"
          onKeyDown={onKeyDown}
          onChange={(event) => jump(event.currentTarget.valueAsNumber)}
        />
        <a href={end}>End</a>
      </div>
    </>
  )
}
