import { quote, refuse } from '../events/errors.ts'
import { isName } from '../events/json.ts'
import type { ProjectionRegistry } from '../projections/registry.ts'
import type { Session } from '../session/session.ts'
import { SessionStateError } from '../contract/errors.ts'
import type { SessionStore } from '../store/session-store.ts'
import { ProviderRuns, type TitleProvider } from './provider-runs.ts'
import { StoredTitles, type TitleOptions } from './stored-titles.ts'
import { titleOf, type TitleSnapshot, titleUnit } from './title-unit.ts'

/** Session titles: the object behind `log.titles`. The latest `session/title` event wins. */
export class SessionTitles {
  readonly #sessions: SessionStore
  readonly #options: TitleOptions
  readonly #stored: StoredTitles
  #runs: ProviderRuns | undefined

  constructor(sessions: SessionStore, projections: ProjectionRegistry, options: TitleOptions) {
    this.#sessions = sessions
    this.#options = options
    this.#stored = new StoredTitles(projections, options)
    projections.register(titleUnit(options))
    sessions.on('session/disposed', (session) => this.#runs?.forget(session))
  }

  /** The stored title, or else the one that the first prompt gives. */
  get(session: Session): TitleSnapshot | undefined {
    return titleOf(this.#stored.stateOf(session), this.#options)
  }

  /** Sets a title and pins it: no provider replaces it until `refresh`. */
  rename(session: Session, title: string): TitleSnapshot {
    this.#checkLive(session)
    const normal = this.#stored.normalised(title)
    this.#runs?.cancel(session, 'the session was renamed')
    return this.#stored.append(session, { title: normal, messageSeqs: [], source: { kind: 'user' } })
  }

  /** Runs the provider now, pin or not. With no provider, it stores the fallback over a pinned or missing title. */
  async refresh(session: Session, signal?: AbortSignal): Promise<TitleSnapshot | undefined> {
    signal?.throwIfAborted()
    this.#checkLive(session)
    if (this.#runs) await this.#runs.generate(session, signal)
    else {
      await this.#stored.ready(session)
      this.#stored.storeFallback(session, { overPin: true })
    }
    return this.get(session)
  }

  /** Sets the one provider. Returns the function that stops its work and removes it. */
  register(provider: TitleProvider): () => Promise<void> {
    if (this.#runs) refuse(`the title provider ${quote(this.#runs.provider.id)} is already registered`)
    const isSound =
      isName(provider.id) && ['first-prompt', 'all-prompts'].includes(provider.automatic) && provider.generate
    if (!isSound) refuse(`a title provider needs an id, generate, and automatic of 'first-prompt' or 'all-prompts'`)
    const runs = (this.#runs = new ProviderRuns(provider, this.#stored, this.#options.onWarning))
    const stopListening = this.#sessions.on('session/event', (session, event) => runs.onEvent(session, event))
    return () => {
      stopListening()
      if (this.#runs === runs) this.#runs = undefined
      return runs.stop()
    }
  }

  /** Resolves once no title is being made. Releasing a session cancels that work, so a short request may wait here. */
  async settled(session: Session): Promise<void> {
    await this.#runs?.settled(session)
  }

  /** @internal The recorder is about to send a request. */
  async beforeRequest(session: Session): Promise<void> {
    await this.#stored.ready(session)
    this.#stored.storeFallback(session)
    this.requestStarted(session)
  }

  /** @internal */
  storeFallback(session: Session): void {
    this.#stored.storeFallback(session)
  }

  /** @internal */
  requestStarted(session: Session): void {
    this.#runs?.requestStarted(session)
  }

  #checkLive(session: Session): void {
    if (this.#sessions.get(session.id) !== session)
      throw new SessionStateError(`session ${quote(session.id)} is not live in this store`)
  }
}
