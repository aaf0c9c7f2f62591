import type { Turnlog } from '../open.ts'
import { findHits } from '../query/hits.ts'
import { highlights } from '../query/matching.ts'
import type { Answers, Progress } from './api.ts'

export interface SearchRequest {
  readonly query: string
  readonly sessionId?: string
  readonly tenant?: string
  readonly cursor?: string
}

/** Full-text search with its marks. A search that the page has given up goes on, so that its indexing is not lost. */
export class Search {
  /** While the index is being brought up to date. */
  indexing: Progress | undefined
  readonly #store: Turnlog

  constructor(store: Turnlog) {
    this.#store = store
  }

  async page({ tenant, ...request }: SearchRequest): Promise<Answers['search']> {
    const onProgress = (progress: Progress): void => void (this.indexing = progress)
    const { query } = tenant ? this.#store.tenant(tenant) : this.#store
    const { items, nextCursor, problems } = await findHits(query, request, { onProgress }).finally(
      () => (this.indexing = undefined),
    )
    const hits = items.map((hit) => ({
      ...hit,
      title: hit.title ?? undefined,
      spans: highlights(hit.snippet, request.query),
    }))
    return { hits, nextCursor, unsearched: problems?.filter(({ kind }) => kind !== 'ignored').length ?? 0 }
  }
}
