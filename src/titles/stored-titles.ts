import { TurnlogError } from '../events/errors.ts'
import type { SessionEventMap } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import type { ProjectionRegistry } from '../projections/registry.ts'
import type { Session } from '../session/session.ts'
import type { Warn } from '../store/warnings.ts'
import { normaliseTitle } from '../projections/normalise-title.ts'
import { fallbackOf, type FallbackOptions, type TitleSnapshot, type TitleState } from '../projections/title-unit.ts'

export class SessionTitleInvalidError extends TurnlogError {
  override readonly name = 'SessionTitleInvalidError'
}

/** The titles that sessions' logs hold: reading them, and appending one. */
export class StoredTitles {
  readonly #projections: ProjectionRegistry
  readonly #options: TitleOptions

  constructor(projections: ProjectionRegistry, options: TitleOptions) {
    this.#projections = projections
    this.#options = options
  }

  ready(session: Session): Promise<void> {
    return this.#projections.ready(session)
  }

  /** Stores the fallback if the session has no title. */
  storeFallback(session: Session, { overPin = false } = {}): void {
    const state = this.stateOf(session)
    const fallback = !state.stored || (overPin && this.isPinned(state)) ? fallbackOf(state, this.#options) : undefined
    if (fallback)
      this.append(session, { title: fallback.title, messageSeqs: fallback.messageSeqs, source: fallback.source })
  }

  stateOf(session: Session): TitleState {
    return this.#projections.foldOf(session).stateOf('title') as TitleState
  }

  isPinned({ stored }: TitleState): boolean {
    return fieldsOf(stored?.source).kind === 'user'
  }

  normalised(title: unknown): string {
    const normal = typeof title === 'string' ? normaliseTitle(title, this.#options.maxTitleBytes) : ''
    if (normal === '') throw new SessionTitleInvalidError('a title needs some visible text')
    return normal
  }

  append(session: Session, title: SessionEventMap['session/title']): TitleSnapshot {
    const { data, seq, time } = session.append('session/title', title)
    return { ...data, eventSeq: seq, updatedAt: time }
  }
}

export interface TitleOptions extends FallbackOptions {
  readonly maxTitleBytes: number
  readonly onWarning: Warn
}
