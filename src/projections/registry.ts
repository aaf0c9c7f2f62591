import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { messageOf, quote, refuse } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import { isName, isUint } from '../events/json.ts'
import { exactRecords } from '../session/event-log.ts'
import type { Session } from '../session/session.ts'
import type { CompleteBackend } from '../contract/backend.ts'
import { History } from '../store/history.ts'
import { Listeners } from '../store/listeners.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Warn } from '../store/warnings.ts'
import { cacheFor, entryOf } from './projection-cache.ts'
import { rowsOf, unpack } from './summary.ts'
import { Fold, type UnitFailed } from './fold.ts'
import { isShown, type ProjectionRows, type ProjectionUnit, viewOf } from './unit.ts'

const EVENTS_BETWEEN_YIELDS = 20_000

export type ProjectionListener = (session: Session, key: string, value: unknown, seq: number) => void

function ownHistory(session: Session): History | undefined {
  const source = session.timeline.log.prefix?.source
  return source instanceof History && source.log.header.id === session.id ? source : undefined
}

/** The built-in units' states, from the summary that came with the log. */
function summaryRows(session: Session): ProjectionRows | undefined {
  const log = ownHistory(session)?.log
  const states = unpack(log?.summary)
  return log && states && rowsOf(states, log.length - 1)
}

/** The registered units, and their states for each session. A session's states are built when first needed. */
export class ProjectionRegistry {
  readonly #registered = new Map<string, { unit: ProjectionUnit; users: number }>()
  /** Replaced on every change, which tells each fold that it is out of date. */
  #units: readonly ProjectionUnit[] = []
  readonly #listeners = new Listeners<ProjectionListener>()
  readonly #folds = new WeakMap<Session, Fold>()
  readonly #reported = new WeakSet<ProjectionUnit>()
  readonly #backend: CompleteBackend
  readonly #warn: Warn

  constructor(sessions: SessionStore, warn: Warn) {
    this.#backend = sessions.core.backend
    this.#warn = warn
    sessions.on('session/created', (session) =>
      this.#inherit(session, sessions.get(session.header.parentSession ?? '')),
    )
    sessions.on('session/event', (session, event) => this.#onEvent(session, event))
  }

  register<State>(unit: ProjectionUnit<State>): () => void {
    const { key, stateVersion } = unit
    if (!isName(key) || !isUint(stateVersion)) refuse('a projection needs a key and a whole stateVersion')
    const entry = this.#registered.get(key) ?? { unit: unit as ProjectionUnit, users: 0 }
    if (entry.unit.stateVersion !== stateVersion) {
      refuse(`projection ${quote(key)} is already registered with stateVersion ${entry.unit.stateVersion}`)
    }
    const count = (change: number): void => {
      if ((entry.users += change) > 0) this.#registered.set(key, entry)
      else this.#registered.delete(key)
      if (this.#registered.size !== this.#units.length)
        this.#units = Array.from(this.#registered.values(), (each) => each.unit)
    }
    count(1)
    let isRegistered = true
    return () => {
      if (isRegistered) count(-1)
      isRegistered = false
    }
  }

  onChanged(listener: ProjectionListener): () => void {
    return this.#listeners.add(listener)
  }

  async ready(session: Session): Promise<void> {
    if (!this.#folds.has(session)) {
      const cache = cacheFor(this.#backend, this.#units)
      const rows = cache.isKeptByBackend ? {} : await this.#believedRows(session, (await cache.read([session.id]))[0])
      if (!this.#folds.has(session)) this.#start(session, { ...rows, ...summaryRows(session) })
    }
    for (let fold; (fold = this.#current(session)).next < session.seq;) {
      const to = Math.min(session.seq, fold.next + EVENTS_BETWEEN_YIELDS)
      await session.timeline.log.fetch(fold.next, to)
      this.#catchUp(session, fold, to)
      if (to < session.seq) await yieldToEventLoop()
    }
  }

  get units(): readonly ProjectionUnit[] {
    return this.#units
  }

  newFold(units: readonly ProjectionUnit[], rows?: ProjectionRows, limit?: number): Fold {
    return new Fold(units, this.#failed, rows, limit)
  }

  /** Whether `foldOf` has nothing to read. */
  isReady(session: Session): boolean {
    const fold = this.#folds.get(session)
    return fold?.units === this.#units && fold.next === session.seq
  }

  foldOf(session: Session, to = session.seq): Fold {
    const fold = this.#current(session)
    this.#catchUp(session, fold, to)
    return fold
  }

  readonly #failed: UnitFailed = (unit, cause) => {
    if (this.#reported.has(unit)) return
    this.#reported.add(unit)
    const message = `projection ${quote(unit.key)} is left out where it fails: ${messageOf(cause)}`
    this.#warn({ code: 'TURNLOG_PROJECTION_FAILED', message, cause })
  }

  #current(session: Session): Fold {
    const fold = this.#folds.get(session)
    if (fold?.units === this.#units) return fold
    const cache = cacheFor(this.#backend, this.#units)
    const canBeCached = session.timeline.log.prefix !== undefined && !cache.isKeptByBackend
    const believed = canBeCached ? this.#believedRows(session, cache.readNow(session.id)) : {}
    const cached = believed instanceof Promise ? {} : believed
    // A unit that took the place of another with the same key and version must not inherit its state.
    const rows = Object.entries(fold?.rows({ skipOdd: true }) ?? {})
    const kept = rows.filter(([key]) => fold!.units.includes(this.#registered.get(key)?.unit as ProjectionUnit))
    return this.#start(session, { ...cached, ...summaryRows(session), ...Object.fromEntries(kept) })
  }

  #start(session: Session, rows: ProjectionRows): Fold {
    const fold = this.newFold(this.#units, rows, session.seq)
    this.#folds.set(session, fold)
    return fold
  }

  #believedRows(session: Session, stored: unknown): ProjectionRows | Promise<ProjectionRows> {
    const entry = entryOf(session.header, stored)
    const source = ownHistory(session)
    if (!entry || !source) return {}
    const rowsIf = (isPrefix: boolean): ProjectionRows => (isPrefix ? entry.rows : {})
    const answer = source.startsWith(entry.fingerprint)
    return typeof answer === 'boolean' ? rowsIf(answer) : answer.then(rowsIf, () => ({}))
  }

  #catchUp(session: Session, fold: Fold, to: number): void {
    if (fold.next >= to) return
    for (const record of exactRecords(session, fold.next, to)) fold.add(record)
  }

  /** A fork at its parent's end starts from the parent's states. A session with no past has nothing to read. */
  #inherit(session: Session, parent: Session | undefined): void {
    if (session.seq === 0) this.#start(session, {})
    else if (
      parent &&
      this.isReady(parent) &&
      session.timeline.parent?.deref() === parent.timeline &&
      parent.seq === session.firstLiveSeq
    ) {
      this.#start(session, this.foldOf(parent).rows({ skipOdd: true }))
    }
  }

  #onEvent(session: Session, event: SessionEvent): void {
    if (this.#listeners.all.length === 0) {
      const fold = this.#folds.get(session)
      if (fold?.next === event.seq) fold.addEvent(event)
      return
    }
    if (session.lacksHistory && this.#folds.get(session)?.next !== event.seq)
      return void this.ready(session).catch(() => {})
    const changes: [unit: ProjectionUnit, state: unknown][] = []
    const fold = this.foldOf(session, event.seq)
    fold.onChange = (unit, state) => isShown(unit) && changes.push([unit, state])
    fold.addEvent(event)
    fold.onChange = undefined
    // Listeners are called once every unit has the event, so that a snapshot which one takes is whole.
    for (const [unit, state] of changes) this.#notify(session, unit, state, event.seq)
  }

  #notify(session: Session, unit: ProjectionUnit, state: unknown, seq: number): void {
    for (const listener of this.#listeners.all) {
      try {
        listener(session, unit.key, viewOf(unit, state), seq)
      } catch (cause) {
        const message = `a listener to projection ${quote(unit.key)} failed: ${messageOf(cause)}`
        this.#warn({ code: 'TURNLOG_LISTENER_FAILED', message, cause })
      }
    }
  }
}
