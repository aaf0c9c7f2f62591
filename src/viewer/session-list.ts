import { setTimeout as sleep } from 'node:timers/promises'
import { withoutPasswords } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import type { Turnlog } from '../open.ts'
import { totalTokens } from '../projections/usage-unit.ts'
import type { Summarised } from '../query/summaries.ts'
import type { Listing, StoreProblem } from '../contract/backend.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import type { ListChanges, SessionRow } from './api.ts'

/** A request waits this long for logs to be read. The rest of them come with later requests. */
const WAIT_MS = 60
/** A large store is looked at less often, so that watching it takes a small share of one core. */
const [LEAST_PAUSE_MS, PAUSE_FACTOR] = [500, 10]

interface Known {
  /** Absent once the session is gone. */
  readonly row: SessionRow | undefined
  /** Of the log that the row is true of. Absent if it must be read again even so. */
  readonly revision?: string
  readonly version: number
}

const unreadRow = ({ id, cwd, parentSession, origin, createdAt }: SessionHeader): SessionRow => ({
  id,
  cwd,
  parent: parentSession,
  isSubagent: origin === 'subagent' || undefined,
  lastActivity: createdAt,
})

/** A path would fill the row before the cause began. */
const causeOf = ({ path, message }: StoreProblem): string =>
  message.replace(`${path}: `, '').replace(`${path} is`, 'The log is')

function rowOf({ summary, problem }: Summarised): SessionRow {
  const { header, title, state, lastActivity, usage } = summary
  const tokens = totalTokens(usage)
  return {
    ...unreadRow(header),
    title: title ?? undefined,
    state,
    lastActivity,
    tokens,
    cause: problem && causeOf(problem),
  }
}

/** The rows of the list. Only the sessions that changed are read again, and only their rows are sent. */
export class SessionList {
  readonly #log: Turnlog
  readonly #signal: AbortSignal
  readonly #known = new Map<string, Known>()
  #version = 0
  #problems: string[] = []
  #refresh: { readonly listed: Promise<unknown>; readonly read: Promise<unknown> } | undefined
  #dueAt = 0

  constructor(log: Turnlog, signal: AbortSignal) {
    this.#log = log
    this.#signal = signal
  }

  /** Begins to read the store, and rejects if that fails at once, as with a wrong location. */
  async start(): Promise<void> {
    this.#refreshIfDue()
    await Promise.race([this.#refresh?.listed, sleep(WAIT_MS)])
  }

  async changesSince(version: number): Promise<ListChanges> {
    this.#refreshIfDue()
    const refresh = this.#refresh
    await refresh?.listed
    await Promise.race([refresh?.read, sleep(WAIT_MS, undefined, { ref: false })])
    const changes = { sessions: [] as SessionRow[], removed: [] as string[], unread: 0 }
    for (const [id, { row, version: changedAt }] of this.#known) {
      if (row && !row.state) changes.unread++
      if (changedAt <= version) continue
      if (row) changes.sessions.push(row)
      else changes.removed.push(id)
    }
    return {
      location: withoutPasswords(this.#log.location),
      version: this.#version,
      ...changes,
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
    for (const id of this.#known.keys()) if (!present.has(id)) this.#set(id, undefined)
    const changed = sessions.filter(({ header, revision }) => this.#known.get(header.id)?.revision !== revision)
    for (const { header } of changed) if (!this.#known.get(header.id)?.row) this.#set(header.id, unreadRow(header))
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

  #set(id: string, row: SessionRow | undefined, revision?: string): void {
    const before = this.#known.get(id)
    const isSame = before !== undefined && JSON.stringify(before.row) === JSON.stringify(row)
    this.#known.set(id, { row, revision, version: isSame ? before.version : ++this.#version })
  }
}
