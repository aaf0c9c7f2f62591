import type { VNode } from 'preact'
import type { Step } from '../../api.ts'
import { counted, duration, roughly } from '../format.ts'

/** What is left of a step's time was spent on a request that failed, or between its parts. */
function segmentsOf({ durationMs, modelMs, firstTokenMs = 0, toolMs }: Step): [kind: string, milliseconds: number][] {
  return [
    ['first-token', Math.min(firstTokenMs, modelMs)],
    ['model', Math.max(0, modelMs - firstTokenMs)],
    ['tool', toolMs],
    ['other', Math.max(0, durationMs - modelMs - toolMs)],
  ]
}

export const lengthOf = ({ durationMs, modelMs, toolMs }: Step): number => Math.max(durationMs, modelMs + toolMs)

export function StepRow({
  href,
  step,
  scale,
  ending,
}: {
  href: string
  step: Step
  scale: number
  ending: string | undefined
}): VNode {
  const { firstTokenMs, modelMs, toolMs, tools, contextTokens, retries, failedTools, followsCompaction } = step
  const isCut = lengthOf(step) > scale
  return (
    <a class={step.step === 1 ? 'step-row columns first' : 'step-row columns'} href={href}>
      <span class="number">
        {step.turn}.{step.step}
      </span>
      <span class={isCut ? 'bars cut' : 'bars'}>
        {segmentsOf(step).map(([kind, milliseconds]) => (
          <span class={kind} style={{ width: `${(milliseconds / Math.max(scale, lengthOf(step))) * 100}%` }} />
        ))}
      </span>
      <span class="figure optional">{firstTokenMs === undefined ? '' : duration(firstTokenMs)}</span>
      <span class="figure">{modelMs > 0 || contextTokens !== undefined ? duration(modelMs) : ''}</span>
      <span class="figure">{tools.length > 0 ? duration(toolMs) : ''}</span>
      <span class="figure optional">{contextTokens === undefined ? '' : roughly(contextTokens)}</span>
      <span class="remarks">
        {followsCompaction && <span class="tag compaction">compacted</span>}
        {ending && <span class={`tag ${ending === 'running' ? 'live' : 'error'}`}>{ending}</span>}
        {retries > 0 && <span class="tag warning">{retries + 1} tries</span>}
        {failedTools > 0 && <span class="tag warning">{counted(failedTools, 'error')}</span>}
        <bdi>{tools.slice(0, 20).join(', ')}</bdi>
      </span>
    </a>
  )
}
