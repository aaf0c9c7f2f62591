import { coreOf, type Recovery, type Session, sessionAround } from '../session/session.ts'
import type { Keeper } from './live-sessions.ts'
import type { Writer } from './writer.ts'
import type { Taken, TakeOptions, Writers } from './writers.ts'

/** A session that is owned and repaired, and not live yet. Disposing gives it up, unless it was entered. */
export interface PreparedSession extends Disposable {
  readonly session: Session
}

export interface PrepareOptions extends TakeOptions {
  /** Called once the session is no longer live and its writer has had its chance to finish. */
  readonly onDone?: () => void
}

interface Reservation {
  readonly writer: Writer
  readonly onDone: (() => void) | undefined
}

/** Gives each live session its writer, whether the session is new or comes from the store. */
export class Keepers {
  readonly #writers: Writers
  readonly #kept = new WeakMap<Session, Writer>()
  readonly #reserved = new WeakMap<Session, Reservation>()

  constructor(writers: Writers) {
    this.#writers = writers
  }

  /** Takes ownership, and stores the events that close a turn in which the last owner died. */
  async recover(id: string, options?: TakeOptions): Promise<Taken & Recovery> {
    const taken = await this.#writers.take(id, options)
    const { writer } = taken
    const closers = writer.timeline.state.closers()
    try {
      writer.timeline.addOwn(closers)
      await writer.flush()
    } catch (error) {
      // Closers follow from the log, so the next owner makes the same ones.
      await writer.abandon()
      throw error
    }
    return { ...taken, closers }
  }

  async prepare(id: string, options: PrepareOptions): Promise<PreparedSession> {
    const { writer, isNew, closers, tornTail } = await this.recover(id, options)
    // The marker that the session appends now is stored only if it is entered.
    writer.pause()
    const session = sessionAround(writer.header, writer.timeline, { isSeeded: !isNew })
    if (closers.length > 0 || tornTail) coreOf(session).recovery = { closers, ...(tornTail && { tornTail }) }
    coreOf(session).isHistoryRemote = options.history === false && writer.isRemote
    this.#reserved.set(session, { writer, onDone: options.onDone })
    const dispose = (): void => {
      if (this.#reserved.delete(session)) void this.#writers.retireInBackground(writer).then(options.onDone)
    }
    return { session, [Symbol.dispose]: dispose }
  }

  /** The writer that a session has, or last had. */
  writerOf(session: Session): Writer | undefined {
    return this.#kept.get(session)
  }

  keep(session: Session, isFreshId: boolean): Keeper {
    const writers = this.#writers
    writers.checkOpen()
    const reservation = this.#reserved.get(session)
    const writer = reservation?.writer ?? writers.start(session.header, coreOf(session).timeline, isFreshId)
    this.#reserved.delete(session)
    this.#kept.set(session, writer)
    writer.unpause()
    let onDone = reservation?.onDone
    const finish = (): void => {
      onDone?.()
      onDone = undefined
    }
    return {
      wake: () => writer.wake(),
      flush: () => writer.flush(),
      retire: () => writers.retire(writer).finally(finish),
      drop(discard) {
        // A detached session takes appends, but they are no longer this store's to keep.
        writer.pause({ discard })
        void writers.retireInBackground(writer).then(finish)
      },
    }
  }
}
