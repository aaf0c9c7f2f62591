import type { SessionHeader } from '../events/header.ts'
import { KeyedQueue } from './queues.ts'

/** What the `persistence` objects of one store share. */
export class BatchCalls {
  /** Sessions that were created and have no events yet. */
  readonly declared = new Map<string, SessionHeader>()
  /** The problems of listings that have been warned of. */
  readonly reported = new Set<string>()
  readonly #queue = new KeyedQueue()
  readonly #running = new Set<Promise<unknown>>()

  /** Calls for one id run one at a time. */
  run<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const running = this.#queue.run(id, work, signal)
    this.#running.add(running)
    return running.finally(() => this.#running.delete(running))
  }

  /** Resolves once the calls made so far have ended, well or badly. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#running)
  }
}
