// All that decides what the page shows is in its query string. An id may be any text, which a path could not hold.
import { useLayoutEffect, useState } from 'preact/hooks'

export type Parameters = Readonly<Record<string, string | number | undefined | readonly string[]>>

export interface Address {
  readonly query: URLSearchParams
  /** Counts navigations, so that a link to where the page already is still scrolls there. */
  readonly visit: number
  /** Names the entry of the browser's history, which Back and a reload return to. */
  readonly entry: string
}

export const queryOf = (parameters: Parameters): URLSearchParams =>
  new URLSearchParams(
    Object.entries(parameters).flatMap(([name, value = []]) => [value].flat().map((each) => [name, String(each)])),
  )

export const hrefOf = (parameters: Parameters): string => `/?${queryOf(parameters)}`.replace(/\?$/, '')

const newEntry = (): { entry: string } => ({ entry: Math.random().toString(36).slice(2) })

function currentAddress(visit: number): Address {
  if (!history.state) history.replaceState(newEntry(), '')
  return { query: new URLSearchParams(location.search), visit, entry: (history.state as { entry: string }).entry }
}

export function go(href: string, { replace = false } = {}): void {
  history[replace ? 'replaceState' : 'pushState'](newEntry(), '', href)
  dispatchEvent(new PopStateEvent('popstate'))
}

export function numberIn({ query }: Address, name: string): number | undefined {
  const text = query.get(name) ?? ''
  return /^\d{1,15}$/.test(text) ? Number(text) : undefined
}

function followOwnLink(event: MouseEvent): void {
  const link = (event.target as Element).closest<HTMLAnchorElement>('a[href^="/"]')
  if (!link || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return
  event.preventDefault()
  go(link.href)
}

export function useAddress(): Address {
  const [address, setAddress] = useState(() => currentAddress(0))
  useLayoutEffect(() => {
    addEventListener('popstate', () => setAddress(({ visit }) => currentAddress(visit + 1)))
    addEventListener('click', followOwnLink)
  }, [])
  return address
}
