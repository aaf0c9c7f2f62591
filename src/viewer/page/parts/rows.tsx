import type { ComponentChildren, VNode } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { useKeys, useSize } from '../hooks.ts'

const OVERSCAN_ROWS = 12
/** A list this short is rendered whole, so that the browser's own search finds any row. */
const SHORT_LIST = 150

interface RowsProps {
  readonly label: string
  readonly count: number
  readonly height: number
  /** Each row must hold a link, which is what the keys move between. */
  row(index: number): ComponentChildren
  /** Read at the start and kept up to date, so that coming back finds the list as it was left. */
  readonly place?: { top: number }
}

export const focusedRow = (): number | undefined => {
  const index = document.activeElement?.closest<HTMLElement>('[data-row]')?.dataset.row
  return index === undefined ? undefined : Number(index)
}

/** Any number of rows of one height, of which only those in sight are rendered. */
export function Rows({ label, count, height, row, place }: RowsProps): VNode {
  const scroller = useRef<HTMLDivElement>(null)
  const toFocus = useRef<number>(undefined)
  const size = useSize(scroller)
  const [top, setTop] = useState({ row: Math.floor((place?.top ?? 0) / height) })
  useLayoutEffect(() => {
    scroller.current!.scrollTop = place?.top ?? 0
    if (document.activeElement === document.body) scroller.current!.focus()
  }, [])
  useLayoutEffect(() => {
    scroller.current!.querySelector<HTMLElement>(`[data-row="${toFocus.current}"] a`)?.focus({ preventScroll: true })
    toFocus.current = undefined
  })

  const onScroll = (): void => {
    if (!scroller.current) return
    const { scrollTop } = scroller.current
    if (place) place.top = scrollTop
    if (Math.floor(scrollTop / height) !== top.row || toFocus.current !== undefined)
      setTop({ row: Math.floor(scrollTop / height) })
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
