import { setImmediate as yieldToEventLoop } from 'node:timers/promises'

/** Lets at most `limit` callers in at a time, in the order they came. */
export class Semaphore {
  readonly #limit: number
  readonly #waiting = new Set<() => void>()
  #active = 0

  constructor(limit: number) {
    this.#limit = limit
  }

  get isIdle(): boolean {
    return this.#active === 0
  }

  /** Returns a promise only if there is a wait. */
  enter(signal?: AbortSignal): Promise<void> | undefined {
    signal?.throwIfAborted()
    if (this.#active < this.#limit) return void this.#active++
    return new Promise((resolve, reject) => {
      const abort = (): void => {
        this.#waiting.delete(admit)
        reject(signal?.reason)
      }
      const admit = (): void => {
        signal?.removeEventListener('abort', abort)
        resolve()
      }
      signal?.addEventListener('abort', abort, { once: true })
      this.#waiting.add(admit)
    })
  }

  leave(): void {
    const [next] = this.#waiting
    if (!next) return void this.#active--
    this.#waiting.delete(next)
    next()
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    const wait = this.enter()
    // Work that never waits for I/O would otherwise run the whole queue in one turn of the event loop.
    if (wait) await wait.then(() => yieldToEventLoop())
    try {
      return await work()
    } finally {
      this.leave()
    }
  }
}

/** One caller at a time for each key. */
export class KeyedQueue {
  readonly #queues = new Map<string, Semaphore>()

  isBusy(key: string): boolean {
    return this.#queues.has(key)
  }

  /** Resolves to the function that lets the next one in. */
  async enter(key: string, signal?: AbortSignal): Promise<() => void> {
    signal?.throwIfAborted()
    const queue = this.#queues.get(key) ?? new Semaphore(1)
    this.#queues.set(key, queue)
    await queue.enter(signal)
    return () => {
      queue.leave()
      if (queue.isIdle) this.#queues.delete(key)
    }
  }

  async run<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const leave = await this.enter(key, signal)
    try {
      return await work()
    } finally {
      leave()
    }
  }
}
