import type { ComponentChildren, VNode } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { useKeys, useSize } from '../hooks.ts'
import type { Bookmark } from '../places.ts'
import { takeFocus } from './scrolling.ts'

const OVERSCAN_ROWS = 12
/** A list this short is rendered whole, so that the browser's own search finds any row. */
const SHORT_LIST = 150

interface RowsProps {
  readonly label: string
  readonly count: number
  readonly height: number
  /** Each row must hold a link, which is what the keys move between. */
  row(index: number): ComponentChildren
  keyOf(index: number): string
  readonly bookmark: Bookmark
  /** Whether more rows may come, among which the bookmark's may be. */
  readonly isGrowing?: boolean
  /** Called with the first and the last row in sight. */
  onScrollTo?(first: number, last: number): void
}

export const focusedRow = (): number | undefined => {
  const index = document.activeElement?.closest<HTMLElement>('[data-row]')?.dataset.row
  return index === undefined ? undefined : Number(index)
}

/** Any number of rows of one height, of which only those in sight are rendered. */
export function Rows({ label, count, height, row, keyOf, bookmark, isGrowing, onScrollTo }: RowsProps): VNode {
  const scroller = useRef<HTMLDivElement>(null)
  const toFocus = useRef<number>(undefined)
  const size = useSize(scroller)
  const [top, setTop] = useState({ row: 0 })
  /** The row to keep at the top. At the very top there is none, so that new rows come into sight. */
  const anchor = useRef(bookmark.saved?.key ? bookmark.saved : undefined)
  const isRestoring = useRef(true)
  useLayoutEffect(() => takeFocus(scroller.current!), [])
  useLayoutEffect(() => {
    keepAnchor()
    scroller.current!.querySelector<HTMLElement>(`[data-row="${toFocus.current}"] a`)?.focus({ preventScroll: true })
    toFocus.current = undefined
  })

  function keepAnchor(): void {
    const place = anchor.current
    const isInPlace = !place || (place.position < count && keyOf(place.position) === place.key)
    if (isInPlace && !isRestoring.current) return
    let index = isInPlace ? (place?.position ?? 0) : count - 1
    if (!isInPlace) while (index >= 0 && keyOf(index) !== place.key) index--
    if (index < 0 && isRestoring.current && isGrowing && count < place!.position * 2 + SHORT_LIST)
      return onScrollTo?.(count, count)
    // A row that has jumped far up has become active itself, and the reader stays among its old neighbours.
    const hasLeft = place && (index < 0 || (!isRestoring.current && index < place.position / 2 - 1))
    const scrolledBy = isRestoring.current
      ? (place?.offset ?? 0)
      : scroller.current!.scrollTop - place!.position * height
    scroller.current!.scrollTop = (hasLeft ? place.position : index) * height + scrolledBy
    isRestoring.current = false
    onScroll()
  }

  function onScroll(): void {
    if (!scroller.current || count === 0) return
    const { scrollTop, clientHeight } = scroller.current
    const position = Math.min(count - 1, Math.floor(scrollTop / height))
    const place = { key: scrollTop > 0 ? keyOf(position) : '', position, offset: scrollTop - position * height }
    anchor.current = scrollTop > 0 ? place : undefined
    isRestoring.current = false
    bookmark.save(place)
    onScrollTo?.(position, position + Math.ceil(clientHeight / height))
    if (position !== top.row || toFocus.current !== undefined) setTop({ row: position })
  }
  const focus = (wanted: number): void => {
    const element = scroller.current!
    const index = (toFocus.current = Math.max(0, Math.min(count - 1, wanted)))
    element.scrollTop = Math.min(index * height, Math.max(element.scrollTop, (index + 1) * height - size.height))
    onScroll()
  }
  const move = (by: number) => () => focus((focusedRow() ?? top.row - by) + by)
  useKeys({
    j: move(1),
    k: move(-1),
    ArrowDown: move(1),
    ArrowUp: move(-1),
    Home: () => focus(0),
    End: () => focus(count),
  })

  const overscan = count <= SHORT_LIST ? count : OVERSCAN_ROWS
  const first = Math.max(0, Math.min(top.row, count) - overscan)
  const shown = Math.min(count - first, Math.ceil(size.height / height) + 2 * overscan)
  return (
    <div class="scroller" ref={scroller} tabIndex={-1} onScroll={onScroll}>
      <div class="rows" role="list" aria-label={label} style={{ height: `${count * height}px` }}>
        {Array.from({ length: shown }, (_, offset) => first + offset).map((index) => (
          <div
            key={index}
            role="listitem"
            data-row={index}
            style={{ top: `${index * height}px`, height: `${height}px` }}
          >
            {row(index)}
          </div>
        ))}
      </div>
    </div>
  )
}
