import { SessionNotFoundError } from '../contract/errors.ts'
import { appendEvents, type Edit, type EditEvent } from '../edits/edit.ts'
import { editSession } from '../edits/sender.ts'
import { textOf } from '../events/content.ts'
import { messageOf, quote } from '../events/errors.ts'
import type { SessionEvent, SessionEventMap } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { type Prompt, promptIn, type TitleState } from '../projections/title-unit.ts'
import { hasFiles } from '../recorder/notices.ts'
import type { Session } from '../session/session.ts'
import { messageIn } from '../session/surface.ts'
import type { Route } from '../recorder/model-limits.ts'
import { untilAborted } from '../store/abort.ts'
import type { StoreCore } from '../store/store-core.ts'
import type { Warn } from '../store/warnings.ts'
import { SessionTitleInvalidError, StoredTitles } from './stored-titles.ts'

export interface TitleRequest {
  readonly session: Session
  readonly messages: readonly Prompt[]
  /** The model of the session's latest request. */
  readonly route?: Route
  readonly signal: AbortSignal
  /** Appends an event to the session and makes it durable, also if the session has been released meanwhile. */
  record(event: EditEvent): Promise<void>
}

export interface TitleProvider {
  readonly id: string
  /** When it runs by itself. */
  readonly automatic: 'first-prompt' | 'all-prompts'
  generate(request: TitleRequest): Promise<{ title: string; messageSeqs: readonly number[]; model?: Route }>
}

interface Work {
  /** The prompts of the first `scanned` events. */
  readonly prompts: Prompt[]
  scanned: number
  /** The seq of a prompt that waits for its request to name the route. */
  dueFor?: number
  /** The seq of a prompt that had only files, until its turn ends. */
  filesAt?: number
  /** Oldest first. */
  readonly runs: Map<AbortController, Promise<void>>
}

class Superseded extends Error {
  override readonly name = 'AbortError'
}

/** How long `close` waits for the titles of released sessions. */
const CLOSE_WAIT_MS = 5000

const REQUEST_SIGNS: ReadonlySet<string> = new Set(['request/header', 'assistant/chunk', 'assistant/message'])

/** One provider's work on each live session: when it is due, and which of its runs still count. */
export class ProviderRuns {
  readonly provider: TitleProvider
  readonly #core: StoreCore
  readonly #stored: StoredTitles
  readonly #warn: Warn
  readonly #work = new Map<Session, Work>()

  constructor(provider: TitleProvider, core: StoreCore, stored: StoredTitles, warn: Warn) {
    this.#core = core
    this.provider = provider
    this.#stored = stored
    this.#warn = warn
  }

  /** A title that is being made for a released session is still stored when it comes. */
  forget(session: Session): void {
    const { engine } = this.#core
    if (engine.closed.aborted || !session.isReleased) this.cancel(session, 'the session was closed')
    if (!this.#work.get(session)?.runs.size) return void this.#work.delete(session)
    const withdraw = engine.finishBeforeClose(() =>
      untilAborted(this.settled(session), AbortSignal.timeout(CLOSE_WAIT_MS)).catch(() =>
        this.cancel(session, 'the store was closed before it came', Error),
      ),
    )
    void this.settled(session).then(() => {
      withdraw()
      this.#work.delete(session)
    })
  }

  async stop(): Promise<void> {
    const sessions = [...this.#work.keys()]
    for (const session of sessions) this.cancel(session, 'the title provider was removed')
    await Promise.all(sessions.map((session) => this.settled(session)))
  }

  /** A request is going out, so its route is known and work that waited for it can start. */
  requestStarted(session: Session): void {
    const work = this.#work.get(session)
    if (work?.dueFor === undefined) return
    const promptSeq = work.dueFor
    const isWanted = (state: TitleState): boolean => {
      if (this.provider.automatic === 'all-prompts') return !this.#stored.isPinned(state)
      const hasOnlyFallback =
        !state.stored || (state.stored.eventSeq > promptSeq && fieldsOf(state.stored.source).kind === 'fallback')
      return state.firstPrompt?.seq === promptSeq && session.header.parentSession === undefined && hasOnlyFallback
    }
    this.#generateByItself(session, isWanted)
  }

  /** A chat that begins with only a file has no words of the user's to be named by, so the answer's words stand in. */
  #turnEnded(session: Session, { turn, reason }: SessionEventMap['turn/end']): void {
    const work = this.#work.get(session)
    const seq = work?.filesAt
    if (!work || seq === undefined || reason.kind !== 'completed') return
    work.filesAt = undefined
    const answer = session.surfaceNodes.findLast(
      ({ type, data }) => type === 'assistant/message' && fieldsOf(data).turn === turn,
    )
    const text = answer && textOf(messageIn(answer))
    if (!text || session.header.parentSession !== undefined) return
    const standIns = [
      { seq, text: '[a file]' },
      { seq: answer.seq, text: `[It was answered with:] ${text}`, isAnswer: true },
    ]
    this.#generateByItself(session, ({ stored, firstPrompt }) => !stored && !firstPrompt, standIns)
  }

  #generateByItself(session: Session, isWanted: (state: TitleState) => boolean, standIns?: readonly Prompt[]): void {
    this.generate(session, undefined, isWanted, standIns).catch((cause: unknown) => {
      if (cause instanceof Superseded || cause instanceof SessionNotFoundError) return
      const message = `no title could be made for session ${quote(session.id)}: ${messageOf(cause)}`
      this.#warn({ code: 'TURNLOG_TITLE_FAILED', message, cause })
    })
  }

  async settled(session: Session): Promise<void> {
    const runs = this.#work.get(session)?.runs
    while (runs?.size) await Promise.allSettled(runs.values())
  }

  onEvent(session: Session, event: SessionEvent): void {
    if (promptIn(event)) this.#workOf(session).dueFor = event.seq
    else if (event.type === 'user/message' && event.data.source.kind === 'user' && hasFiles(event))
      this.#workOf(session).filesAt = event.seq
    else if (event.type === 'turn/end') this.#turnEnded(session, event.data)
    else if (event.type === 'session/title' && event.data.source.kind === 'user')
      this.cancel(session, 'the session was renamed')
    else if (this.#work.size > 0 && REQUEST_SIGNS.has(event.type)) this.requestStarted(session)
  }

  /** It appends only after an `await`, so a `session/event` listener may call it. */
  generate(
    session: Session,
    outer?: AbortSignal,
    isWanted?: (state: TitleState) => boolean,
    standIns?: readonly Prompt[],
  ): Promise<void> {
    const work = this.#workOf(session)
    const controller = new AbortController()
    const signal = outer ? AbortSignal.any([outer, controller.signal]) : controller.signal
    const run = async (): Promise<void> => {
      await this.#stored.ready(session)
      signal.throwIfAborted()
      if (isWanted && !isWanted(this.#stored.stateOf(session))) return
      await session.loadHistory(work.scanned)
      signal.throwIfAborted()
      for (const older of work.runs.keys()) {
        if (older === controller) break
        older.abort(new Superseded('a newer title was asked for'))
      }
      if (!session.isReleased) this.#stored.storeFallback(session)
      const messages = standIns ?? this.#promptsOf(session, work)
      if (messages.length === 0) return
      const config = session.requestHeader()?.config
      const route = config && { provider: config.provider, model: config.model }
      const record = (event: EditEvent): Promise<void> =>
        this.#record(session, { events: [event], unless: { gained: 'erasure', since: session.seq } })
      const made = await untilAborted(
        Promise.resolve(this.provider.generate({ session, messages, route, signal, record })),
        signal,
      )
      signal.throwIfAborted()
      await this.#accept(session, messages, made)
    }
    const running = run().finally(() => work.runs.delete(controller))
    work.runs.set(controller, running)
    work.dueFor = undefined
    return running
  }

  async #accept(
    session: Session,
    offered: readonly Prompt[],
    made: Awaited<ReturnType<TitleProvider['generate']>>,
  ): Promise<void> {
    const messageSeqs = [...made.messageSeqs]
    const seqs = new Set(offered.map(({ seq }) => seq))
    const isSound = messageSeqs.every((seq, index) => seqs.has(seq) && seq > (messageSeqs[index - 1] ?? -1))
    if (messageSeqs.length === 0 || !isSound) {
      throw new SessionTitleInvalidError('messageSeqs must name some of the offered prompts, in ascending order')
    }
    const source = { kind: 'provider', provider: this.provider.id, model: made.model } as const
    const data = { title: this.#stored.normalised(made.title), messageSeqs, source }
    if (!session.isReleased) return void this.#stored.append(session, data)
    // The user may have renamed the session or erased its prompt since, and a later turn may have made a newer title.
    const unless = { gained: 'title', since: session.seq } as const
    await this.#record(session, { events: [{ type: 'session/title', data }], unless })
  }

  async #record(session: Session, edit: Edit): Promise<void> {
    if (session.isReleased) return editSession(this.#core, session.id, { ...edit, createdAt: session.header.createdAt })
    appendEvents(session, edit.events)
    await this.#core.live.handleOf(session)?.flush()
  }

  #promptsOf(session: Session, work: Work): Prompt[] {
    for (const record of session.records(work.scanned, session.seq, { skipChunks: true })) {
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

  /** Only an error other than `Superseded` becomes a warning. */
  cancel(session: Session, why: string, Reason: new (why: string) => Error = Superseded): void {
    const work = this.#work.get(session)
    if (!work) return
    work.dueFor = undefined
    for (const controller of work.runs.keys()) controller.abort(new Reason(why))
  }
}
