import { useMemo, useState } from 'preact/hooks'
import type { SessionPage, SessionRow } from '../../api.ts'
import { type Parameters, queryOf } from '../address.ts'
import { get } from '../client.ts'
import { sleep, usePoll } from '../requests.ts'

export interface Sessions extends Omit<SessionPage, 'next'> {
  readonly hasMore: boolean
  /** Says which row is in sight, so that its page is kept up to date, and how many rows are needed. */
  want(inSight: string | undefined, count: number): void
}

const PAUSE_MS = 700
/** A slow filter is asked less often, so that watching takes a small share of the database. */
const PAUSE_FACTOR = 5

/** The pages of one filter. Each is asked for again by its own two ends, so that they always meet. */
class Pages {
  loaded: SessionPage[] = []
  inSight: string | undefined
  wanted: number
  /** Ends the pause before the next look. */
  wake = (): void => {}
  readonly #filter: Parameters

  constructor(filter: Parameters, wanted: number) {
    this.#filter = filter
    this.wanted = wanted
  }

  get needsMore(): boolean {
    const count = this.loaded.reduce((sum, { sessions }) => sum + sessions.length, 0)
    return this.loaded.length === 0 || (this.loaded.at(-1)!.next !== undefined && count < this.wanted)
  }

  async extend(signal: AbortSignal): Promise<void> {
    this.loaded = [
      ...this.loaded,
      await get('sessions', { ...this.#filter, after: this.loaded.at(-1)?.next }, { signal }),
    ]
  }

  /** A session that becomes active moves to the first page, so that is always looked at. */
  async refresh(signal: AbortSignal): Promise<void> {
    const shown = this.loaded.findIndex(({ sessions }) => sessions.some(({ id }) => id === this.inSight))
    for (const index of new Set([0, Math.max(0, shown), shown + 1])) {
      const [old, after] = [this.loaded[index], this.loaded[index - 1]?.next]
      if (!old) return
      // While logs are being read, their places in the order still change.
      const until = old.counts?.unread ? undefined : old.next
      const page = await get('sessions', { ...this.#filter, after, until }, { signal })
      this.loaded = page.next === old.next ? this.loaded.with(index, page) : [...this.loaded.slice(0, index), page]
    }
  }
}

/** The sessions that pass a filter, loaded a page at a time as they are wanted. */
export function useSessions(
  filter: Parameters,
  wanted: number,
): { list: Sessions | undefined; error: Error | undefined } {
  const pages = useMemo(() => new Pages(filter, wanted), [String(queryOf(filter))])
  const [, setLoaded] = useState(pages.loaded)
  const error = usePoll(
    async (signal) => {
      const began = Date.now()
      await (pages.needsMore ? pages.extend(signal) : pages.refresh(signal))
      setLoaded(pages.loaded)
      const pause = pages.loaded[0]?.counts?.unread ? 100 : Math.max(PAUSE_MS, (Date.now() - began) * PAUSE_FACTOR)
      if (!pages.needsMore) await Promise.race([sleep(pause), new Promise<void>((resolve) => (pages.wake = resolve))])
      return 0
    },
    [pages],
  )
  const list = useMemo(() => {
    const [first] = pages.loaded
    const rows = new Map<string, SessionRow>()
    for (const { sessions } of pages.loaded) for (const row of sessions) if (!rows.has(row.id)) rows.set(row.id, row)
    const want: Sessions['want'] = (inSight, count) => {
      Object.assign(pages, { inSight, wanted: Math.max(count, pages.wanted) })
      if (pages.needsMore) pages.wake()
    }
    return first && { ...first, sessions: [...rows.values()], hasMore: pages.loaded.at(-1)!.next !== undefined, want }
  }, [pages, pages.loaded])
  return { list, error }
}
