import type { VNode } from 'preact'
import { useErrorBoundary, useRef, useState } from 'preact/hooks'
import type { Progress } from '../api.ts'
import { type Address, go, hrefOf, useAddress } from './address.ts'
import { get, statusOf } from './client.ts'
import { Help } from './help.tsx'
import { useKeys } from './hooks.ts'
import { ListPage } from './list/list-page.tsx'
import { Indexing } from './list/search-results.tsx'
import { scrollByScreens } from './parts/scrolling.ts'
import { Alert, Failure } from './parts/states.tsx'
import { usePoll } from './requests.ts'
import { SessionPage } from './session/session-page.tsx'
import { ThemeButton } from './theme.tsx'

function SearchBox({ address: { query } }: { address: Address }): VNode {
  const input = useRef<HTMLInputElement>(null)
  const session = query.get('session') ?? undefined
  const tenant = query.get('tenant') ?? undefined
  const label = `Search ${session !== undefined ? 'this session' : tenant ? `tenant ${tenant}` : 'all sessions'}`
  useKeys({ '/': () => input.current!.select() })
  const submit = (event: Event): void => {
    event.preventDefault()
    go(hrefOf({ session, tenant, q: input.current!.value.trim() || undefined }))
  }
  return (
    <form role="search" onSubmit={submit}>
      <input
        key={JSON.stringify([session, query.get('q')])}
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        defaultValue={query.get('q') ?? ''}
        onKeyDown={(event) => event.key === 'Escape' && event.currentTarget.blur()}
      />
      <kbd>/</kbd>
    </form>
  )
}

function Content({ address }: { address: Address }): VNode {
  const [error] = useErrorBoundary()
  const id = address.query.get('session')
  if (error) return <Failure error={error as Error} />
  return id === null ? <ListPage address={address} /> : <SessionPage id={id} address={address} />
}

const SERVER_POLL_MS = 500

export function App(): VNode {
  const address = useAddress()
  const [indexing, setIndexing] = useState<Progress>()
  const error = usePoll(async (signal) => {
    setIndexing((await get('server', {}, { signal })).indexing)
    return SERVER_POLL_MS
  }, [])
  useKeys({ u: () => go('/'), PageDown: () => scrollByScreens(1), PageUp: () => scrollByScreens(-1) })
  return (
    <>
      <header class="top">
        <a class="brand" href="/" aria-label="All sessions">
          <img src="/icon.svg" alt="" />
          <span>turnlog</span>
        </a>
        <SearchBox address={address} />
        <ThemeButton />
        <Help />
      </header>
      <main>
        {error && statusOf(error) === 401 ? (
          <Failure error={error} isOfConnection />
        ) : (
          <Indexing value={indexing}>
            {error && <Alert error={error} />}
            <Content key={address.query.get('session')} address={address} />
          </Indexing>
        )}
      </main>
    </>
  )
}
