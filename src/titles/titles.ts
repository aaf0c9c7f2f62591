import { messageOf, quote, refuse } from '../events/errors.ts'
import type { SessionEvent, SessionEventMap } from '../events/event.ts'
import { fieldsOf, isName } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import type { ProjectionRegistry } from '../projections/registry.ts'
import { untilAborted } from '../recorder/abort.ts'
import { coreOf, type Session } from '../session/session.ts'
import { SessionStateError } from '../store/errors.ts'
import type { LiveSessions } from '../store/live-sessions.ts'
import type { Warn } from '../store/warnings.ts'
import { normaliseTitle } from './normalise.ts'
import {
  fallbackOf,
  type FallbackOptions,
  type Prompt,
  promptIn,
  titleOf,
  type TitleSnapshot,
  type TitleState,
  titleUnit,
} from './title-unit.ts'

export class SessionTitleInvalidError extends Error {
  override readonly name = 'SessionTitleInvalidError'
}

export interface Route {
  readonly provider: string
  readonly model: string
}

export interface TitleRequest {
  readonly session: Session
  readonly messages: readonly Prompt[]
  /** The model of the session's latest request. */
  readonly route?: Route
  readonly signal: AbortSignal
}

export interface TitleProvider {
  readonly id: string
  /** When it runs by itself. */
  readonly automatic: 'first-prompt' | 'all-prompts'
  generate(request: TitleRequest): Promise<{ title: string; messageSeqs: readonly number[]; model?: Route }>
}

export interface TitleOptions extends FallbackOptions {
  readonly maxTitleBytes: number
  readonly onWarning: Warn
}

interface Work {
  /** The prompts of the first `scanned` events. */
  readonly prompts: Prompt[]
  scanned: number
  /** The seq of a prompt that waits for its request to name the route. */
  dueFor?: number
  /** Oldest first. */
  readonly runs: Map<AbortController, Promise<void>>
}

class Superseded extends Error {
  override readonly name = 'AbortError'
}

const REQUEST_SIGNS: ReadonlySet<string> = new Set(['request/header', 'assistant/chunk', 'assistant/message'])

/** Session titles: the object behind `log.titles`. The latest `session/title` event wins. */
export class SessionTitles {
  readonly #sessions: LiveSessions
  readonly #projections: ProjectionRegistry
  readonly #options: TitleOptions
  readonly #work = new Map<Session, Work>()
  #provider: TitleProvider | undefined

  constructor(sessions: LiveSessions, projections: ProjectionRegistry, options: TitleOptions) {
    this.#sessions = sessions
    this.#projections = projections
    this.#options = options
    projections.register(titleUnit(options))
    sessions.on('session/disposed', (session) => {
      this.#cancel(session, 'the session was released')
      this.#work.delete(session)
    })
  }

  /** The stored title, or else the one that the first prompt gives. */
  get(session: Session): TitleSnapshot | undefined {
    return titleOf(this.#stateOf(session), this.#options)
  }

  /** Sets a title and pins it: no provider replaces it until `refresh`. */
  rename(session: Session, title: string): TitleSnapshot {
    this.#checkLive(session)
    const normal = this.#normalised(title)
    this.#cancel(session, 'the session was renamed')
    return this.#append(session, { title: normal, messageSeqs: [], source: { kind: 'user' } })
  }

  /** Runs the provider now, pin or not. With no provider, it stores the fallback over a pinned or missing title. */
  async refresh(session: Session, signal?: AbortSignal): Promise<TitleSnapshot | undefined> {
    signal?.throwIfAborted()
    this.#checkLive(session)
    if (this.#provider) await this.#generate(session, this.#provider, signal)
    else {
      await this.#projections.ready(session)
      this.storeFallback(session, { overPin: true })
    }
    return this.get(session)
  }

  /** Sets the one provider. Returns the function that stops its work and removes it. */
  register(provider: TitleProvider): () => Promise<void> {
    if (this.#provider) refuse(`the title provider ${quote(this.#provider.id)} is already registered`)
    const isSound =
      isName(provider.id) && ['first-prompt', 'all-prompts'].includes(provider.automatic) && provider.generate
    if (!isSound) refuse(`a title provider needs an id, generate, and automatic of 'first-prompt' or 'all-prompts'`)
    this.#provider = provider
    let stopListening: (() => void) | undefined = this.#sessions.on('session/event', (session, event) =>
      this.#hear(session, event),
    )
    return async () => {
      if (!stopListening) return
      stopListening()
      stopListening = this.#provider = undefined
      const sessions = [...this.#work.keys()]
      for (const session of sessions) this.#cancel(session, 'the title provider was removed')
      await Promise.all(sessions.map((session) => this.settled(session)))
    }
  }

  /** Resolves once no title is being made. Releasing a session cancels that work, so a short request may wait here. */
  async settled(session: Session): Promise<void> {
    const runs = this.#work.get(session)?.runs
    while (runs?.size) await Promise.allSettled(runs.values())
  }

  /** @internal The recorder is about to send a request. */
  async beforeRequest(session: Session): Promise<void> {
    await this.#projections.ready(session)
    this.storeFallback(session)
    this.requestStarted(session)
  }

  /** @internal Stores the fallback if the session has no title. */
  storeFallback(session: Session, { overPin = false } = {}): void {
    const state = this.#stateOf(session)
    const fallback = !state.stored || (overPin && this.#isPinned(state)) ? fallbackOf(state, this.#options) : undefined
    if (fallback)
      this.#append(session, { title: fallback.title, messageSeqs: fallback.messageSeqs, source: fallback.source })
  }

  /** @internal A request is going out, so its route is known and work that waited for it can start. */
  requestStarted(session: Session): void {
    const work = this.#work.get(session)
    const provider = this.#provider
    if (work?.dueFor === undefined || !provider) return
    const promptSeq = work.dueFor
    const isWanted = (state: TitleState): boolean => {
      if (provider.automatic === 'all-prompts') return !this.#isPinned(state)
      const hasOnlyFallback =
        !state.stored || (state.stored.eventSeq > promptSeq && fieldsOf(state.stored.source).kind === 'fallback')
      return state.firstPrompt?.seq === promptSeq && session.header.parentSession === undefined && hasOnlyFallback
    }
    this.#generate(session, provider, undefined, isWanted).catch((cause: unknown) => {
      if (cause instanceof Superseded) return
      const message = `no title could be made for session ${quote(session.id)}: ${messageOf(cause)}`
      this.#options.onWarning({ code: 'TURNLOG_TITLE_FAILED', message, cause })
    })
  }

  #hear(session: Session, event: SessionEvent): void {
    if (promptIn(event)) this.#workOf(session).dueFor = event.seq
    else if (this.#work.size > 0 && REQUEST_SIGNS.has(event.type)) this.requestStarted(session)
  }

  /** It appends only after a pause, so a `session/event` listener may call it. */
  #generate(
    session: Session,
    provider: TitleProvider,
    outer?: AbortSignal,
    isWanted?: (state: TitleState) => boolean,
  ): Promise<void> {
    const work = this.#workOf(session)
    const controller = new AbortController()
    const signal = outer ? AbortSignal.any([outer, controller.signal]) : controller.signal
    const run = async (): Promise<void> => {
      await this.#projections.ready(session)
      signal.throwIfAborted()
      if (isWanted && !isWanted(this.#stateOf(session))) return
      await session.loadHistory(work.scanned)
      signal.throwIfAborted()
      for (const older of work.runs.keys()) {
        if (older === controller) break
        older.abort(new Superseded('a newer title was asked for'))
      }
      this.storeFallback(session)
      const messages = this.#promptsOf(session, work)
      if (messages.length === 0) return
      const config = session.requestHeader()?.config
      const route = config && { provider: config.provider, model: config.model }
      const made = await untilAborted(Promise.resolve(provider.generate({ session, messages, route, signal })), signal)
      signal.throwIfAborted()
      this.#accept(session, provider, messages, made)
    }
    const running = run().finally(() => work.runs.delete(controller))
    work.runs.set(controller, running)
    work.dueFor = undefined
    return running
  }

  #accept(
    session: Session,
    provider: TitleProvider,
    offered: readonly Prompt[],
    made: Awaited<ReturnType<TitleProvider['generate']>>,
  ): void {
    const messageSeqs = [...made.messageSeqs]
    const seqs = new Set(offered.map(({ seq }) => seq))
    const isSound = messageSeqs.every((seq, index) => seqs.has(seq) && seq > (messageSeqs[index - 1] ?? -1))
    if (messageSeqs.length === 0 || !isSound) {
      throw new SessionTitleInvalidError('messageSeqs must name some of the offered prompts, in ascending order')
    }
    const source = { kind: 'provider', provider: provider.id, model: made.model } as const
    this.#append(session, { title: this.#normalised(made.title), messageSeqs, source })
  }

  #promptsOf(session: Session, work: Work): Prompt[] {
    for (const record of coreOf(session).timeline.log.records(work.scanned, session.seq, { skipChunks: true })) {
      const prompt = isPackedRow(record) ? undefined : promptIn(record)
      if (prompt) work.prompts.push(prompt)
    }
    work.scanned = session.seq
    return [...work.prompts]
  }

  #workOf(session: Session): Work {
    let work = this.#work.get(session)
    if (!work) this.#work.set(session, (work = { prompts: [], scanned: 0, runs: new Map() }))
    return work
  }

  #cancel(session: Session, why: string): void {
    const work = this.#work.get(session)
    if (!work) return
    work.dueFor = undefined
    for (const controller of work.runs.keys()) controller.abort(new Superseded(why))
  }

  #stateOf(session: Session): TitleState {
    return this.#projections.stateOf(session, 'title') as TitleState
  }

  #isPinned({ stored }: TitleState): boolean {
    return fieldsOf(stored?.source).kind === 'user'
  }

  #normalised(title: unknown): string {
    const normal = typeof title === 'string' ? normaliseTitle(title, this.#options.maxTitleBytes) : ''
    if (normal === '') throw new SessionTitleInvalidError('a title needs some visible text')
    return normal
  }

  #checkLive(session: Session): void {
    if (this.#sessions.get(session.id) !== session)
      throw new SessionStateError(`session ${quote(session.id)} is not live in this store`)
  }

  #append(session: Session, title: SessionEventMap['session/title']): TitleSnapshot {
    const { data, seq, time } = session.append('session/title', title)
    return { ...data, eventSeq: seq, updatedAt: time }
  }
}
