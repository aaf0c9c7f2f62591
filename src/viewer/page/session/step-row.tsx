import type { VNode } from 'preact'
import type { Span, Step, ToolSpan } from '../../api.ts'
import { counted, duration, roughly } from '../format.ts'
import { lengthOf, modelTimeOf, toolTimeOf } from './step-times.ts'

/** Further tools share these lanes. */
const MOST_LANES = 8
const MOST_BARS = 64
const MOST_NAMES = 20

interface StepProps {
  readonly href: string
  readonly step: Step
  /** How far it has come. For a running step, that is later than its last event. */
  readonly end: number
  readonly scale: number
  readonly ending: string | undefined
}

/** A span that a crash cut off has no known length. */
const timeOf = (span: Span, end: number, isRunning: boolean): string =>
  span.to === undefined && !isRunning ? 'unknown' : duration(lengthOf(span, end))

function Bars({ step: { model, firstTokenMs, failures, tools }, end, scale, ending }: StepProps): VNode {
  const lanes = Math.min(tools.length, MOST_LANES)
  const percent = (milliseconds: number): string => `${(milliseconds / Math.max(scale, end)) * 100}%`
  const bar = (kind: string, name: string, span: Span, lane?: number): VNode => (
    <span
      class={kind}
      title={`${name}: ${timeOf(span, end, ending === 'running')}`}
      style={{
        left: percent(span.from),
        width: percent(lengthOf(span, end)),
        ...(lane !== undefined &&
          lanes > 1 && { top: `${(lane / lanes) * 100}%`, height: `calc(${100 / lanes}% - 1px)` }),
      }}
    />
  )
  const firstToken = model && firstTokenMs !== undefined && { from: model.from, to: model.from + firstTokenMs }
  return (
    <span class={end > scale ? 'bars cut' : 'bars'}>
      {failures.map((span) => bar('failed', 'A request with no answer', span))}
      {model && bar('model', 'The model', model)}
      {firstToken && bar('first-token', 'Until the first token', firstToken)}
      {tools
        .slice(0, MOST_BARS)
        .map((tool, index) => bar(tool.outcome === 'error' ? 'tool failed' : 'tool', tool.name, tool, index % lanes))}
    </span>
  )
}

export function StepRow(props: StepProps): VNode {
  const { href, step, end, ending } = props
  const { model, firstTokenMs, failures, tools, contextTokens, retries, followsCompaction } = step
  const isRunning = ending === 'running'
  const isKnown = (span: Span): boolean => isRunning || span.to !== undefined
  const figure = (spans: readonly Span[], total: number): string =>
    spans.length === 0 ? '' : spans.every(isKnown) ? duration(total) : total > 0 ? `≥ ${duration(total)}` : 'unknown'
  const countOf = (outcome: ToolSpan['outcome']): number => tools.filter((tool) => tool.outcome === outcome).length
  const describe = (tool: ToolSpan): string =>
    tools.length > 1 && tool.outcome !== 'refused' ? `${tool.name} ${timeOf(tool, end, isRunning)}` : tool.name
  return (
    <a class={step.step <= 1 ? 'step-row columns first' : 'step-row columns'} href={href}>
      <span class="number">{step.step > 0 ? `${step.turn}.${step.step}` : step.turn}</span>
      <Bars {...props} />
      <span class="figure total">{step.step > 0 && duration(end)}</span>
      <span class="figure optional">{firstTokenMs === undefined ? '' : duration(firstTokenMs)}</span>
      <span class="figure">{figure(model ? [...failures, model] : failures, modelTimeOf(step, end))}</span>
      <span class="figure">{figure(tools, toolTimeOf(step, end))}</span>
      <span class="figure optional">{contextTokens === undefined ? '' : roughly(contextTokens)}</span>
      <span class="remarks">
        {followsCompaction && <span class="tag compaction">compacted</span>}
        {ending && (
          <span class={`tag ${isRunning ? 'live' : ['crash', 'failed'].includes(ending) ? 'error' : 'warning'}`}>
            {ending}
          </span>
        )}
        {retries > 0 && <span class="tag warning">{model ? `${retries + 1} tries` : 'failed, and retried'}</span>}
        {countOf('error') > 0 && <span class="tag warning">{counted(countOf('error'), 'error')}</span>}
        {countOf('refused') > 0 && <span class="tag warning">{countOf('refused')} refused</span>}
        <bdi>{tools.slice(0, MOST_NAMES).map(describe).join(', ')}</bdi>
      </span>
    </a>
  )
}
