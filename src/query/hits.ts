import type { WorkOptions } from '../store/progress.ts'
import type { SessionQuery } from './query.ts'
import type { SearchHit } from './records.ts'
import type { SearchPage, SessionSearch } from './searcher.ts'

export interface TitledHit extends SearchHit {
  readonly title: string | null
  readonly cwd: string | undefined
}

/** One page for a person to read: the matching events of one session, or else the best event of each session. */
export async function findHits(
  query: SessionQuery,
  { sessionId, sessionFilters, eventFilters, ...request }: SessionSearch & { readonly sessionId?: string },
  call: WorkOptions,
): Promise<SearchPage<TitledHit>> {
  const { items, nextCursor, problems, isBehind } =
    sessionId === undefined
      ? await query.searchSessions({ ...request, sessionFilters, eventFilters }, call)
      : await query.searchEvents({ ...request, sessionId, filters: eventFilters }, call)
  const hits = items.map((item) => ('bestMatch' in item ? item.bestMatch : item))
  const titles = await query.readTitleSnapshots(hits.map((hit) => hit.sessionId))
  const about = new Map(titles.map((each) => [each.sessionId, each.status === 'fulfilled' ? each.value : undefined]))
  const titled = hits.map((hit) => {
    const { session, title } = about.get(hit.sessionId) ?? {}
    return { ...hit, title: title?.title ?? null, cwd: session?.cwd }
  })
  return { items: titled, nextCursor, problems, isBehind }
}
