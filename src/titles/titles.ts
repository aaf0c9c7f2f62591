import { type EditOptions, editSession } from '../edits/sender.ts'
import { quote, refuse } from '../events/errors.ts'
import { isName } from '../events/json.ts'
import type { ProjectionRegistry } from '../projections/registry.ts'
import type { Session } from '../session/session.ts'
import { SessionStateError } from '../contract/errors.ts'
import type { SessionStore } from '../store/session-store.ts'
import { checkIsOperator } from '../store/wall/scope.ts'
import { ProviderRuns, type TitleProvider } from './provider-runs.ts'
import { StoredTitles, type TitleOptions } from './stored-titles.ts'
import { titleOf, type TitleSnapshot, titleUnit } from '../projections/title-unit.ts'

/** What the views of one store share. */
export interface TitleService {
  readonly options: TitleOptions
  readonly stored: StoredTitles
  runs?: ProviderRuns | undefined
}

export function startTitles(
  sessions: SessionStore,
  projections: ProjectionRegistry,
  options: TitleOptions,
): TitleService {
  const service: TitleService = { options, stored: new StoredTitles(projections, options) }
  projections.register(titleUnit(options))
  sessions.on('session/disposed', (session) => service.runs?.forget(session))
  return service
}

/** Session titles: the object behind `log.titles`. The latest `session/title` event wins. */
export class SessionTitles {
  readonly #sessions: SessionStore
  readonly #service: TitleService
  readonly #options: TitleOptions
  readonly #stored: StoredTitles

  /** @internal */
  constructor(sessions: SessionStore, service: TitleService) {
    this.#sessions = sessions
    this.#service = service
    this.#options = service.options
    this.#stored = service.stored
  }

  /** The stored title, or else the one that the first prompt gives. */
  get(session: Session): TitleSnapshot | undefined {
    return titleOf(this.#stored.stateOf(session), this.#options)
  }

  /** Sets a title and pins it: no provider replaces it until `refresh`. */
  rename(session: Session, title: string): TitleSnapshot
  /** The same by id, even while another process is writing the session. Resolves once the title is durable. */
  rename(id: string, title: string, options?: EditOptions): Promise<void>
  rename(session: Session | string, title: string, options?: EditOptions): TitleSnapshot | Promise<void> {
    if (typeof session === 'string') return this.#renameById(session, title, options)
    this.#checkLive(session)
    return this.#stored.append(session, {
      title: this.#stored.normalised(title),
      messageSeqs: [],
      source: { kind: 'user' },
    })
  }

  /** Runs the provider now, pin or not. With no provider, it stores the fallback over a pinned or missing title. */
  async refresh(session: Session, signal?: AbortSignal): Promise<TitleSnapshot | undefined> {
    signal?.throwIfAborted()
    this.#checkLive(session)
    if (this.#service.runs) await this.#service.runs.generate(session, signal)
    else {
      await this.#stored.ready(session)
      this.#stored.storeFallback(session, { overPin: true })
    }
    return this.get(session)
  }

  /** Sets the one provider. Returns the function that stops its work and removes it. */
  register(provider: TitleProvider): () => Promise<void> {
    checkIsOperator(this.#sessions.core.scope, 'titles.register')
    if (this.#service.runs) refuse(`the title provider ${quote(this.#service.runs.provider.id)} is already registered`)
    const isSound =
      isName(provider.id) && ['first-prompt', 'all-prompts'].includes(provider.automatic) && provider.generate
    if (!isSound) refuse(`a title provider needs an id, generate, and automatic of 'first-prompt' or 'all-prompts'`)
    const runs = (this.#service.runs = new ProviderRuns(
      provider,
      this.#sessions.core,
      this.#stored,
      this.#options.onWarning,
    ))
    const stopListening = this.#sessions.on('session/event', (session, event) => runs.onEvent(session, event))
    return () => {
      stopListening()
      if (this.#service.runs === runs) this.#service.runs = undefined
      return runs.stop()
    }
  }

  /** Resolves once no title is being made. That work goes on after the session is released, so a serverless request may wait here. */
  async settled(session: Session): Promise<void> {
    await this.#service.runs?.settled(session)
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
    this.#service.runs?.requestStarted(session)
  }

  async #renameById(id: string, title: string, options?: EditOptions): Promise<void> {
    const data = { title: this.#stored.normalised(title), messageSeqs: [], source: { kind: 'user' } }
    await editSession(this.#sessions.core, id, { events: [{ type: 'session/title', data }] }, options)
  }

  #checkLive(session: Session): void {
    if (this.#sessions.get(session.id) !== session)
      throw new SessionStateError(`session ${quote(session.id)} is not live in this store`)
  }
}
