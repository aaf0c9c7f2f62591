import { restoredFrom } from '../events/event.ts'
import { fieldsOf, isName } from '../events/json.ts'
import { USAGE_EVENT } from '../events/vocabulary.ts'
import type { ProjectionUnit } from './unit.ts'

export const COUNTS = [
  'requests',
  'inputTokens',
  'outputTokens',
  'cacheReadTokens',
  'cacheWriteTokens',
  'reasoningTokens',
] as const

/** `inputTokens` leaves out both cache counts. */
export type ModelUsage = { readonly provider: string; readonly model: string } & Readonly<
  Record<(typeof COUNTS)[number], number>
>

declare module './unit.ts' {
  interface ProjectionValues {
    tokenUsage: ModelUsage[]
  }
}

/** The list with one model's counts added, or with a `sign` of -1, taken away. */
export function addUsage(
  list: readonly ModelUsage[],
  added: Partial<ModelUsage> & Pick<ModelUsage, 'provider' | 'model'>,
  sign = 1,
): ModelUsage[] {
  const { provider, model } = added
  const index = list.findIndex((each) => each.provider === provider && each.model === model)
  const counts = COUNTS.map((key) => [
    key,
    (list[index]?.[key] ?? 0) + sign * (Number.isFinite(added[key]) ? added[key]! : 0),
  ])
  const sum = { provider, model, ...Object.fromEntries(counts) } as ModelUsage
  return index < 0 ? [...list, sum] : list.with(index, sum)
}

/** In and out, cached or not. Reasoning is part of the output. */
export const totalTokens = (list: readonly ModelUsage[]): number =>
  list.reduce(
    (sum, each) => sum + each.inputTokens + each.cacheReadTokens + each.cacheWriteTokens + each.outputTokens,
    0,
  )

/** Tokens by model: of answers, failed requests, titles and summaries. A replacement or a restored copy repeats an answer, and is not counted. */
export const usageUnit: ProjectionUnit<readonly ModelUsage[]> = {
  key: 'tokenUsage',
  stateVersion: 1,
  types: ['assistant/message', 'compaction/summary', USAGE_EVENT],
  init: () => [],
  view: (list) => list.map((usage) => ({ ...usage })),
  apply(list, event) {
    if (typeof event.surfaceOp === 'object' || restoredFrom(event) !== undefined) return list
    const data = fieldsOf(event.data)
    const { provider, model } = event.type === 'assistant/message' ? fieldsOf(fieldsOf(data.message).source) : data
    return isName(provider) && isName(model)
      ? addUsage(list, { ...fieldsOf(data.usage), provider, model, requests: 1 })
      : list
  },
}
