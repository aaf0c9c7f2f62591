import type { VNode } from 'preact'
import { useMemo, useRef, useState } from 'preact/hooks'
import type { Step } from '../../api.ts'
import { go } from '../address.ts'
import { count, roughly } from '../format.ts'
import { useSize } from '../hooks.ts'

const [LEFT, TOP, BOTTOM] = [44, 10, 18]
const NARROWEST_COLUMN = 2

function describe({ turn, step, contextTokens, contextWindow }: Step): string {
  const share =
    contextTokens !== undefined && contextWindow
      ? ` of ${count(contextWindow)} (${Math.round((contextTokens / contextWindow) * 100)}%)`
      : ''
  return `turn ${turn}, step ${step}: ${contextTokens === undefined ? 'no usage was logged' : `${count(contextTokens)} tokens${share}`}`
}

/** The step with the largest context in `[from, to)`. */
function peakOf(steps: readonly Step[], from: number, to: number): number {
  let peak = from
  for (let index = from; index < to; index++)
    if ((steps[index]!.contextTokens ?? -1) > (steps[peak]!.contextTokens ?? -1)) peak = index
  return peak
}

/** A column for each step, or where there is no room, for the largest of several. */
function columnsOf(steps: readonly Step[], width: number): { index: number; isCompacted: boolean }[] {
  const length = Math.max(1, Math.min(steps.length, Math.floor(width / NARROWEST_COLUMN)))
  return Array.from({ length }, (_, column) => {
    const [from, to] = [column, column + 1].map((edge) => Math.floor((edge * steps.length) / length)) as [
      number,
      number,
    ]
    return { index: peakOf(steps, from, to), isCompacted: steps.slice(from, to).some((step) => step.followsCompaction) }
  })
}

export function ContextPlot({ steps, hrefAt }: { steps: readonly Step[]; hrefAt(index: number): string }): VNode {
  const frame = useRef<HTMLDivElement>(null)
  const { width, height } = useSize(frame)
  const [pointed, setPointed] = useState<number>()
  const columns = useMemo(() => columnsOf(steps, width - LEFT), [steps, width])
  const shown = columns.map(({ index }) => steps[index]!)
  const most = Math.max(1, ...shown.map((step) => Math.max(step.contextTokens ?? 0, step.contextWindow ?? 0)))
  const columnWidth = Math.max(0, width - LEFT) / columns.length
  const x = (column: number): number => LEFT + column * columnWidth
  const y = (tokens: number): number => TOP + (1 - Math.max(0, tokens) / most) * (height - TOP - BOTTOM)
  const path = (draw: (step: Step, column: number) => string | false): string =>
    shown.map(draw).filter(Boolean).join('')
  const columnAt = (event: MouseEvent): number =>
    Math.max(
      0,
      Math.min(
        columns.length - 1,
        Math.floor((event.clientX - frame.current!.getBoundingClientRect().left - LEFT) / columnWidth),
      ),
    )

  const gap = columnWidth > 6 ? Math.max(1, (columnWidth - 48) / 2) : 0
  const bar = ({ contextTokens }: Step, column: number): string | false =>
    contextTokens !== undefined &&
    `M${x(column) + gap} ${y(0)}V${Math.min(y(contextTokens), y(0) - 1)}H${x(column + 1) - gap}V${y(0)}Z`
  const described = shown[pointed ?? peakOf(shown, 0, shown.length)] ?? shown[0]!
  const hasWindow = shown.some(({ contextWindow }) => contextWindow)
  return (
    <figure class="plot">
      <figcaption>
        <b>Context size</b>
        <span class="about">
          {pointed === undefined && described.contextTokens !== undefined && 'largest at '}
          {describe(described)}
        </span>
        {columns.some(({ isCompacted }) => isCompacted) && (
          <span class="key">
            <i class="compaction" />
            compaction
          </span>
        )}
        <span class="key">
          {hasWindow ? (
            <>
              <i class="window" />
              window
            </>
          ) : (
            'no window was logged'
          )}
        </span>
      </figcaption>
      <div ref={frame}>
        {width > 0 && (
          <svg
            width={width}
            height={height}
            role="img"
            aria-label="Context size at each step, against the model’s window"
            onPointerMove={(event) => setPointed(columnAt(event))}
            onPointerLeave={() => setPointed(undefined)}
            onClick={(event) => go(hrefAt(columns[columnAt(event)]!.index))}
          >
            {(most > 1 ? [0, most / 2, most] : [0]).map((tokens) => (
              <>
                <path class="grid" d={`M${LEFT} ${y(tokens)}H${width}`} />
                <text x={LEFT - 6} y={y(tokens) + 4} text-anchor="end">
                  {roughly(tokens)}
                </text>
              </>
            ))}
            {pointed !== undefined && <rect class="pointed" x={x(pointed)} y={0} width={columnWidth} height={y(0)} />}
            <path class="context" d={path(bar)} />
            <path
              class="compaction"
              d={path((_, column) => columns[column]!.isCompacted && `M${x(column)} ${TOP}V${y(0) + 4}`)}
            />
            <path
              class="window"
              d={path(
                ({ contextWindow }, column) => !!contextWindow && `M${x(column)} ${y(contextWindow)}H${x(column + 1)}`,
              )}
            />
            <text x={LEFT} y={height - 3}>
              step 1
            </text>
            <text x={width} y={height - 3} text-anchor="end">
              step {count(steps.length)}
            </text>
          </svg>
        )}
      </div>
    </figure>
  )
}
