import { messageOf, quote } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import type { TornTail } from '../session/session.ts'
import type { DeferredNodes } from '../session/surface.ts'
import { Timeline } from '../session/timeline.ts'
import type { Backend, Claim, ClaimRequest, UpkeepClaim } from './backend.ts'
import { SessionLockedError, SessionStateError } from './errors.ts'
import { beforeExit } from './exit-flush.ts'
import { loadLog } from './loaded-log.ts'
import { Semaphore } from './queues.ts'
import { keepRecent } from './recent.ts'
import { retry } from './retry.ts'
import type { Warn } from './warnings.ts'
import { type Ownership, Writer, type WriterContext } from './writer.ts'

const BATCHES_IN_FLIGHT = 16
const RETRY_CLOSE_MS = 1000

export interface WriteOptions {
  readonly packChunks: boolean
  readonly writeBatchMaxDelayMs: number
  readonly lockWaitMs: number
  readonly preparedSessionCacheSize: number
  readonly onWarning: Warn
}

export interface TakeOptions extends ClaimRequest {
  readonly signal?: AbortSignal
  readonly lockWaitMs?: number
  /** Whether to fetch the earlier events, where the backend is remote. Default: true. */
  readonly history?: boolean
}

export interface Taken {
  readonly writer: Writer
  readonly isNew: boolean
  readonly tornTail?: TornTail
}

interface Tracked {
  readonly isFreshId: boolean
  /** No live session uses the writer, so whoever wants its id may close it. */
  isSpare: boolean
  /** How many events there were when the exit hook last tried it. Trying again would keep the process alive. */
  seqAtExit?: number
}

/** The writers of one store: it hands out ownership, and sees to it that every writer is drained. */
export class Writers {
  readonly #backend: Backend
  readonly #options: WriteOptions
  readonly #context: WriterContext
  /** Oldest first. An id has two while one session is being drained and its successor has begun. */
  readonly #byId = new Map<string, Map<Writer, Tracked>>()
  /** The surfaces of the sessions released last, so that a chat's next turn does not parse its messages again. */
  readonly #recent = new Map<string, { revision: string; nodes: DeferredNodes }>()
  readonly #losses: Error[] = []
  #stopExitHook: (() => void) | undefined
  #isClosed = false

  constructor(backend: Backend, options: WriteOptions) {
    this.#backend = backend
    this.#options = options
    this.#context = {
      packChunks: options.packChunks,
      writeBatchMaxDelayMs: options.writeBatchMaxDelayMs,
      slots: new Semaphore(BATCHES_IN_FLIGHT),
      claim: (writer) => this.#claimFor(writer),
      cutTornTail: (ownership) => this.#cutTornTail(ownership),
      failedInBackground: (writer, error) => this.#warnOfFailure(writer, error),
      ended: (writer) => this.#forget(writer),
    }
  }

  checkOpen(): void {
    if (this.#isClosed) throw new SessionStateError('the store is closed; open it again')
  }

  has(id: string): boolean {
    return this.#byId.has(id)
  }

  /** A writer for a new session. It takes ownership with its first batch. */
  start(header: SessionHeader, timeline: Timeline, isFreshId: boolean): Writer {
    this.checkOpen()
    this.#backend.checkHeader?.(header)
    return this.#track(new Writer(this.#context, header, timeline), isFreshId)
  }

  /** Takes ownership now, loads the log and cuts off a torn tail. The open turn, if any, stays open. */
  async take(id: string, options: TakeOptions = {}): Promise<Taken> {
    this.checkOpen()
    const ownership = await this.#own(id, options)
    const { claim, stored } = ownership
    try {
      const tornTail = await this.#cutTornTail(ownership)
      this.checkOpen()
      const header = claim.log?.header ?? options.header!
      const writer = new Writer(this.#context, header, stored?.timeline ?? new Timeline(id), ownership)
      return { writer: this.#track(writer, false), isNew: !stored, tornTail }
    } catch (error) {
      await claim.release()
      throw error
    }
  }

  /** Runs work that needs the sole right to an id, but no session: it neither loads nor repairs the log. */
  async withClaim<T>(id: string, options: TakeOptions, work: (claim: Claim) => Promise<T>): Promise<T> {
    this.checkOpen()
    if (options.header) this.#backend.checkHeader?.(options.header)
    return this.#holding(id, await this.#claimPatiently(id, options, () => this.#backend.claim(id, options)), work)
  }

  async withUpkeep<T>(id: string, work: (claim: UpkeepClaim) => Promise<T>): Promise<T> {
    this.checkOpen()
    return this.#holding(id, await this.#claimPatiently(id, {}, () => this.#backend.claimForUpkeep(id)), work)
  }

  async #holding<T, Held extends Pick<Claim, 'release'>>(
    id: string,
    claim: Held,
    work: (claim: Held) => Promise<T>,
  ): Promise<T> {
    try {
      return await work(claim)
    } finally {
      this.#recent.delete(id)
      await claim.release()
    }
  }

  /** Lets the next one who wants the writer's id close it. */
  markSpare(writer: Writer, isSpare = true): void {
    const tracked = this.#byId.get(writer.header.id)?.get(writer)
    if (tracked) tracked.isSpare = isSpare
  }

  /** Closes a writer. If its events cannot be stored now, it keeps them and goes on trying. */
  async retire(writer: Writer): Promise<void> {
    this.markSpare(writer)
    try {
      await writer.close()
    } catch (error) {
      if (!writer.fatalError)
        setTimeout(() => this.#isClosed || this.retire(writer).catch(() => {}), RETRY_CLOSE_MS).unref()
      throw error
    }
  }

  retireInBackground(writer: Writer): Promise<void> {
    return this.retire(writer).catch((error: unknown) => this.#warnOfFailure(writer, error))
  }

  /** Closes the spare writers of an id that are older than `successor`, so that what they hold is stored. */
  async settle(id: string, successor?: Writer): Promise<void> {
    for (const [writer, { isSpare }] of this.#byId.get(id) ?? []) {
      if (writer === successor) return
      if (!isSpare) continue
      await writer.close().catch((error: unknown) => {
        if (!writer.fatalError) throw error
      })
    }
  }

  /** Waits for the writers of an id that are on their way out, so that a read sees what they hold. */
  async drained(id: string): Promise<void> {
    for (const writer of this.#byId.get(id)?.keys() ?? []) if (writer.isClosing) await writer.close().catch(() => {})
  }

  /** Drains and ends every writer. Rejects if any event, now or earlier, could not be stored. */
  async close(): Promise<void> {
    this.#isClosed = true
    const end = async ([writer]: [Writer, Tracked]): Promise<void> => {
      await writer.close().catch((error: Error) => writer.fatalError ?? this.#losses.push(error))
      await writer.abandon()
    }
    await Promise.all(this.#all().map(end))
    this.#recent.clear()
    const [first, ...others] = this.#losses
    if (others.length > 0) {
      throw new AggregateError(this.#losses, `${this.#losses.length} sessions could not be stored: ${messageOf(first)}`)
    }
    if (first) throw first
  }

  #all(): [Writer, Tracked][] {
    return [...this.#byId.values()].flatMap((writers) => [...writers])
  }

  #track(writer: Writer, isFreshId: boolean): Writer {
    const { id } = writer.header
    this.#byId.set(id, (this.#byId.get(id) ?? new Map<Writer, Tracked>()).set(writer, { isFreshId, isSpare: false }))
    this.#stopExitHook ??= beforeExit(() => this.#flushBeforeExit())
    return writer
  }

  #forget(writer: Writer): void {
    const { header, durable, fatalError } = writer
    if (fatalError && writer.hasUnstoredEvents) this.#losses.push(fatalError)
    this.#recent.delete(header.id)
    if (durable?.capture.nodes.isLoaded && !fatalError) {
      const recent = { revision: durable.revision, nodes: durable.capture.nodes }
      keepRecent(this.#recent, header.id, recent, this.#options.preparedSessionCacheSize)
    }
    const writers = this.#byId.get(header.id)
    if (writers?.delete(writer) && writers.size === 0) this.#byId.delete(header.id)
    if (this.#byId.size > 0) return
    this.#stopExitHook?.()
    this.#stopExitHook = undefined
  }

  #claimFor(writer: Writer): Promise<Ownership> {
    const { header } = writer
    return this.#own(header.id, { header, isFreshId: this.#byId.get(header.id)?.get(writer)?.isFreshId }, writer)
  }

  async #own(id: string, options: TakeOptions, successor?: Writer): Promise<Ownership> {
    const claim = await this.#claimPatiently(id, options, () => this.#backend.claim(id, options), successor)
    const { log } = claim
    if (!log) return { claim, stored: undefined }
    try {
      const recent = this.#recent.get(id)
      const isCurrent = recent?.revision === log.revision && recent.revision === log.checkpoint?.revision
      const stored = await loadLog(log, { signal: options.signal, surface: isCurrent ? recent.nodes : undefined })
      stored.timeline.state.checkTypesAreKnown(log.location)
      if (log.fetch && options.history !== false) await log.fetch(0, stored.timeline.state.seq)
      return { claim, stored }
    } catch (error) {
      await claim.release()
      throw error
    }
  }

  /** A reader holds the lock for an instant, and an owner may be on its way out, so a refusal is tried again. */
  #claimPatiently<T>(id: string, options: TakeOptions, claim: () => Promise<T>, successor?: Writer): Promise<T> {
    const { signal, lockWaitMs = this.#options.lockWaitMs } = options
    const attempt = async (): Promise<T> => {
      signal?.throwIfAborted()
      if (!successor) this.checkOpen()
      await this.settle(id, successor)
      if (!successor && this.#byId.has(id)) throw new SessionLockedError(id, 'this process')
      return this.#context.slots.run(claim)
    }
    return retry(attempt, {
      waitMs: lockWaitMs,
      longestPauseMs: 50,
      mayPass: (error) => error instanceof SessionLockedError,
    })
  }

  #flushBeforeExit(): void {
    for (const [writer, tracked] of this.#all()) {
      if (tracked.seqAtExit === writer.timeline.state.seq) continue
      tracked.seqAtExit = writer.timeline.state.seq
      writer.flush().then(
        () => writer.rest(),
        (error: unknown) => {
          process.exitCode ||= 1
          this.#warnOfFailure(writer, error)
        },
      )
    }
  }

  #warnOfFailure({ header }: Writer, cause: unknown): void {
    const message = `events of session ${quote(header.id)} are not stored yet: ${messageOf(cause)}`
    this.#options.onWarning({ code: 'TURNLOG_WRITE_FAILED', message, cause })
  }

  async #cutTornTail({ claim: { log }, stored }: Ownership): Promise<TornTail | undefined> {
    if (!log || !stored?.tornTail) return undefined
    const tail = await log.cutTornTail()
    const message = `session ${quote(log.header.id)} ended in ${tail.length} bytes of an unfinished write; they are now in ${tail.keptAt}`
    this.#options.onWarning({ code: 'TURNLOG_TORN_TAIL', message })
    return tail
  }
}
