// The figures of a step. `end` is how far it has come, in milliseconds from its start.
import type { Span, Step } from '../../api.ts'

export const lengthOf = ({ from, to }: Span, end: number): number => Math.max(0, (to ?? end) - from)

/** Of all its requests, answered or not. */
export const modelTimeOf = ({ model, failures }: Step, end: number): number =>
  [...failures, ...(model ? [model] : [])].reduce((sum, span) => sum + lengthOf(span, end), 0)

/** How long any tool was running, so that tools which ran in parallel count once. */
export function toolTimeOf({ tools }: Step, end: number): number {
  let [total, coveredTo] = [0, 0]
  for (const { from, to = end } of tools.toSorted((a, b) => a.from - b.from)) {
    total += Math.max(0, to - Math.max(from, coveredTo))
    coveredTo = Math.max(coveredTo, to)
  }
  return total
}
