import type { Page, Position } from '../../api.ts'

/** Pages that are far out of sight are dropped, as long as this many items remain. */
const ITEMS_KEPT = 300
/** A running session adds an item at a time, and those are gathered into pages of about this size. */
const SMALL_PAGE = 20

export type Side = 'before' | 'after'

/** The neighbouring pages of a long list that are in memory. */
export class PageWindow<Item> {
  readonly #load: (position: Position) => Promise<Page<Item>>
  #pages: Page<Item>[] = []

  constructor(load: (position: Position) => Promise<Page<Item>>) {
    this.#load = load
  }

  get isStarted(): boolean {
    return this.#pages.length > 0
  }

  get isAtStart(): boolean {
    return this.#pages[0]?.from === 0
  }

  get isAtEnd(): boolean {
    return this.#pages.at(-1)?.tail !== undefined
  }

  get items(): Item[] {
    return [...this.#pages.flatMap(({ items }) => items), ...(this.#pages.at(-1)?.tail ?? [])]
  }

  /** Loads the pages on both sides of a position. */
  async start(at: number): Promise<void> {
    const first = await this.#load(at > 0 ? { before: at } : { from: 0 })
    this.#pages = at === 0 || first.tail ? [first] : [first, await this.#load({ from: first.to })]
  }

  async extend(side: Side): Promise<void> {
    const isAfter = side === 'after'
    const edge = this.#pages.at(isAfter ? -1 : 0)!
    const page = await this.#load(isAfter ? { from: edge.to } : { before: edge.from })
    const [earlier, later] = isAfter ? [edge, page] : [page, edge]
    const joined =
      edge.items.length < SMALL_PAGE
        ? [{ ...later, from: earlier.from, items: [...earlier.items, ...later.items] }]
        : [{ ...earlier, tail: undefined }, later]
    const pages = this.#pages.toSpliced(isAfter ? -1 : 0, 1, ...joined)
    const far = isAfter ? 0 : -1
    while (pages.toSpliced(far, 1).reduce((sum, { items }) => sum + items.length, 0) >= ITEMS_KEPT) pages.splice(far, 1)
    this.#pages = pages
  }
}
