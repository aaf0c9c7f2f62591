import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { SessionHeader } from '../events/header.ts'
import { activityOf } from '../projections/cache-entry.ts'
import type { ColdFold } from '../projections/cold-reader.ts'
import type { Fold } from '../projections/fold.ts'
import type { Projections } from '../projections/projections.ts'
import { NO_STATS, type SessionStats } from '../projections/stats-unit.ts'
import type { ProjectionUnit } from '../projections/unit.ts'
import { addUsage, type ModelUsage } from '../projections/usage-unit.ts'
import type { StoreProblem } from '../contract/backend.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import { problemFrom } from '../store/problems.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Corpus } from './corpus.ts'
import { type SessionFilter, sessionMatcher } from './filters.ts'
import type { WorkOptions } from '../store/progress.ts'
import { newestFirst, type SessionRecord, type WithProblems, withProblems } from './records.ts'

const SESSIONS_AT_ONCE = 256
const SUMMARY_KEYS = ['title', 'sessionStats', 'tokenUsage']

export interface Totals {
  readonly stats: SessionStats
  readonly usage: ModelUsage[]
}

/** `running` means that some process owns the session, and `crashed` that its last owner left a turn open. */
export type SessionState = 'running' | 'idle' | 'crashed' | 'damaged'

export interface SessionSummary extends SessionRecord, Totals {
  readonly title: string | null
  readonly state: SessionState
  readonly lastActivity: number
  readonly events: number
}

export interface Summarised {
  readonly summary: SessionSummary
  /** Why it is `damaged`. */
  readonly problem?: StoreProblem
}

export interface StoreTotals extends Totals {
  readonly sessions: number
  readonly problems: readonly StoreProblem[]
}

function totalsOf(fold: Fold): Totals & { title: string | null } {
  const { title = null, sessionStats = NO_STATS, tokenUsage = [] } = fold.snapshot().values
  return { title, stats: sessionStats, usage: tokenUsage }
}

function plus(total: Totals, { stats, usage }: Totals, sign = 1): Totals {
  const sums = Object.entries(total.stats).map(([key, sum]: [string, number]) => [
    key,
    sum + sign * stats[key as keyof SessionStats],
  ])
  return {
    stats: Object.fromEntries(sums) as SessionStats,
    usage: usage.reduce((list, each) => addUsage(list, each, sign), total.usage),
  }
}

export const byId = (listed: readonly SessionSnapshot[]): Map<string, SessionSnapshot> =>
  new Map(listed.map((snapshot) => [snapshot.header.id, snapshot]))

const NOTHING: Totals = { stats: NO_STATS, usage: [] }

/** What a listing shows of each session, from the projection cache where that is current. */
export class Summaries {
  readonly #sessions: SessionStore
  readonly #corpus: Corpus
  readonly #projections: Projections

  constructor(sessions: SessionStore, corpus: Corpus, projections: Projections) {
    this.#sessions = sessions
    this.#corpus = corpus
    this.#projections = projections
  }

  /** The built-in units only, so that a unit which was added later does not make a listing read every log. */
  get #units(): ProjectionUnit[] {
    return this.#projections.units.filter(({ key }) => SUMMARY_KEYS.includes(key))
  }

  async foldOf(id: string, signal?: AbortSignal): Promise<ColdFold> {
    const live = this.#sessions.get(id)
    if (!live) return this.#projections.cold.fold(id, this.#units, signal, true)
    await this.#projections.ready(live)
    return {
      header: live.header,
      fold: this.#projections.foldOf(live),
      activity: activityOf(live.timeline.state),
    }
  }

  async list(filters: readonly SessionFilter[], call: WorkOptions): Promise<WithProblems<SessionSummary>> {
    return (await this.#summarise(filters, call)).summaries
  }

  /** A fork's inherited events count once: with its parent, or if that is not among the sessions, with one of its forks. */
  async totals(filters: readonly SessionFilter[], call: WorkOptions): Promise<StoreTotals> {
    const { summaries, stored } = await this.#summarise(filters, call)
    const readable = summaries.filter(({ state }) => state !== 'damaged')
    const counted = new Set(readable.map(({ header }) => header.id))
    let total = NOTHING
    for (const summary of readable.toSorted((a, b) => (b.header.seedLength ?? 0) - (a.header.seedLength ?? 0))) {
      const { id, parentSession, seedLength } = summary.header
      total = plus(total, summary)
      if (parentSession === undefined || !seedLength) continue
      if (counted.has(parentSession))
        total = plus(total, totalsOf(await this.#inheritedBy(summary.header, stored.get(id), call.signal)), -1)
      counted.add(parentSession)
    }
    return { sessions: readable.length, ...total, problems: summaries.problems }
  }

  async #inheritedBy(
    { id, seedLength = 0 }: SessionHeader,
    stored: SessionSnapshot | undefined,
    signal?: AbortSignal,
  ): Promise<Fold> {
    const live = this.#sessions.get(id)
    if (!live)
      return this.#projections.cold.inherited(
        stored ?? (await this.#sessions.core.reader.peek(id)),
        this.#units,
        signal,
      )
    await live.loadHistory()
    const fold = this.#projections.newFold(this.#units)
    for (const record of live.records(0, Math.min(seedLength, live.seq))) fold.add(record)
    return fold
  }

  /** Summaries in the order of the records, each as soon as it is known. One that has been deleted is left out. */
  async *each(
    records: readonly SessionRecord[],
    stored: ReadonlyMap<string, SessionSnapshot>,
    { signal, onProgress }: WorkOptions,
  ): AsyncGenerator<Summarised> {
    for (let start = 0; start < records.length; start += SESSIONS_AT_ONCE) {
      const some = records.slice(start, start + SESSIONS_AT_ONCE)
      const listed = some.flatMap(({ header, live }) => (live ? [] : stored.get(header.id)!))
      const owned = await this.#sessions.core.backend.catalog.owned(listed.map(({ header }) => header.id))
      const cached = new Map(
        (await this.#projections.cold.current(listed, this.#units)).map((cold) => [cold?.header.id, cold]),
      )
      for (const [index, record] of some.entries()) {
        const { id, createdAt } = record.header
        if (!cached.has(id)) onProgress?.({ done: start + index, total: records.length })
        try {
          const { fold, activity } = cached.get(id) ?? (await this.foldOf(id, signal))
          const state = record.live || owned.has(id) ? 'running' : activity.inTurn ? 'crashed' : 'idle'
          const lastActivity = activity.events > 0 ? activity.lastTime : createdAt
          yield { summary: { ...record, ...totalsOf(fold), state, lastActivity, events: activity.events } }
        } catch (error) {
          signal?.throwIfAborted()
          if (error instanceof SessionNotFoundError) continue
          yield {
            summary: { ...record, ...NOTHING, title: null, state: 'damaged', lastActivity: createdAt, events: 0 },
            problem: problemFrom(id, error),
          }
        }
      }
      if (start + SESSIONS_AT_ONCE < records.length) await yieldToEventLoop()
    }
  }

  async #summarise(
    filters: readonly SessionFilter[],
    call: WorkOptions,
  ): Promise<{ summaries: WithProblems<SessionSummary>; stored: Map<string, SessionSnapshot> }> {
    const isWanted = sessionMatcher(filters)
    const listing = await this.#corpus.scan(call.signal)
    const stored = byId(listing.sessions)
    const all = this.#corpus.recordsOf(listing)
    const problems = [...all.problems]
    const summaries: SessionSummary[] = []
    for await (const { summary, problem } of this.each(all.filter(isWanted).sort(newestFirst), stored, call)) {
      summaries.push(summary)
      if (problem) problems.push(problem)
    }
    return { summaries: withProblems(summaries, problems), stored }
  }
}
