import type { VNode } from 'preact'
import { useLayoutEffect, useMemo, useState } from 'preact/hooks'
import type { Progress, Step } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { duration } from '../format.ts'
import { useIsNarrow, useNow } from '../hooks.ts'
import { Rows } from '../parts/rows.tsx'
import { Banner, Bar, Empty, Failure, Waiting } from '../parts/states.tsx'
import { useBookmark } from '../places.ts'
import { useAnswer } from '../requests.ts'
import { ContextPlot } from './context-plot.tsx'
import { StepRow } from './step-row.tsx'
import { modelTimeOf, toolTimeOf } from './step-times.ts'
import type { ViewProps } from './view.ts'

/** In a narrow window the tags have a line of their own. */
const [ROW_HEIGHT, NARROW_ROW_HEIGHT] = [32, 52]
const TICK_MS = 200
const ENDINGS: Readonly<Record<string, string>> = {
  interrupted: 'crash',
  aborted: 'cancelled',
  error: 'failed',
  blocked: 'waiting',
}

/** Only the last step can still change, so each answer begins with the last one that is known. */
function useSteps({ id, news }: ViewProps): { steps: Step[]; progress?: Progress; error?: Error } {
  const [known, setKnown] = useState<{ steps: Step[]; progress?: Progress }>({ steps: [] })
  const from = Math.max(0, known.steps.length - 1)
  const { data, error } = useAnswer('steps', { id, from }, `${news} ${known.progress?.done}`)
  useLayoutEffect(
    () => data && setKnown({ ...data, steps: [...known.steps.slice(0, data.from), ...data.steps] }),
    [data],
  )
  return { ...known, error }
}

function Totals({ steps }: { steps: readonly Step[] }): VNode {
  const sum = (timeOf: (step: Step, end: number) => number): number =>
    steps.reduce((total, step) => total + timeOf(step, step.durationMs), 0)
  const streamed = steps.filter(({ firstTokenMs }) => firstTokenMs !== undefined).length
  const figures = [
    [
      'first-token',
      'First token, mean',
      streamed > 0 ? duration(sum(({ firstTokenMs = 0 }) => firstTokenMs) / streamed) : 'not streamed',
    ],
    ['model', 'Model time', duration(sum(modelTimeOf))],
    ['tool', 'Tool time', duration(sum(toolTimeOf))],
  ]
  return (
    <dl class="totals">
      {figures.map(([kind, name, value]) => (
        <div>
          <dt>
            <i class={kind} />
            {name}
          </dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  )
}

/** The full width of a bar. A step that waited an hour must not make all the others a sliver. */
function scaleOf(steps: readonly Step[]): number {
  const lengths = Float64Array.from(steps, ({ durationMs }) => durationMs).sort()
  const usual = lengths[Math.ceil((lengths.length - 1) * 0.8)] ?? 0
  return Math.max(1, lengths.findLast((length) => length <= 5 * usual) ?? 0)
}

export function Timeline(props: ViewProps): VNode {
  const { id, status, address } = props
  const { steps, progress: read, error } = useSteps(props)
  const isByDuration = address.query.get('sort') === 'duration'
  const view = { session: id, view: 'timeline', sort: isByDuration ? 'duration' : undefined }
  const bookmark = useBookmark(address, view)
  const order = useMemo(
    () => [...steps.keys()].sort((a, b) => (isByDuration ? steps[b]!.durationMs - steps[a]!.durationMs : 0)),
    [steps, isByDuration],
  )
  const scale = useMemo(() => (isByDuration ? Math.max(1, steps[order[0]!]?.durationMs ?? 0) : scaleOf(steps)), [order])
  const now = useNow(status.state === 'running' ? TICK_MS : undefined)
  const isNarrow = useIsNarrow()
  const totals = useMemo(() => <Totals steps={steps} />, [steps])
  const progress = read && read.done < read.total ? read : undefined
  if (steps.length === 0 && error) return <Failure error={error} />
  if (steps.length === 0)
    return read && !progress ? (
      <Empty heading="No steps yet">A step is one call of the model, with its tools.</Empty>
    ) : (
      <Waiting progress={progress} />
    )

  const hrefAt = (index: number): string => hrefOf({ session: id, view: 'model', step: index + 1 })
  const row = (place: number): VNode => {
    const index = order[place]!
    const { ending, isOpen, time, durationMs } = steps[index]!
    const isLast = index === steps.length - 1 && !progress
    const shown =
      isLast && status.state === 'crashed'
        ? 'interrupted'
        : isLast && isOpen && status.state === 'running'
          ? 'running'
          : ending
    return (
      <StepRow
        href={hrefAt(index)}
        step={steps[index]!}
        end={shown === 'running' ? Math.max(durationMs, now - time) : durationMs}
        scale={scale}
        ending={shown && (Object.hasOwn(ENDINGS, shown) ? ENDINGS[shown] : shown)}
      />
    )
  }
  return (
    <>
      <Banner error={error} />
      <div class="overview">
        {totals}
        <ContextPlot steps={steps} hrefAt={hrefAt} />
      </div>
      {progress && <Bar progress={progress} />}
      <div class="headings step-row columns">
        <a href={hrefOf({ ...view, sort: undefined })} aria-current={!isByDuration}>
          Step
        </a>
        <span>0 to {duration(scale)}</span>
        <a
          class="figure"
          href={hrefOf({ ...view, sort: 'duration' })}
          aria-current={isByDuration}
          title="The slowest first"
        >
          Duration
        </a>
        <span class="figure optional">First token</span>
        <span class="figure">Model</span>
        <span class="figure">Tools</span>
        <span class="figure optional">Context</span>
        <span class="remarks" />
      </div>
      <Rows
        key={address.visit}
        label="Steps"
        count={steps.length}
        height={isNarrow ? NARROW_ROW_HEIGHT : ROW_HEIGHT}
        row={row}
        keyOf={(place) => String(order[place])}
        bookmark={bookmark}
        isGrowing={progress !== undefined}
      />
    </>
  )
}
