import { StoreDrainingError } from '../contract/errors.ts'
import type { Session } from '../session/session.ts'

/** The reason with which a stop aborts a turn's signal. */
export class TurnStopped extends Error {
  override readonly name = 'AbortError'
  override readonly message = 'the user stopped this turn'
}

/** A stopped answer must end at once, so a tool that ignores its signal gets less time than after another abort. */
const STOP_GRACE_MS = 200

/** How long a running tool has to finish after its turn was aborted for this reason. A drain has waited for it already. */
export function toolGraceFor(reason: unknown, usualMs: number): number {
  if (reason instanceof StoreDrainingError) return 0
  return reason instanceof TurnStopped ? Math.min(usualMs, STOP_GRACE_MS) : usualMs
}

/** A turn that can be left for another process to finish. */
export interface OpenTurn {
  /** Resolves once the turn is closed as interrupted, or has ended by itself. */
  handOver(graceMs: number): Promise<unknown>
}

/** The turns that recorders are running in one store, so that they can be stopped or handed over. */
export class OpenTurns {
  readonly #controllers = new WeakMap<Session, AbortController>()
  readonly #turns = new Map<Session, OpenTurn>()
  readonly #draining = new AbortController()

  /** Aborts when the store begins to drain. */
  get draining(): AbortSignal {
    return this.#draining.signal
  }

  /** Aborts when the session's turn is next stopped or handed over. */
  signalFor(session: Session): AbortSignal {
    if (!this.#controllers.has(session)) this.#controllers.set(session, new AbortController())
    return this.#controllers.get(session)!.signal
  }

  /** A turn that begins later gets a new signal. */
  abort(session: Session, reason: Error = new TurnStopped()): void {
    const controller = this.#controllers.get(session)
    this.#controllers.delete(session)
    controller?.abort(reason)
  }

  add(session: Session, turn: OpenTurn): void {
    this.#turns.set(session, turn)
  }

  delete(session: Session): void {
    this.#turns.delete(session)
  }

  /** Refuses new turns from now on, and gives those that are open. */
  beginDrain(): [Session, OpenTurn][] {
    this.#draining.abort(new StoreDrainingError('this process takes no new turn'))
    return [...this.#turns]
  }
}
