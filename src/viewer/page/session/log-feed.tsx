import type { ComponentChildren, VNode } from 'preact'
import { useMemo, useRef } from 'preact/hooks'
import type { Page, Position } from '../../api.ts'
import { go, hrefOf, numberIn, type Parameters } from '../address.ts'
import { useKeys } from '../hooks.ts'
import { END, Feed } from '../parts/feed.tsx'
import { Marks, patternOf } from '../parts/text.tsx'
import type { ViewProps } from './view.ts'

interface LogFeedProps<Item> extends ViewProps {
  readonly label: string
  /** The view's own address, without a position. */
  readonly view: Parameters
  load(position: Position): Promise<Page<Item>>
  keyOf(item: Item): string | number
  row(item: Item, isTarget: boolean): VNode
  readonly empty: ComponentChildren
}

/** A feed in order of seq. Its slider spans the whole log, where the scroll bar spans only the loaded pages. */
export function LogFeed<Item extends { readonly seq: number }>({
  address,
  status,
  view,
  row,
  ...feed
}: LogFeedProps<Item>): VNode {
  const slider = useRef<HTMLInputElement>(null)
  const target = numberIn(address, 'at')
  // A session that is over is read from its start. Of any other, the end is what matters.
  const at = useMemo(
    () => target ?? (address.query.get('at') === 'end' || (status.state ?? 'idle') !== 'idle' ? END : 0),
    [address],
  )
  const [start, end] = [hrefOf({ ...view, at: 0 }), hrefOf({ ...view, at: 'end' })]
  useKeys({ Home: () => go(start), End: () => go(end) })

  const last = Math.max(1, status.length - 1)
  const jump = (seq: number): void => go(seq < last ? hrefOf({ ...view, at: seq }) : end, { replace: true })
  const marked = (item: Item): VNode =>
    item.seq === target ? (
      <Marks value={patternOf(address.query.getAll('mark'))}>{row(item, true)}</Marks>
    ) : (
      row(item, false)
    )
  return (
    <>
      <Feed
        {...feed}
        key={address.visit}
        at={at}
        row={marked}
        targetIn={(items) => items.findIndex(({ seq }) => seq >= at)}
        onScrollTo={(item) => (slider.current!.valueAsNumber = item?.seq ?? last)}
      />
      <div class="scrubber">
        <a href={start}>Start</a>
        <input
          ref={slider}
          type="range"
          aria-label="Position in the log"
          max={last}
          defaultValue="0"
          onChange={(event) => jump(event.currentTarget.valueAsNumber)}
        />
        <a href={end}>End</a>
      </div>
    </>
  )
}
