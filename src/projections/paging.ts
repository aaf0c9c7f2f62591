import { quote, refuse } from '../events/errors.ts'
import { checkOptions } from '../events/options.ts'
import { isUint } from '../events/json.ts'

export interface PageOptions {
  /** Give only this many of the newest. Default: all. */
  readonly limit?: number
  /** The `before` of the page that was read last, to get the older page next to it. */
  readonly before?: number
}

/** Something in a log, and the `before` that gives all that is older. */
export type Placed<Item> = readonly [item: Item, seq: number]

export function checkPageOptions(options: PageOptions): void {
  const { limit, before } = options
  checkOptions('a page', options, ['limit', 'before'])
  if (limit !== undefined && !(isUint(limit) && limit > 0))
    refuse(`limit must be a whole number above 0, not ${quote(limit)}`)
  if (before !== undefined && !isUint(before))
    refuse(`before must be the number that the last page gave, not ${quote(before)}`)
}

/** How many turns to read first: as if each had two items, with one item more to show whether any is older. */
export const turnsFor = (limit = Infinity): number => Math.ceil((limit + 1) / 2)

/** The newest items, or `undefined` if earlier turns must be read first. */
export function pageOf<Item>(
  placed: readonly Placed<Item>[],
  limit = Infinity,
  isWholeLog: boolean,
): { items: Item[]; before?: number } | undefined {
  if (placed.length <= limit) return isWholeLog ? { items: placed.map(([item]) => item) } : undefined
  let first = placed.length - limit
  // Items that have one seq cannot be told apart by a cursor, so they stay on one page.
  while (first > 0 && placed[first - 1]![1] === placed[first]![1]) first--
  return { items: placed.slice(first).map(([item]) => item), before: placed[first]![1] }
}
