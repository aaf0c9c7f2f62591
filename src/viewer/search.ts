import { findHits } from '../query/hits.ts'
import { highlights } from '../query/matching.ts'
import type { SessionQuery } from '../query/query.ts'
import type { Answers, Progress } from './api.ts'

export interface SearchRequest {
  readonly query: string
  readonly sessionId?: string
  readonly cursor?: string
}

/** Full-text search with its marks. A search that the page has given up goes on, so that its indexing is not lost. */
export class Search {
  /** While the index is being brought up to date. */
  indexing: Progress | undefined
  readonly #query: SessionQuery

  constructor(query: SessionQuery) {
    this.#query = query
  }

  async page(request: SearchRequest): Promise<Answers['search']> {
    const onProgress = (progress: Progress): void => void (this.indexing = progress)
    const { items, nextCursor, problems } = await findHits(this.#query, request, { onProgress }).finally(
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
