import { setTimeout as sleep } from 'node:timers/promises'
import { SessionLockedError, SessionNotFoundError } from '../contract/errors.ts'
import type { UnfinishedTurn, UnfinishedTurnIndex } from '../contract/unfinished-turns.ts'
import { addEdit } from '../edits/edit.ts'
import { messageOf, quote, refuse } from '../events/errors.ts'
import { isUint } from '../events/json.ts'
import { checkOptions } from '../events/options.ts'
import { ATTEMPT_EVENT } from '../events/vocabulary.ts'
import type { SessionHandle } from '../store/session-handle.ts'
import type { StoreCore } from '../store/store-core.ts'
import { readTail } from '../store/tails.ts'
import { type InterruptedTurn, interruptedTurnIn, interruptedTurnOf } from '../recorder/interrupted-turn.ts'

export interface InterruptedSession {
  readonly id: string
  readonly tenant: string | undefined
  /** From 1. */
  readonly attempt: number
}

/** It should call `recover`, and resolve when that has. */
export type InterruptedHandler = (session: InterruptedSession) => unknown

export interface WatchOptions {
  /** How many handlers this watcher runs at once. Default: 50. */
  readonly concurrency?: number
  /** A turn that last wrote anything longer ago than this is left alone. Default: an hour. */
  readonly maxAgeMs?: number
  /** How many times a turn is tried, by all watchers together. Default: 3. */
  readonly maxAttempts?: number
  /** How long a handler has to begin the new turn, before any watcher makes the next attempt. Default: 5000. */
  readonly retryAfterMs?: number
  /** Default: 250. */
  readonly pollMs?: number
}

const WATCH_DEFAULTS = { concurrency: 50, maxAgeMs: 3_600_000, maxAttempts: 3, retryAfterMs: 5000, pollMs: 250 }

/** For a watcher that is part of something else. */
export interface WatcherRole {
  readonly wants?: (turn: InterruptedTurn, id: string) => boolean
  /** Whether it keeps the process running. Default: true. */
  readonly keepsAlive?: boolean
}

/** A poll that took this long met an outage, during which no owner could renew its lease. */
const OUTAGE_MS = 1000

const keyOf = ({ id, turn }: UnfinishedTurn): string => `${turn} ${id}`

/** Finds interrupted turns, logs an attempt at each under its lock, and then calls the handler. */
export class Watcher implements AsyncDisposable {
  readonly #core: StoreCore
  readonly #handler: InterruptedHandler
  readonly #settings: Required<WatchOptions>
  readonly #role: WatcherRole
  readonly #stopped = new AbortController()
  readonly #running = new Map<string, Promise<void>>()
  /** The number of each running attempt that is not its turn's first. */
  readonly #repeats = new Map<string, number>()
  /** For some listed turns, the time before which they need no other look. For most that is for ever. */
  readonly #setAside = new Map<string, number>()
  readonly #polling: Promise<void>

  /** @internal */
  constructor(core: StoreCore, handler: InterruptedHandler, options: WatchOptions = {}, role: WatcherRole = {}) {
    const index = core.backend.unfinishedTurns ?? refuse('this backend has no index of unfinished turns')
    if (typeof handler !== 'function') refuse('watchInterrupted needs a function to call for each session')
    checkOptions('watchInterrupted', options, Object.keys(WATCH_DEFAULTS))
    const given = Object.entries(options).filter(([, value]) => value !== undefined)
    for (const [key, value] of given)
      if (!isUint(value) || value === 0) refuse(`${key} must be a whole number above 0, not ${quote(value)}`)
    core.pool.checkOpen()
    this.#core = core
    this.#handler = handler
    this.#settings = { ...WATCH_DEFAULTS, ...Object.fromEntries(given) }
    this.#role = role
    this.#polling = this.#pollUntilStopped(index)
  }

  /** Takes no more turns, and resolves once the running handlers have. Draining or closing the store also stops it. */
  async stop(): Promise<void> {
    this.#stopped.abort()
    await this.#polling
    await Promise.all(this.#running.values())
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop()
  }

  /** @internal Whether a watcher with these settings has an attempt to make at this turn, now or later. */
  isDue(turn: InterruptedTurn, id: string): boolean {
    return (
      !turn.wasGivenUp && Date.now() - turn.time <= this.#settings.maxAgeMs && (this.#role.wants?.(turn, id) ?? true)
    )
  }

  async #pollUntilStopped(index: UnfinishedTurnIndex): Promise<void> {
    const { engine } = this.#core
    const signal = AbortSignal.any([this.#stopped.signal, engine.closed, engine.turns.draining])
    const { pollMs, maxAgeMs } = this.#settings
    let isDown = false
    while (!signal.aborted) {
      const began = Date.now()
      let pauseMs = pollMs
      try {
        const listed = await index.list(Math.max(0, began - maxAgeMs))
        // Owners get the time to renew their leases before their turns are taken for interrupted.
        if (isDown || Date.now() - began > OUTAGE_MS) pauseMs += engine.options.leaseMs / 2
        else await this.#startHandlers(listed, signal)
        isDown = false
      } catch (cause) {
        if (!isDown && !signal.aborted) this.#warn('could not look for interrupted turns', cause)
        isDown = true
      }
      await sleep(pauseMs, undefined, { signal, ref: this.#role.keepsAlive }).catch(() => {})
    }
  }

  async #startHandlers(listed: readonly UnfinishedTurn[], signal: AbortSignal): Promise<void> {
    const { live, backend } = this.#core.root
    const keys = new Set(listed.map(keyOf))
    for (const [key, until] of this.#setAside) if (until <= Date.now() || !keys.has(key)) this.#setAside.delete(key)
    const candidates = listed.filter(
      (each) => !this.#setAside.has(keyOf(each)) && !this.#running.has(each.id) && !live.get(each.id),
    )
    if (candidates.length === 0 || this.#running.size >= this.#settings.concurrency) return
    const owned = await backend.catalog.owned(candidates.map(({ id }) => id))
    for (const candidate of candidates) {
      const { id } = candidate
      if (signal.aborted || this.#running.size >= this.#settings.concurrency) return
      if (!owned.has(id) && !this.#running.has(id))
        this.#running.set(
          id,
          this.#attempt(candidate, signal).finally(() => this.#running.delete(id)),
        )
    }
  }

  async #attempt(listed: UnfinishedTurn, signal: AbortSignal): Promise<void> {
    const { id } = listed
    try {
      // The log is read first, because opening it under its lock would close a turn that another program is running.
      const tail = await readTail(this.#core, id, { turns: 1, skipChunks: true })
      const turn = interruptedTurnIn(tail.records)
      if (tail.isRunning || !this.#isReady(listed, turn) || signal.aborted || !this.#admit(id, turn.attempts + 1))
        return
      const claimed = await this.#core.pool.withHandle(id, { lockWaitMs: 0 }, (handle) => this.#claim(listed, handle))
      if (claimed) await this.#handler(claimed)
    } catch (cause) {
      if (cause instanceof SessionLockedError || signal.aborted) return
      const isGone = cause instanceof SessionNotFoundError
      if (!isGone) this.#warn(`the interrupted turn of session ${quote(id)} could not be continued`, cause)
      this.#setAside.set(keyOf(listed), isGone ? Infinity : Date.now() + this.#settings.retryAfterMs)
    } finally {
      this.#repeats.delete(id)
    }
  }

  /**
   * Turns that died together are tried together, and one of them may be the cause. So a last attempt shares its process
   * with no other repeated one, and the innocent turns are not given up with the guilty.
   */
  #admit(id: string, attempt: number): boolean {
    const { maxAttempts } = this.#settings
    if (attempt === 1 || attempt > maxAttempts) return true
    const others = [...this.#repeats.values()]
    if (attempt === maxAttempts ? others.length > 0 : others.includes(maxAttempts)) return false
    this.#repeats.set(id, attempt)
    return true
  }

  /** If the log's last turn is not the listed one, another program has written it, or it has yet to be stored. */
  #isReady(listed: UnfinishedTurn, turn: InterruptedTurn | undefined): turn is InterruptedTurn {
    const isDue = turn?.turn === listed.turn && this.isDue(turn, listed.id)
    const readyAt = isDue ? (turn.attemptedAt ?? -Infinity) + this.#settings.retryAfterMs : Infinity
    if (readyAt > Date.now()) this.#setAside.set(keyOf(listed), readyAt)
    return readyAt <= Date.now()
  }

  /** The attempt is durable before the handler runs, so one that kills its process is counted too. */
  async #claim(listed: UnfinishedTurn, handle: SessionHandle): Promise<InterruptedSession | undefined> {
    const { header, timeline } = (await handle.openSession({ history: false })).writer
    const turn = await interruptedTurnOf(timeline)
    if (!this.#isReady(listed, turn)) return undefined
    const gaveUp = turn.attempts >= this.#settings.maxAttempts || undefined
    const attempt = gaveUp ? turn.attempts : turn.attempts + 1
    await addEdit(timeline, header, { events: [{ type: ATTEMPT_EVENT, data: { turn: turn.turn, attempt, gaveUp } }] })
    await handle.flush()
    if (!gaveUp) return { id: header.id, tenant: header.tenant, attempt }
    const message = `the interrupted turn of session ${quote(header.id)} was tried ${attempt} times, and is left as it is`
    this.#core.engine.options.onWarning({ code: 'TURNLOG_RECOVERY_ABANDONED', message })
    return undefined
  }

  #warn(what: string, cause: unknown): void {
    const message = `${what}: ${messageOf(cause)}`
    this.#core.engine.options.onWarning({ code: 'TURNLOG_RECOVERY_FAILED', message, cause })
  }
}
