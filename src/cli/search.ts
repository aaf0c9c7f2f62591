import type { Turnlog } from '../open.ts'
import type { SearchEventFilter } from '../query/filters.ts'
import type { OnProgress } from '../store/progress.ts'
import { highlights } from '../query/matching.ts'
import type { SearchHit } from '../query/records.ts'
import type { SearchPage } from '../query/searcher.ts'
import { formatTime, jsonArrayPrinter, oneLine, print, printMarked, tell } from './output.ts'
import { withProgress } from './progress.ts'
import { type SelectionFlags, sessionFilters, tellProblems } from './selection.ts'
import { findId, withStore } from './store.ts'

const LARGEST_PAGE = 100

interface SearchFlags extends SelectionFlags {
  readonly session?: string
  readonly type?: string[]
  readonly since?: number
  readonly until?: number
  readonly limit: number
}

async function pager(
  log: Turnlog,
  query: string,
  flags: SearchFlags,
): Promise<(cursor: string | undefined, onProgress: OnProgress) => Promise<SearchPage<SearchHit>>> {
  const filters: SearchEventFilter[] = [{ kind: 'time', from: flags.since, to: flags.until }]
  if (flags.type) filters.push({ kind: 'type', values: flags.type })
  const limit = Math.min(flags.limit, LARGEST_PAGE)
  if (flags.session !== undefined) {
    const sessionId = await findId(log, flags.session)
    return (cursor) => log.query.searchEvents({ sessionId, query, filters, limit, cursor })
  }
  const request = { query, limit, eventFilters: filters, sessionFilters: await sessionFilters(log, flags) }
  return async (cursor, onProgress) => {
    const page = await log.query.searchSessions({ ...request, cursor }, { onProgress })
    return { ...page, items: page.items.map(({ bestMatch }) => bestMatch) }
  }
}

export function search(words: string[], flags: SearchFlags): Promise<void> {
  const query = words.join(' ')
  return withStore(flags, async (log) => {
    const nextPage = await pager(log, query, flags)
    let page = await withProgress('indexed', (onProgress) => nextPage(undefined, onProgress))
    const hits = [...page.items]
    while (page.nextCursor && hits.length < flags.limit)
      hits.push(...(page = await nextPage(page.nextCursor, () => {})).items)

    const titles = await log.query.readTitleSnapshots(hits.map(({ sessionId }) => sessionId))
    const about = new Map(titles.map((each) => [each.sessionId, each.status === 'fulfilled' ? each.value : undefined]))
    const array = flags.json ? jsonArrayPrinter() : undefined
    for (const hit of hits.slice(0, flags.limit)) {
      const { session, title } = about.get(hit.sessionId) ?? {}
      if (array) array.add({ ...hit, title: title?.title ?? null, cwd: session?.cwd })
      else {
        if (flags.session === undefined)
          print(oneLine([hit.sessionId, title?.title, session?.cwd].filter(Boolean).join('  ')), 'bold')
        print(oneLine(`  seq ${hit.seq}  ${hit.type}  ${formatTime(hit.time)}`), 'dim')
        printMarked(`  ${hit.snippet}\n`, highlights(`  ${hit.snippet}`, query))
      }
    }
    array?.end()
    if (hits.length === 0 && !array) tell('nothing matches; a word that ends in * also finds longer words')
    if (page.nextCursor || hits.length > flags.limit) tell('there are more matches; raise --limit to see them')
    tellProblems(page.problems)
  })
}
