import type { SessionHeader } from '../events/header.ts'
import type { StoreProblem } from '../contract/backend.ts'
import type { EventSurface } from '../contract/search-index.ts'

export interface SessionRecord {
  readonly header: SessionHeader
  /** In this process. */
  readonly live: boolean
  readonly persisted: boolean
}

export interface EventRecord {
  readonly sessionId: string
  readonly seq: number
  readonly type: string
  readonly time: number
  /** Whether the model sees it now, saw it before a replacement, or never does. */
  readonly surface: EventSurface
}

export interface SearchHit extends EventRecord {
  readonly snippet: string
}

/** A list, with what could not be read beside it. `problems` is not enumerable. */
export type WithProblems<Item> = Item[] & { readonly problems: readonly StoreProblem[] }

export const withProblems = <Item>(items: Item[], problems: readonly StoreProblem[]): WithProblems<Item> =>
  Object.defineProperty(items, 'problems', { value: problems }) as WithProblems<Item>

export const newestFirst = ({ header: a }: SessionRecord, { header: b }: SessionRecord): number =>
  b.createdAt - a.createdAt || (a.id < b.id ? -1 : 1)
