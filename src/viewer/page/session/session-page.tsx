import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { SessionStatus } from '../../api.ts'
import { type Address, go, hrefOf } from '../address.ts'
import { get, statusOf } from '../client.ts'
import { sentence } from '../format.ts'
import { useKeys } from '../hooks.ts'
import { SearchResults } from '../list/search-results.tsx'
import { Banner, Failure, Waiting } from '../parts/states.tsx'
import { usePoll } from '../requests.ts'
import { Events } from './events.tsx'
import { ModelView } from './model-view.tsx'
import { SessionHeading } from './session-heading.tsx'
import { Timeline } from './timeline.tsx'
import { Transcript } from './transcript.tsx'
import { News } from './view.ts'

const VIEWS = [
  { name: undefined, label: 'Transcript', View: Transcript },
  { name: 'model', label: 'Model’s view', View: ModelView },
  { name: 'timeline', label: 'Timeline', View: Timeline },
  { name: 'events', label: 'Events', View: Events },
]

/** A writer stores a batch every 200 ms. */
const [RUNNING_POLL_MS, IDLE_POLL_MS] = [100, 400]

const newsOf = ({ fingerprint, state }: SessionStatus): string => `${fingerprint} ${state}`

/** `epoch` counts the times that the log was replaced, after which nothing that was loaded holds. */
function useStatus(id: string): { status?: SessionStatus; epoch: number; error?: Error } {
  const [known] = useState<{ status?: SessionStatus; epoch: number }>({ epoch: 0 })
  const [, setNews] = useState('')
  const error = usePoll(
    async (signal) => {
      const status = (known.status = await get('status', { id, fingerprint: known.status?.fingerprint }, { signal }))
      if (status.wasReplaced) known.epoch++
      setNews(newsOf(status))
      return (status.state ?? 'running') === 'running' ? RUNNING_POLL_MS : IDLE_POLL_MS
    },
    [id],
  )
  return { ...known, error }
}

export function SessionPage({ id, address }: { id: string; address: Address }): VNode {
  const { status, epoch, error } = useStatus(id)
  const query = address.query.get('q')
  const current = query ? undefined : (VIEWS.find(({ name }) => name === address.query.get('view')) ?? VIEWS[0]!)
  const hrefs = VIEWS.map(({ name }) => hrefOf({ session: id, view: name }))
  useKeys(Object.fromEntries(hrefs.map((href, index) => [index + 1, () => go(href)])))
  // A session that has been deleted must not stay on the page.
  if (!status || statusOf(error) === 404) return error ? <Failure error={error} /> : <Waiting />

  const props = { id, status, address, news: newsOf(status) }
  return (
    <News key={epoch} value={props.news}>
      <SessionHeading {...props} />
      <nav class="tabs" aria-label="Views">
        {VIEWS.map((view, index) => (
          <a href={hrefs[index]} aria-current={view === current ? 'page' : undefined}>
            {view.label}
          </a>
        ))}
      </nav>
      <Banner error={error} />
      {status.oddities.map((text) => (
        <p class="banner">{sentence(text)}.</p>
      ))}
      {current ? <current.View {...props} /> : <SearchResults key={address.visit} address={address} sessionId={id} />}
    </News>
  )
}
