import type { SessionHeader } from '../events/header.ts'
import type { Writer } from './writer.ts'
import type { Writers } from './writers.ts'

const IDLE_MS = 200
const MOST_IDLE_WRITERS = 8

/**
 * The writers behind `persistence.append`, which has no session to release. Ownership is kept for as long as a turn
 * is open, so that nobody takes the turn for a crash, and otherwise only while more batches seem likely.
 */
export class BatchAppends {
  /** Sessions that were created and have no events yet. */
  readonly declared = new Map<string, SessionHeader>()
  readonly #writers: Writers
  readonly #held = new Map<string, Writer>()
  readonly #idle = new Map<Writer, NodeJS.Timeout>()

  constructor(writers: Writers) {
    this.#writers = writers
  }

  /** Stores the events, all or none. `take` is called if the id is not owned yet. Calls for one id must not overlap. */
  async append(
    id: string,
    events: readonly unknown[],
    take: (header?: SessionHeader) => Promise<Writer>,
  ): Promise<void> {
    const held = this.#held.get(id)
    if (held) this.#stopIdling(held)
    const writer = held && !held.isClosing ? held : await take(this.declared.get(id))
    this.#held.set(id, writer)
    this.#writers.markSpare(writer, false)
    const { timeline } = writer
    const before = timeline.state.capture()
    try {
      timeline.extend(events)
      await writer.flush()
      this.declared.delete(id)
    } catch (error) {
      // The caller has the events, and would store them twice by trying again.
      timeline.rewind(before)
      throw error
    } finally {
      this.#writers.markSpare(writer)
      if (writer.fatalError) this.#letGo(writer)
      else if (!timeline.state.lifecycle.inTurn) this.#startIdling(writer)
    }
  }

  #startIdling(writer: Writer): void {
    this.#idle.set(writer, setTimeout(() => this.#letGo(writer), IDLE_MS).unref())
    const [oldest] = this.#idle.keys()
    if (this.#idle.size > MOST_IDLE_WRITERS) this.#letGo(oldest!)
  }

  #stopIdling(writer: Writer): void {
    clearTimeout(this.#idle.get(writer))
    this.#idle.delete(writer)
  }

  #letGo(writer: Writer): void {
    this.#stopIdling(writer)
    this.#held.delete(writer.header.id)
    this.#writers.retireInBackground(writer)
  }
}
