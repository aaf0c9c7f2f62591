import type { Letter, Mailbox } from '../contract/mailbox.ts'
import type { Session } from '../session/session.ts'
import type { StoreCore } from '../store/store-core.ts'
import { appendEdit } from './edit.ts'
import { editFor, hasExpired } from './letters.ts'

const POLL_MS = 100

/** Appends the edits that other processes ask for to the sessions that are live here. One poll serves them all. */
export class EditReceiver {
  readonly #core: StoreCore
  readonly #mailbox: Mailbox
  /** Appended, and still in the mailbox because the flush or the removal has not succeeded yet. */
  readonly #appended = new WeakMap<Session, Set<string>>()
  #timer: NodeJS.Timeout | undefined

  constructor(core: StoreCore, mailbox: Mailbox) {
    this.#core = core
    this.#mailbox = mailbox
  }

  start(): void {
    this.#core.hooks.on('session/created', () => this.#schedule())
    this.#core.engine.beforeClose(async () => clearTimeout(this.#timer))
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => {
      // A failure is the sender's to notice. The session's own flush reports a store that is down.
      void this.#poll()
        .catch(() => {})
        .finally(() => {
          this.#timer = undefined
          if (this.#core.live.list().length > 0) this.#schedule()
        })
    }, POLL_MS).unref()
  }

  #isOwned(session: Session): boolean {
    return this.#core.live.handleOf(session)?.state === 'open'
  }

  async #poll(): Promise<void> {
    if (!this.#core.live.list().some((session) => this.#isOwned(session))) return
    const letters = await this.#mailbox.letters()
    const isDone = await Promise.all(
      letters.map((letter) => hasExpired(letter) || this.#deliver(letter).catch(() => false)),
    )
    const tokens = letters.flatMap(({ token }, index) => (isDone[index] ? [token] : []))
    if (tokens.length > 0 && !this.#core.engine.closed.aborted) await this.#mailbox.remove(tokens)
  }

  /** An edit with no condition is appended before the first `await`, so such edits are applied in order. */
  async #deliver(letter: Letter): Promise<boolean> {
    const { live } = this.#core
    const session = live.get(letter.sessionId)
    const edit = session && this.#isOwned(session) && editFor(session.header, letter)
    if (!session || !edit) return false
    const appended = this.#appended.get(session) ?? new Set()
    if (!appended.has(letter.token) && !(await appendEdit(this.#core, session, edit))) return false
    this.#appended.set(session, appended.add(letter.token))
    await live.handleOf(session)!.flush()
    return true
  }
}
