import type { VNode } from 'preact'
import { type Address, hrefOf } from '../address.ts'
import { count, counted } from '../format.ts'
import { useTitle } from '../hooks.ts'
import { Fold } from '../parts/fold.tsx'
import { Banner, Bar, Empty, Failure, Waiting } from '../parts/states.tsx'
import { useBookmark } from '../places.ts'
import { filterIn, Filters } from './filters.tsx'
import { SearchResults } from './search-results.tsx'
import { ROWS_AHEAD, SessionTable } from './session-table.tsx'
import { type Sessions, useSessions } from './use-sessions.ts'

/** A database is not counted, because that would read all of it. */
function headingOf({ counts, sessions, hasMore }: Sessions): string {
  if (!counts)
    return hasMore ? `The latest ${counted(sessions.length, 'session')}` : counted(sessions.length, 'session')
  return `${counts.matching < counts.all ? `${count(counts.matching)} of ` : ''}${counted(counts.all, 'session')}`
}

function NoSessions({ isFiltered }: { isFiltered: boolean }): VNode {
  return isFiltered ? (
    <Empty heading="No such sessions">
      <a href="/">Show all of them</a>
    </Empty>
  ) : (
    <Empty heading="No sessions yet">
      They appear here as they are stored. For a sample, run <code>turnlog demo</code> with this store as its{' '}
      <code>--store</code>.
    </Empty>
  )
}

function Listing({ address }: { address: Address }): VNode {
  const filter = filterIn(address)
  const bookmark = useBookmark(address, filter)
  const { list, error } = useSessions(filter, ROWS_AHEAD)
  const { sessions = [], location, problems = [], counts } = list ?? {}
  return (
    <>
      <div class="toolbar">
        <h1>{list ? headingOf(list) : 'Sessions'}</h1>
        <bdi class="location" title={location}>
          {location}
        </bdi>
        {!!counts?.unread && <Bar progress={{ done: counts.all - counts.unread, total: counts.all }} />}
        {!!counts?.damaged && filter.state !== 'damaged' && (
          <a class="badge damaged" href={hrefOf({ state: 'damaged' })}>
            {count(counts.damaged)} damaged
          </a>
        )}
        <Filters address={address} sessions={sessions} />
      </div>
      {list && <Banner error={error} />}
      {problems.length > 0 && (
        <Fold
          kind="banner"
          label={`${counted(problems.length, 'file')} in the store ${problems.length === 1 ? 'is' : 'are'} not listed`}
        >
          {problems.map((problem) => (
            <p>{problem}</p>
          ))}
        </Fold>
      )}
      {list && sessions.length > 0 ? (
        <SessionTable key={address.visit} list={list} bookmark={bookmark} />
      ) : list && !list.hasMore ? (
        <NoSessions isFiltered={Object.values(filter).some(Boolean)} />
      ) : error ? (
        <Failure error={error} />
      ) : (
        <Waiting text="Listing the sessions…" />
      )}
    </>
  )
}

export function ListPage({ address }: { address: Address }): VNode {
  const query = address.query.get('q')
  useTitle(query ?? 'Sessions')
  return query ? <SearchResults key={address.visit} address={address} /> : <Listing address={address} />
}
