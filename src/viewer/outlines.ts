import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { DerivedCache } from '../contract/derived-cache.ts'
import { KeyedQueue } from '../store/queues.ts'
import type { Progress } from './api.ts'
import { emptyOutline, extendOutline, type Outline, OUTLINE_VERSION } from './outline.ts'
import type { WatchedLog } from './watched-log.ts'

/** One request works on an outline for about this long, and the page asks again. */
const SLICE_MS = 100
const EVENTS_AT_ONCE = 16_384
/** Fewer events than this are read again about as fast as a stored outline is. */
const SAVE_EVERY_EVENTS = 50_000

interface Kept {
  readonly version: number
  readonly outline: Outline
  /** Of the log that it was made from. */
  fingerprint: string
  length: number
  savedAt: number
}

/** The outline has not come as far as a request needs. */
export class OutlinePending extends Error {
  readonly progress: Progress

  constructor(progress: Progress) {
    super('the outline is not ready')
    this.progress = progress
  }
}

async function isOf({ history }: WatchedLog, kept: Kept | undefined): Promise<boolean> {
  if (kept?.version !== OUTLINE_VERSION || !kept.fingerprint) return false
  // Events that were read out of a torn tail lie past the fingerprint, and may be gone.
  return (
    kept.fingerprint === history.fingerprint ||
    (kept.outline.next <= kept.length && history.startsWith(kept.fingerprint))
  )
}

/** Builds each log's outline once, a slice at a time, then adds only what is new. A long log's is stored. */
export class Outlines {
  readonly #cache: DerivedCache
  readonly #kept = new WeakMap<WatchedLog, Kept>()
  readonly #queue = new KeyedQueue()

  constructor(cache: DerivedCache) {
    this.#cache = cache
  }

  /** Goes on with the outline until it covers the log, or `isEnough`, or its slice of time is over. */
  advance(
    log: WatchedLog,
    isEnough: (outline: Outline) => boolean = () => false,
  ): Promise<{ outline: Outline; progress: Progress }> {
    return this.#queue.run(log.stored.header.id, async () => {
      const kept = await this.#keptFor(log)
      const { outline } = kept
      const { length, history } = log
      Object.assign(kept, { fingerprint: history.fingerprint, length: history.log.length })
      for (
        const deadline = Date.now() + SLICE_MS;
        outline.next < length && !isEnough(outline) && Date.now() < deadline;
      ) {
        extendOutline(outline, await log.records(outline.next, Math.min(length, outline.next + EVENTS_AT_ONCE)))
        await yieldToEventLoop()
      }
      if (outline.next >= length) await this.#saveIfDue(log, kept)
      return { outline, progress: { done: Math.min(outline.next, length), total: length } }
    })
  }

  /** As `advance`, but it throws `OutlinePending` if the time was not enough. */
  async ready(log: WatchedLog, isEnough?: (outline: Outline) => boolean): Promise<Outline> {
    const { outline, progress } = await this.advance(log, isEnough)
    if (progress.done < progress.total && !isEnough?.(outline)) throw new OutlinePending(progress)
    return outline
  }

  async #keptFor(log: WatchedLog): Promise<Kept> {
    const known = this.#kept.get(log)
    if (known && (await isOf(log, known))) return known
    const [entry] = typeof log.ref === 'string' ? await this.#cache.read('outline', [log.ref]).catch(() => []) : []
    const stored = entry as Kept | undefined
    const kept =
      stored && (await isOf(log, stored))
        ? stored
        : { version: OUTLINE_VERSION, outline: emptyOutline(), fingerprint: '', length: 0, savedAt: 0 }
    this.#kept.set(log, kept)
    return kept
  }

  async #saveIfDue({ ref, stored }: WatchedLog, kept: Kept): Promise<void> {
    if (typeof ref !== 'string' || kept.outline.next - kept.savedAt < SAVE_EVERY_EVENTS) return
    kept.savedAt = kept.outline.next
    // In a store that cannot be written, it lasts as long as this process.
    await this.#cache.write('outline', stored, kept).catch(() => {})
  }
}
