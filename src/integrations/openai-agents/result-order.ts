import type { Fields } from '../../events/json.ts'
import { isResult } from './to-blocks.ts'

/**
 * The SDK lists results by the kind of tool, or as approvals come, and the log gives them in the order of their calls.
 * Sending that order from the first keeps the provider's prompt cache for the next turn.
 */
export function inCallOrder(items: readonly Fields[]): Fields[] {
  const callPlaces = new Map(items.flatMap((item, index) => (isResult(item) ? [] : [[item.callId, index] as const])))
  const placeOf = ({ callId }: Fields): number => callPlaces.get(callId) ?? items.length
  const ordered: Fields[] = []
  let results: Fields[] = []
  for (const item of [...items, undefined]) {
    if (item && isResult(item)) results.push(item)
    else {
      ordered.push(...results.toSorted((a, b) => placeOf(a) - placeOf(b)), ...(item ? [item] : []))
      results = []
    }
  }
  return ordered
}
