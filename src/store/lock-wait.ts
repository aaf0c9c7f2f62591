import { setTimeout as sleep } from 'node:timers/promises'
import { SessionLockedError } from '../contract/errors.ts'
import { quote } from '../events/errors.ts'
import { untilAborted } from './abort.ts'

const LONGEST_PAUSE_MS = 50

export interface WaitOptions {
  readonly signal?: AbortSignal
  /** Bounds the whole wait, whoever has the session. */
  readonly lockWaitMs?: number
}

/** One caller's wait for one id. Its time limit, its signal and the closing of the store all end it the same way. */
export class LockWait {
  readonly #id: string
  readonly #stop = new AbortController()
  readonly #callerSignal: AbortSignal | undefined
  readonly #givenDeadline: number | undefined
  readonly #defaultWaitMs: number
  #firstRefusalAt: number | undefined
  #pauseMs = 1
  readonly #onCallerAbort = (): void => this.abort(this.#callerSignal?.reason)

  constructor(id: string, { signal, lockWaitMs }: WaitOptions, defaultWaitMs: number) {
    if (lockWaitMs !== undefined && !(typeof lockWaitMs === 'number' && lockWaitMs >= 0))
      throw new TypeError(`lockWaitMs must be a number of milliseconds, not ${quote(lockWaitMs)}`)
    this.#id = id
    this.#callerSignal = signal
    this.#givenDeadline = lockWaitMs === undefined ? undefined : Date.now() + lockWaitMs
    this.#defaultWaitMs = defaultWaitMs
    signal?.addEventListener('abort', this.#onCallerAbort)
  }

  get signal(): AbortSignal {
    return this.#stop.signal
  }

  abort(reason: unknown): void {
    this.#stop.abort(reason)
  }

  /** Waits for something in this process that is expected to end. Only a limit that the caller gave applies. */
  async forTurn<T>(turn: Promise<T>): Promise<T> {
    if (this.#givenDeadline === undefined) return untilAborted(turn, this.signal)
    const giveUp = (): void => this.abort(new SessionLockedError(this.#id, 'another caller in this process'))
    const timer = setTimeout(giveUp, Math.min(Math.max(0, this.#givenDeadline - Date.now()), 2 ** 31 - 1))
    return untilAborted(turn, this.signal).finally(() => clearTimeout(timer))
  }

  /** Pauses before the next try, or throws the refusal if the time is up. The pauses vary so that rivals fall out of step. */
  async afterRefusal(refusal: SessionLockedError): Promise<void> {
    this.#firstRefusalAt ??= Date.now()
    if (Date.now() >= (this.#givenDeadline ?? this.#firstRefusalAt + this.#defaultWaitMs)) throw refusal
    await untilAborted(sleep(this.#pauseMs * (0.5 + Math.random())), this.signal)
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS)
  }

  end(): void {
    this.#callerSignal?.removeEventListener('abort', this.#onCallerAbort)
  }
}
