import type { VNode } from 'preact'
import { useMemo } from 'preact/hooks'
import { type Address, go, hrefOf } from '../address.ts'
import { count, counted } from '../format.ts'
import { useTitle } from '../hooks.ts'
import { Fold } from '../parts/fold.tsx'
import { Banner, Bar, Empty, Failure, Waiting } from '../parts/states.tsx'
import { SearchResults } from './search-results.tsx'
import { SessionTable } from './session-table.tsx'
import { type Sessions, useSessions } from './use-sessions.ts'

const STATES = ['running', 'idle', 'crashed', 'damaged']
/** A menu with more is slow to build, and of no use. Any project can still be named in the address. */
const MOST_PROJECTS = 500

function Filter({
  name,
  all,
  values,
  address,
}: {
  name: string
  all: string
  values: readonly string[]
  address: Address
}): VNode {
  const chosen = address.query.get(name) ?? ''
  const choose = (value: string): void =>
    go(hrefOf({ ...Object.fromEntries(address.query), [name]: value || undefined }))
  return (
    <select aria-label={all} value={chosen} onChange={(event) => choose(event.currentTarget.value)}>
      {[...new Set(['', ...values, chosen])].map((value) => (
        <option value={value}>{value || all}</option>
      ))}
    </select>
  )
}

function Listing({ list, address }: { list: Sessions; address: Address }): VNode {
  const { sessions, location, unread, problems } = list
  const [state, project] = [address.query.get('state'), address.query.get('project')]
  const shown = useMemo(
    () => sessions.filter((each) => (!state || each.state === state) && (!project || each.cwd === project)),
    [sessions, state, project],
  )
  const damaged = useMemo(() => sessions.filter((each) => each.state === 'damaged').length, [sessions])
  const projects = useMemo(
    () => [...new Set(sessions.flatMap(({ cwd }) => cwd ?? []))].slice(0, MOST_PROJECTS).sort(),
    [sessions],
  )
  return (
    <>
      <div class="toolbar">
        <h1>
          {shown.length < sessions.length && `${count(shown.length)} of `}
          {counted(sessions.length, 'session')}
        </h1>
        <bdi class="location" title={location}>
          {location}
        </bdi>
        {unread > 0 && <Bar progress={{ done: sessions.length - unread, total: sessions.length }} />}
        {damaged > 0 && state !== 'damaged' && (
          <a class="badge damaged" href={hrefOf({ state: 'damaged' })}>
            {count(damaged)} damaged
          </a>
        )}
        <Filter name="project" all="All projects" values={projects} address={address} />
        <Filter name="state" all="All states" values={STATES} address={address} />
      </div>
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
      {shown.length > 0 ? (
        <SessionTable sessions={shown} />
      ) : sessions.length > 0 ? (
        <Empty heading="No such sessions">
          <a href="/">Show all of them</a>
        </Empty>
      ) : (
        <Empty heading="No sessions yet">
          They appear here as they are stored. For a sample, run <code>turnlog demo</code> with this store as its{' '}
          <code>--store</code>.
        </Empty>
      )}
    </>
  )
}

export function ListPage({ address }: { address: Address }): VNode {
  const { list, error } = useSessions()
  const query = address.query.get('q')
  useTitle(query ?? 'Sessions')
  if (query) return <SearchResults key={query} query={query} list={list} />
  if (!list) return error ? <Failure error={error} /> : <Waiting text="Listing the sessions…" />
  return (
    <>
      <Banner error={error} />
      <Listing list={list} address={address} />
    </>
  )
}
