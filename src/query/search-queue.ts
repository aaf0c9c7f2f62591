import { setMaxListeners } from 'node:events'
import type { SearchIndex } from '../contract/search-index.ts'
import { messageOf } from '../events/errors.ts'
import { untilAborted } from '../store/abort.ts'
import type { Engine } from '../store/engine.ts'
import { KeyedQueue } from '../store/queues.ts'
import type { StoreCore } from '../store/store-core.ts'
import { queryError, SessionQueryError } from './errors.ts'

/** Runs work on the search index, one call at a time for each tenant, so that no tenant waits for another's indexing. */
export class SearchQueue {
  readonly #isEnabled: boolean
  readonly #queue = new KeyedQueue()
  readonly #running = new Set<Promise<unknown>>()
  readonly #closing = new AbortController()

  constructor(engine: Engine, { openAt }: { readonly openAt: string }) {
    this.#isEnabled = openAt !== 'never'
    // Every search that waits its turn listens to this signal.
    setMaxListeners(0, this.#closing.signal)
    engine.beforeClose(async () => {
      this.#closing.abort(queryError('INDEX_FAILED', 'the store is closed'))
      await Promise.allSettled(this.#running)
    })
  }

  async run<T>(
    { backend, scope }: StoreCore,
    outer: AbortSignal | undefined,
    use: (index: SearchIndex, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    if (!this.#isEnabled) throw queryError('SEARCH_DISABLED', `search is off, because openAt is 'never'`)
    const signal = outer ? AbortSignal.any([outer, this.#closing.signal]) : this.#closing.signal
    const work = async (): Promise<T> => {
      const index = await backend.openSearchIndex()
      return use(index, signal).catch((error: unknown) =>
        index.discardIfDamaged(error) ? use(index, signal) : Promise.reject(error),
      )
    }
    const running: Promise<T> = this.#queue
      .run(scope?.tenant ?? '', work, signal)
      .finally(() => this.#running.delete(running))
    this.#running.add(running)
    try {
      return await untilAborted(running, outer)
    } catch (error) {
      running.catch(() => {})
      if (outer?.aborted) throw queryError('ABORTED', 'the search was cancelled', outer.reason)
      throw error instanceof SessionQueryError
        ? error
        : queryError('INDEX_FAILED', `the search index failed: ${messageOf(error)}`, error)
    }
  }
}
