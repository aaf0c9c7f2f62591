// Edits a session by its id, whoever has it: this process, another one, or nobody.
import { setTimeout as sleep } from 'node:timers/promises'
import { SessionLockedError } from '../contract/errors.ts'
import type { Letter } from '../contract/mailbox.ts'
import { type ChangeOptions, checkNotInForeignUse } from '../store/guard.ts'
import { untilAborted } from '../store/abort.ts'
import type { SessionHandle } from '../store/session-handle.ts'
import type { StoreCore } from '../store/store-core.ts'
import { addEdit, appendEdit, type Edit } from './edit.ts'
import { editFor, letterTo } from './letters.ts'

const RETRY_MS = 25
/** Longer than a lease, so that the session of a process that has died comes free in time. */
const LONGEST_WAIT_MS = 20_000

export interface EditOptions extends ChangeOptions {
  readonly signal?: AbortSignal
}

class EditSender {
  readonly #core: StoreCore
  readonly #id: string
  readonly #edit: Edit
  readonly #options: EditOptions
  #letter: Letter | undefined

  constructor(core: StoreCore, id: string, edit: Edit, options: EditOptions) {
    this.#core = core
    this.#id = id
    this.#edit = edit
    this.#options = options
  }

  async send(): Promise<void> {
    const { backend, reader, live } = this.#core
    const { mailbox } = backend
    const deadline = Date.now() + LONGEST_WAIT_MS
    try {
      for (;;) {
        this.#options.signal?.throwIfAborted()
        const session = live.get(this.#id)
        // Once there is a letter, this process's own receiver takes it.
        if (session && !this.#letter) {
          if (await appendEdit(this.#core, session, this.#edit)) return await live.handleOf(session)!.flush()
          continue
        }
        if (!session && (await this.#tryToAppend())) return
        if (mailbox && !this.#letter)
          await mailbox.post((this.#letter = letterTo((await reader.peek(this.#id)).header, this.#edit)))
        await untilAborted(sleep(RETRY_MS), this.#options.signal)
        if (this.#letter && !this.#isWaiting(await mailbox!.letters())) {
          // The letters of a session also go when it is deleted.
          return void (await reader.peek(this.#id))
        }
        if (Date.now() > deadline) throw new SessionLockedError(this.#id, 'a writer that does not answer')
      }
    } catch (error) {
      if (this.#letter) await mailbox?.remove([this.#letter.token]).catch(() => {})
      throw error
    }
  }

  #isWaiting(letters: readonly Letter[]): boolean {
    return letters.some(({ token }) => token === this.#letter?.token)
  }

  /** Resolves to false if someone has the session. */
  async #tryToAppend(): Promise<boolean> {
    const { pool } = this.#core
    const writing = pool.writerFor(this.#id)
    // To take the session from `persistence.append` in the middle of a turn would close that turn as crashed.
    if (writing?.use === 'batches' && writing.writer?.timeline.state.lifecycle.inTurn) return false
    try {
      await pool.withHandle(this.#id, { lockWaitMs: 0, signal: this.#options.signal }, (handle) => this.#append(handle))
      return true
    } catch (error) {
      if (error instanceof SessionLockedError) return false
      throw error
    }
  }

  /** Letters that were posted earlier go first, so that their senders need not each wait for the lock. */
  async #append(handle: SessionHandle): Promise<void> {
    const { mailbox } = this.#core.backend
    checkNotInForeignUse(this.#id, handle.lock, this.#options)
    const { writer } = await handle.openSession({ history: false })
    const letters = this.#letter ? (await mailbox!.letters()).filter(({ sessionId }) => sessionId === this.#id) : []
    const edits = this.#letter ? letters.flatMap((letter) => editFor(writer.header, letter) ?? []) : [this.#edit]
    for (const edit of edits) await addEdit(writer.timeline, writer.header, edit)
    await handle.flush().catch(async (error: unknown) => {
      await handle.abandon()
      throw error
    })
    if (letters.length > 0) await mailbox!.remove(letters.map(({ token }) => token))
  }
}

/** Resolves once the edit is durable. It does not count as activity. */
export async function editSession(core: StoreCore, id: string, edit: Edit, options: EditOptions = {}): Promise<void> {
  core.pool.checkOpen()
  await new EditSender(core, id, edit, options).send()
}
