import type { CompleteBackend } from '../contract/backend.ts'
import { SessionLockedError, SessionStateError } from '../contract/errors.ts'
import type { LockRequest, LogLock } from '../contract/lock.ts'
import type { Scope } from '../contract/scope.ts'
import { messageOf } from '../events/errors.ts'
import { checkId, type SessionHeader } from '../events/header.ts'
import type { DeferredNodes } from '../session/surface.ts'
import type { Timeline } from '../session/timeline.ts'
import { untilAborted } from './abort.ts'
import type { Blobs } from './blobs.ts'
import { beforeExit } from './exit-flush.ts'
import { LockWait, type WaitOptions } from './lock-wait.ts'
import { KeyedQueue, Semaphore } from './queues.ts'
import { keepRecent } from './recent.ts'
import { type HandleContext, type HandleUse, SessionHandle } from './session-handle.ts'
import { isUnreadable } from './problems.ts'
import { checkLocked, checkMayHear, checkMayWait } from './wall/locks.ts'
import { isIn, scopeOf } from './wall/scope.ts'
import type { Warn } from './warnings.ts'
import type { Writer } from './writer.ts'

const BATCHES_IN_FLIGHT = 16
const IDLE_MS = 200
const MOST_IDLE_HANDLES = 8

export interface PoolOptions {
  readonly packChunks: boolean
  readonly writeBatchMaxDelayMs: number
  readonly lockWaitMs: number
  readonly leaseMs: number
  readonly preparedSessionCacheSize: number
  readonly onWarning: Warn
}

export interface TakeRequest extends LockRequest, WaitOptions {
  /** Wait in line behind other such callers in this process, for as long as they have the session. */
  readonly takesTurns?: boolean
}

/** Shared by every pool in the process, because an application may open one store twice. */
const turns = new KeyedQueue()

const storeIsClosed = (): Error => new SessionStateError('the store is closed; open it again')

/** Hands out the handles of one store, one at a time for each id, and drains them all when the store closes. */
export class HandlePool {
  readonly #backend: CompleteBackend
  readonly #options: PoolOptions
  readonly #context: HandleContext
  /** For each id, its owner and then the handles that wait for it, oldest first. */
  readonly #lines = new Map<string, SessionHandle[]>()
  /** Each with the timer that will release it, unless its turn is open. */
  readonly #idle = new Map<SessionHandle, NodeJS.Timeout | undefined>()
  readonly #waits = new Set<LockWait>()
  /** Calls that use a handle and then give it up or pass it on. Closing lets them end. */
  readonly #calls = new Set<Promise<unknown>>()
  /** The surfaces of the sessions released last, so that a chat's next turn does not parse its messages again. */
  readonly #recent = new Map<string, { revision: string; nodes: DeferredNodes }>()
  /** How many events each handle had when the exit hook last flushed it. Trying again would keep the process alive. */
  readonly #seqsAtExit = new WeakMap<SessionHandle, number>()
  readonly #losses: Error[] = []
  #stopExitHook: (() => void) | undefined
  #isClosed = false

  constructor(backend: CompleteBackend, blobs: Blobs, options: PoolOptions) {
    this.#backend = backend
    this.#options = options
    this.#context = {
      blobs,
      packChunks: options.packChunks,
      writeBatchMaxDelayMs: options.writeBatchMaxDelayMs,
      slots: new Semaphore(BATCHES_IN_FLIGHT),
      warn: options.onWarning,
      recentSurface: (id, revision) => {
        const recent = this.#recent.get(id)
        return recent?.revision === revision ? recent.nodes : undefined
      },
      closed: (handle) => this.#forget(handle),
    }
  }

  checkOpen(): void {
    if (this.#isClosed) throw storeIsClosed()
  }

  /** The oldest handle of this id that writes events, if there is one. */
  writerFor(id: string, scope?: Scope): SessionHandle | undefined {
    return this.#line(id, scope).find(({ writer }) => writer)
  }

  /** A handle for a new session, at once. It waits for the lock when it has its first batch to store. */
  start(header: SessionHeader, timeline: Timeline, isFreshId: boolean): SessionHandle {
    this.checkOpen()
    this.#backend.checkHeader(header)
    const handle = new SessionHandle(header.id, 'session', this.#context)
    // Closing the store does not end this wait, because closing has to store these events.
    const takeLock = (): Promise<LogLock> =>
      this.#lock(
        handle,
        { header, isFreshId, scope: scopeOf(header) },
        new LockWait(header.id, {}, this.#options.lockWaitMs),
      )
    handle.startSession(header, timeline, takeLock)
    this.#enqueue(handle)
    for (const ancestor of this.#inheritsFrom(handle.writer!)) {
      ancestor.forks.add(handle)
      handle.writer!.afterNextBatch(() => ancestor.forks.delete(handle))
    }
    return handle
  }

  /**
   * Waits for an id and locks it, then runs `prepare`, whose result must lead the caller to release the handle. If that
   * fails, or the caller has given up by the time it ends, the handle is closed here.
   */
  async take<T>(
    id: string,
    use: HandleUse,
    given: TakeRequest,
    prepare: (handle: SessionHandle) => Promise<T>,
  ): Promise<T> {
    checkId(id)
    const request = { ...given, scope: given.scope ?? scopeOf(given.header) }
    this.checkOpen()
    request.signal?.throwIfAborted()
    if (request.header) this.#backend.checkHeader(request.header)
    const handle = new SessionHandle(id, use, this.#context)
    const wait = new LockWait(id, request, this.#options.lockWaitMs)
    const open = async (): Promise<T> => {
      try {
        if (request.takesTurns) {
          const key = `${this.#backend.identity}\0${id}`
          if (request.scope && turns.isBusy(key)) await checkMayWait(this.#backend.catalog, id, request, this.#line(id))
          const turn = turns.enter(key, wait.signal)
          await wait.forTurn(turn.then((leave) => handle.onReleased(leave)))
        }
        this.#enqueue(handle)
        handle.locked(await this.#lock(handle, request, wait))
        wait.signal.throwIfAborted()
        return await prepare(handle)
      } catch (error) {
        await handle.abandon()
        throw error
      }
    }
    this.#waits.add(wait)
    const opening = this.#track(open())
    try {
      // A backend that does not answer must not hold the caller past its signal, so `opening` may end after this does.
      return await untilAborted(opening, wait.signal)
    } catch (error) {
      opening.then(() => handle.abandon()).catch(() => {})
      throw error
    } finally {
      this.#waits.delete(wait)
      wait.end()
    }
  }

  /** Runs work that needs the sole right to an id but no session. It neither loads nor repairs the log. */
  withLock<T>(id: string, request: TakeRequest, work: (lock: LogLock) => Promise<T>): Promise<T> {
    return this.withHandle(id, request, (handle) => work(handle.lock))
  }

  /** As `withLock`, for brief work that may open the log to append to it. */
  withHandle<T>(id: string, request: TakeRequest, work: (handle: SessionHandle) => Promise<T>): Promise<T> {
    const run = async (): Promise<T> => {
      const handle = await this.take(id, 'maintenance', request, async (taken) => taken)
      try {
        return await work(handle)
      } finally {
        await handle.release()
      }
    }
    return this.#track(run())
  }

  /**
   * Keeps a handle that has no user, so that the next acquire of its id may release it. It is kept for as long as a turn
   * is open, so that nobody takes the turn for a crash, and otherwise only while more batches seem likely.
   */
  keepIdle(handle: SessionHandle): void {
    if (handle.failure) return void handle.releaseInBackground()
    const release = (): void => void handle.releaseInBackground()
    const inTurn = handle.writer?.timeline.state.lifecycle.inTurn
    this.#idle.set(handle, inTurn ? undefined : setTimeout(release, IDLE_MS).unref())
    const timed = [...this.#idle].filter(([each, timer]) => timer && !each.isReleased)
    if (timed.length > MOST_IDLE_HANDLES) void timed[0]![0].releaseInBackground()
  }

  /** Takes back the idle handle of an id, if it is still open. */
  reuseIdle(id: string, scope?: Scope): SessionHandle | undefined {
    const [owner] = this.#line(id, scope)
    return owner && !owner.isReleased && this.#stopIdling(owner) ? owner : undefined
  }

  /** Releases the idle and draining handles of an id, so that what they hold is stored. */
  async settle(id: string, scope?: Scope): Promise<void> {
    for (const handle of this.#line(id, scope)) if (this.#hasNoUser(handle)) await this.#release(handle)
  }

  /** Waits for the handles of an id that are draining, so that a read sees what they hold. */
  async drained(id: string, scope?: Scope): Promise<void> {
    for (const handle of this.#line(id, scope)) if (handle.isReleased) await handle.release().catch(() => {})
  }

  /** Refuses new calls, and turns away those that are waiting for a session. */
  stopWaits(): void {
    this.#isClosed = true
    for (const wait of this.#waits) wait.abort(storeIsClosed())
  }

  /** Drains and closes every handle. Rejects if any event, now or earlier, could not be stored. */
  async close(): Promise<void> {
    this.stopWaits()
    await Promise.allSettled(this.#calls)
    const end = async (handle: SessionHandle): Promise<void> => {
      await handle.release().catch((error: Error) => handle.failure ?? this.#losses.push(error))
      await handle.abandon()
    }
    await Promise.all(this.#all().map(end))
    this.#recent.clear()
    const [first, ...others] = this.#losses
    if (others.length > 0) {
      throw new AggregateError(this.#losses, `${this.#losses.length} sessions could not be stored: ${messageOf(first)}`)
    }
    if (first) throw first
  }

  /** The handles that a new fork needs until it is stored: its parent's for the blobs, and the one whose log it reads. */
  #inheritsFrom({ header: { id, parentSession, seedLength, tenant }, borrowedHistory }: Writer): SessionHandle[] {
    const parent =
      seedLength && parentSession !== undefined && parentSession !== id && this.writerFor(parentSession, { tenant })
    const lender =
      borrowedHistory &&
      this.#lines.get(borrowedHistory.log.header.id)?.find(({ writer }) => writer?.history === borrowedHistory)
    return [parent, lender].filter((handle) => handle instanceof SessionHandle)
  }

  /** The one wait: for the handles ahead in this store, and then for the backend's lock. */
  async #lock(handle: SessionHandle, request: LockRequest, wait: LockWait): Promise<LogLock> {
    const { id } = handle
    const { catalog } = this.#backend
    const take = async (): Promise<LogLock> => checkLocked(catalog, id, request, await this.#backend.lock(id, request))
    for (;;) {
      if (request.scope && this.#line(id)[0] !== handle) await checkMayWait(catalog, id, request, this.#line(id))
      wait.signal.throwIfAborted()
      const owner = this.#line(id)[0]
      if (!owner || handle.failure) throw handle.failure ?? storeIsClosed()
      if (owner === handle) {
        try {
          return await this.#context.slots.run(take)
        } catch (error) {
          if (error instanceof SessionLockedError || isUnreadable(error)) await checkMayHear(catalog, id, request)
          // A reader holds the lock for an instant, and another process may be about to release it.
          if (!(error instanceof SessionLockedError)) throw error
          await wait.afterRefusal(error)
        }
      } else if (this.#hasNoUser(owner)) await wait.forTurn(this.#release(owner))
      else if (owner.use === 'maintenance' && owner.state === 'open') await wait.forTurn(owner.closed)
      else await wait.afterRefusal(new SessionLockedError(id, 'this process'))
    }
  }

  /** With a scope, only the handles that write its sessions. */
  #line(id: string, scope?: Scope): readonly SessionHandle[] {
    const line = this.#lines.get(id) ?? []
    return scope ? line.filter(({ writer }) => writer && isIn(scope, writer.header)) : line
  }

  #hasNoUser(handle: SessionHandle): boolean {
    return handle.isReleased || this.#idle.has(handle)
  }

  #stopIdling(handle: SessionHandle): boolean {
    clearTimeout(this.#idle.get(handle))
    return this.#idle.delete(handle)
  }

  /** Rejects only if the handle still has events to store. One that has failed is closed, and blocks nobody. */
  #release(handle: SessionHandle): Promise<void> {
    return handle.release().catch((error: unknown) => (handle.failure ? undefined : Promise.reject(error)))
  }

  #track<T>(call: Promise<T>): Promise<T> {
    this.#calls.add(call)
    return call.finally(() => this.#calls.delete(call))
  }

  #all(): SessionHandle[] {
    return [...this.#lines.values()].flat()
  }

  #enqueue(handle: SessionHandle): void {
    this.#lines.set(handle.id, [...(this.#lines.get(handle.id) ?? []), handle])
    this.#stopExitHook ??= beforeExit(() => this.#flushBeforeExit())
  }

  #forget(handle: SessionHandle): void {
    const { id, writer, failure } = handle
    const line = this.#lines.get(id) ?? []
    this.#stopIdling(handle)
    if (failure && writer?.hasUnstoredEvents) this.#losses.push(failure)
    if (line[0] === handle) this.#recent.delete(id)
    const durable = writer?.durable
    if (durable?.capture.nodes.isLoaded && !failure) {
      const recent = { revision: durable.revision, nodes: durable.capture.nodes }
      keepRecent(this.#recent, id, recent, this.#options.preparedSessionCacheSize)
    }
    const rest = line.filter((other) => other !== handle)
    if (rest.length > 0) this.#lines.set(id, rest)
    else this.#lines.delete(id)
    if (this.#lines.size > 0) return
    this.#stopExitHook?.()
    this.#stopExitHook = undefined
  }

  #flushBeforeExit(): void {
    for (const handle of this.#all()) {
      const seq = handle.writer?.timeline.state.seq
      if (seq === undefined || this.#seqsAtExit.get(handle) === seq) continue
      this.#seqsAtExit.set(handle, seq)
      handle.prepareForExit().catch((error: unknown) => {
        process.exitCode ||= 1
        handle.warnOfFailure(error)
      })
    }
  }
}
