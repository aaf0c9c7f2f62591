import type { VNode } from 'preact'
import { useLayoutEffect, useMemo, useState } from 'preact/hooks'
import type { Progress, Step } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { duration } from '../format.ts'
import { Rows } from '../parts/rows.tsx'
import { Banner, Bar, Empty, Failure, Waiting } from '../parts/states.tsx'
import { useAnswer } from '../requests.ts'
import { ContextPlot } from './context-plot.tsx'
import { lengthOf, StepRow } from './step-row.tsx'
import type { ViewProps } from './view.ts'

const ROW_HEIGHT = 32
const ENDINGS: Readonly<Record<string, string>> = { interrupted: 'crash', aborted: 'cancelled' }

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
  const sum = (key: 'modelMs' | 'toolMs' | 'firstTokenMs'): number =>
    steps.reduce((total, step) => total + (step[key] ?? 0), 0)
  const streamed = steps.filter(({ firstTokenMs }) => firstTokenMs !== undefined).length
  const figures = [
    ['first-token', 'First token, mean', streamed > 0 ? duration(sum('firstTokenMs') / streamed) : 'not streamed'],
    ['model', 'Model time', duration(sum('modelMs'))],
    ['tool', 'Tool time', duration(sum('toolMs'))],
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
  const lengths = Float64Array.from(steps, lengthOf).sort()
  const usual = lengths[Math.ceil((lengths.length - 1) * 0.8)] ?? 0
  return Math.max(1, lengths.findLast((length) => length <= 5 * usual) ?? 0)
}

export function Timeline(props: ViewProps): VNode {
  const { id, status } = props
  const { steps, progress: read, error } = useSteps(props)
  const scale = useMemo(() => scaleOf(steps), [steps])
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
  const row = (index: number): VNode => {
    const { ending, isOpen } = steps[index]!
    const isLast = index === steps.length - 1 && !progress
    const shown = isLast && status.state === 'crashed' ? 'interrupted' : isLast && isOpen ? 'running' : ending
    return (
      <StepRow
        href={hrefAt(index)}
        step={steps[index]!}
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
      <div class="headings step-row columns" aria-hidden>
        <span>Step</span>
        <span>0 to {duration(scale)}</span>
        <span class="figure optional">First token</span>
        <span class="figure">Model</span>
        <span class="figure">Tools</span>
        <span class="figure optional">Context</span>
        <span class="remarks" />
      </div>
      <Rows label="Steps" count={steps.length} height={ROW_HEIGHT} row={row} />
    </>
  )
}
