import type { Session } from '../session/session.ts'

/** The reason with which a stop aborts a turn's signal. */
export class TurnStopped extends Error {
  override readonly name = 'AbortError'
  override readonly message = 'the user stopped this turn'
}

/** A stopped answer must end at once, so a tool that ignores its signal gets less time than after another abort. */
const STOP_GRACE_MS = 200

/** How long a running tool has to finish after its turn was aborted for this reason. */
export const toolGraceFor = (reason: unknown, usualMs: number): number =>
  reason instanceof TurnStopped ? Math.min(usualMs, STOP_GRACE_MS) : usualMs

/** Lets whoever knows a live session abort the turn that it is running. */
export class Stops {
  readonly #controllers = new WeakMap<Session, AbortController>()

  /** Aborts at the session's next stop. */
  signalFor(session: Session): AbortSignal {
    if (!this.#controllers.has(session)) this.#controllers.set(session, new AbortController())
    return this.#controllers.get(session)!.signal
  }

  /** A turn that begins later gets a new signal. */
  stop(session: Session): void {
    const controller = this.#controllers.get(session)
    this.#controllers.delete(session)
    controller?.abort(new TurnStopped())
  }
}
