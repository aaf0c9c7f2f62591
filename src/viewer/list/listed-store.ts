import { setTimeout as sleep } from 'node:timers/promises'
import type { Listing } from '../../contract/backend.ts'
import type { SessionSnapshot } from '../../contract/log.ts'
import type { Turnlog } from '../../open.ts'
import { lastActiveFirst } from '../../query/page-request.ts'
import type { SessionPage, SessionRow } from '../api.ts'
import { cursorOf, isPast, type ListRequest, positionOf, type SessionSource } from './request.ts'
import { causeOf, rowOf, unreadRow } from './rows.ts'

/** A request waits this long for logs to be read. The rest of them come with later requests. */
const WAIT_MS = 60
/** A large store is looked at less often, so that watching it takes a small share of one core. */
const [LEAST_PAUSE_MS, PAUSE_FACTOR] = [500, 10]

interface Known {
  readonly row: SessionRow
  /** Of the log that the row is true of. Absent if it must be read again even so. */
  readonly revision?: string
}

/** The list of a store that keeps no order, such as a folder. Only the sessions that changed are read again. */
export class ListedStore implements SessionSource {
  readonly #log: Turnlog
  readonly #signal: AbortSignal
  readonly #known = new Map<string, Known>()
  #sorted: SessionRow[] | undefined
  #problems: string[] = []
  #refresh: { readonly listed: Promise<unknown>; readonly read: Promise<unknown> } | undefined
  #dueAt = 0

  constructor(log: Turnlog, signal: AbortSignal) {
    this.#log = log
    this.#signal = signal
  }

  async start(): Promise<void> {
    this.#refreshIfDue()
    await Promise.race([this.#refresh?.listed, sleep(WAIT_MS)])
  }

  async page({ after, until, limit, matches }: ListRequest): Promise<Omit<SessionPage, 'location'>> {
    this.#refreshIfDue()
    const refresh = this.#refresh
    await refresh?.listed
    await Promise.race([refresh?.read, sleep(WAIT_MS, undefined, { ref: false })])
    const all = (this.#sorted ??= Array.from(this.#known.values(), ({ row }) => row).sort((a, b) =>
      lastActiveFirst(positionOf(a), positionOf(b)),
    ))
    const matching = all.filter(matches)
    const later = after ? matching.filter((row) => isPast(row, after)) : matching
    const inRange = later.slice(0, limit + 1).filter((row) => !isPast(row, until))
    const sessions = inRange.slice(0, limit)
    const end = until && inRange.length <= limit ? until : sessions.length > 0 && positionOf(sessions.at(-1)!)
    const countOf = (state: SessionRow['state']): number => all.filter((row) => row.state === state).length
    return {
      sessions,
      next: end && later.length > sessions.length ? cursorOf(end) : undefined,
      counts: { matching: matching.length, all: all.length, unread: countOf(undefined), damaged: countOf('damaged') },
      problems: this.#problems,
    }
  }

  #refreshIfDue(): void {
    if (this.#refresh || Date.now() < this.#dueAt) return
    const startedAt = Date.now()
    const listed = this.#log.persistence.scan(this.#signal).then((listing) => {
      this.#dueAt = Date.now() + Math.max(LEAST_PAUSE_MS, (Date.now() - startedAt) * PAUSE_FACTOR)
      return this.#take(listing)
    })
    const read = listed.then((changed) => this.#read(changed)).finally(() => (this.#refresh = undefined))
    // The request that waits for it gets the failure, and the next one tries again.
    read.catch(() => (this.#dueAt = 0))
    this.#refresh = { listed, read }
  }

  /** Returns the sessions that have to be read. */
  #take({ sessions, problems }: Listing): SessionSnapshot[] {
    const present = new Set(sessions.map(({ header }) => header.id))
    this.#problems = []
    for (const problem of problems) {
      const { sessionId: id, kind, message } = problem
      if (id === undefined || kind === 'ignored' || present.has(id)) this.#problems.push(message)
      else {
        present.add(id)
        this.#set(id, { id, state: 'damaged', cause: causeOf(problem) })
      }
    }
    for (const id of this.#known.keys()) if (!present.has(id)) this.#forget(id)
    const changed = sessions.filter(({ header, revision }) => this.#known.get(header.id)?.revision !== revision)
    for (const { header } of changed) if (!this.#known.has(header.id)) this.#set(header.id, unreadRow(header))
    return changed
  }

  async #read(changed: SessionSnapshot[]): Promise<void> {
    const revisions = new Map(changed.map(({ header, revision }) => [header.id, revision]))
    for await (const found of this.#log.query.summarizeEach(changed, { signal: this.#signal })) {
      const { header, state } = found.summary
      // An owner can die, and a disk can come back, with no change to the log.
      const isSettled = state !== 'running' && found.problem?.kind !== 'unreadable'
      this.#set(header.id, rowOf(found), isSettled ? revisions.get(header.id) : undefined)
    }
  }

  #set(id: string, row: SessionRow, revision?: string): void {
    this.#known.set(id, { row, revision })
    this.#sorted = undefined
  }

  #forget(id: string): void {
    this.#known.delete(id)
    this.#sorted = undefined
  }
}
