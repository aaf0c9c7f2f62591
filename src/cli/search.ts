import type { SearchEventFilter } from '../query/filters.ts'
import { findHits } from '../query/hits.ts'
import { highlights } from '../query/matching.ts'
import { findId } from './names.ts'
import { formatTime, jsonArrayPrinter, oneLine, print, printMarked, tell } from './output.ts'
import { tellProblems } from './problems.ts'
import { withProgress } from './progress.ts'
import { type SelectionFlags, sessionFilters } from './selection.ts'
import { withStore } from './store.ts'

const LARGEST_PAGE = 100

interface SearchFlags extends SelectionFlags {
  readonly session?: string
  readonly type?: string[]
  readonly since?: number
  readonly until?: number
  readonly limit: number
}

export function search(words: string[], flags: SearchFlags): Promise<void> {
  const query = words.join(' ')
  const eventFilters: SearchEventFilter[] = [{ kind: 'time', from: flags.since, to: flags.until }]
  if (flags.type) eventFilters.push({ kind: 'type', values: flags.type })
  return withStore(flags, async (log) => {
    const request = {
      query,
      eventFilters,
      limit: Math.min(flags.limit, LARGEST_PAGE),
      sessionId: flags.session === undefined ? undefined : await findId(log, flags.session),
      sessionFilters: await sessionFilters(log, flags),
    }
    let page = await withProgress('indexed', (onProgress) => findHits(log.query, request, { onProgress }))
    const hits = [...page.items]
    while (page.nextCursor && hits.length < flags.limit) {
      page = await findHits(log.query, { ...request, cursor: page.nextCursor }, {})
      hits.push(...page.items)
    }

    const array = flags.json ? jsonArrayPrinter() : undefined
    for (const hit of hits.slice(0, flags.limit)) {
      if (array) array.add(hit)
      else {
        if (flags.session === undefined)
          print(oneLine([hit.sessionId, hit.title, hit.cwd].filter(Boolean).join('  ')), 'bold')
        print(oneLine(`  seq ${hit.seq}  ${hit.type}  ${formatTime(hit.time)}`), 'dim')
        printMarked(`  ${hit.snippet}\n`, highlights(`  ${hit.snippet}`, query))
      }
    }
    array?.end()
    if (hits.length === 0 && !array) tell('nothing matches; a word that ends in * also finds longer words')
    if (page.nextCursor || hits.length > flags.limit) tell('there are more matches; raise --limit to see them')
    if (page.isBehind) tell('this connection may only read, and the index is behind; newer text was not searched')
    tellProblems(page.problems)
  })
}
