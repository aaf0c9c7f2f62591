import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { SessionHeader } from '../events/header.ts'
import { type Labels, lastActivityOf } from '../projections/overview-unit.ts'
import { statesIn, type SummaryStates } from '../projections/summary.ts'
import { type FallbackOptions, titleTextOf } from '../projections/title-unit.ts'
import type { Fold } from '../projections/fold.ts'
import type { Projections } from '../projections/projections.ts'
import { NO_STATS, type SessionStats } from '../projections/stats-unit.ts'
import { addUsage, type ModelUsage } from '../projections/usage-unit.ts'
import type { Listing, StoreProblem } from '../contract/backend.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import { problemFrom } from '../store/problems.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Corpus } from './corpus.ts'
import { type SessionFilter, sessionMatcher } from './filters.ts'
import type { WorkOptions } from '../store/progress.ts'
import { newestFirst, type SessionRecord, type WithProblems, withProblems } from './records.ts'

const SESSIONS_AT_ONCE = 256

export interface Totals {
  readonly stats: SessionStats
  readonly usage: ModelUsage[]
}

/** `running` means that some process owns the session, and `crashed` that its last owner left a turn open. */
export type SessionState = 'running' | 'idle' | 'crashed' | 'damaged'

export interface SessionSummary extends SessionRecord, Totals {
  readonly title: string | null
  readonly state: SessionState
  /** Present if its last turn ended to wait for an approval or a result. */
  readonly isWaiting?: true
  readonly lastActivity: number
  readonly labels: Labels
  readonly events: number
}

/** The command and the viewer set apart the idle sessions that wait. */
export const shownState = ({ state, isWaiting }: SessionSummary): SessionState | 'waiting' =>
  state === 'idle' && isWaiting ? 'waiting' : state

export interface Summarised {
  readonly summary: SessionSummary
  /** Why it is `damaged`. */
  readonly problem?: StoreProblem
}

export interface StoreTotals extends Totals {
  readonly sessions: number
  readonly problems: readonly StoreProblem[]
}

export interface TenantTotals extends Omit<StoreTotals, 'problems'> {
  readonly tenant: string | null
}

const statesOf = (fold: Fold): SummaryStates => statesIn((key) => fold.stateOf(key))

const totalsOf = ({ stats, usage }: SummaryStates): Totals => ({
  stats: { ...stats.stats },
  usage: usage.map((each) => ({ ...each })),
})

export function summaryOf(
  { header, live, persisted }: SessionRecord,
  states: SummaryStates,
  { hasOwner, length }: { readonly hasOwner: boolean; readonly length: number },
  options: FallbackOptions,
): SessionSummary {
  const { overview } = states
  const { stats, usage } = totalsOf(states)
  return {
    header,
    live,
    persisted,
    title: titleTextOf(states.title, options),
    stats,
    usage,
    state: live || hasOwner ? 'running' : overview.inTurn ? 'crashed' : 'idle',
    ...(overview.isWaiting && { isWaiting: true }),
    lastActivity: lastActivityOf(header, overview),
    labels: { ...overview.labels },
    events: length,
  }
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
  readonly #options: FallbackOptions

  constructor(sessions: SessionStore, corpus: Corpus, projections: Projections, options: FallbackOptions) {
    this.#sessions = sessions
    this.#corpus = corpus
    this.#projections = projections
    this.#options = options
  }

  async list(filters: readonly SessionFilter[], call: WorkOptions): Promise<WithProblems<SessionSummary>> {
    return (await this.#summarise(filters, call)).summaries
  }

  /** A fork's inherited events count once: with its parent, or if that is not among the sessions, with one of its forks. */
  async totals(filters: readonly SessionFilter[], call: WorkOptions): Promise<StoreTotals> {
    const { summaries, stored } = await this.#summarise(filters, call)
    return { ...(await this.#sum(summaries, stored, call)), problems: summaries.problems }
  }

  /** As `totals`, without listing the store. */
  async totalsOf(sessions: SessionSnapshot[], call: WorkOptions): Promise<StoreTotals> {
    const ids = sessions.map(({ header }) => header.id)
    const { summaries, stored } = await this.#summarise([{ kind: 'id', values: ids }], call, { sessions, problems: [] })
    return { ...(await this.#sum(summaries, stored, call)), problems: summaries.problems }
  }

  /** The totals of each tenant, in order. Those of the sessions with no tenant come first. */
  async totalsByTenant(filters: readonly SessionFilter[], call: WorkOptions): Promise<WithProblems<TenantTotals>> {
    const { summaries, stored } = await this.#summarise(filters, call)
    const groups = new Map<string, SessionSummary[]>()
    for (const summary of summaries) {
      const { tenant = '' } = summary.header
      if (!groups.get(tenant)?.push(summary)) groups.set(tenant, [summary])
    }
    const totals: TenantTotals[] = []
    for (const tenant of [...groups.keys()].sort())
      totals.push({ tenant: tenant || null, ...(await this.#sum(groups.get(tenant)!, stored, call)) })
    return withProblems(totals, summaries.problems)
  }

  async #sum(
    summaries: readonly SessionSummary[],
    stored: ReadonlyMap<string, SessionSnapshot>,
    call: WorkOptions,
  ): Promise<Omit<StoreTotals, 'problems'>> {
    const readable = summaries.filter(({ state }) => state !== 'damaged')
    const counted = new Set(readable.map(({ header }) => header.id))
    let total = NOTHING
    for (const summary of readable.toSorted((a, b) => (b.header.seedLength ?? 0) - (a.header.seedLength ?? 0))) {
      const { id, parentSession, seedLength } = summary.header
      total = plus(total, summary)
      if (parentSession === undefined || !seedLength) continue
      if (counted.has(parentSession))
        total = plus(
          total,
          totalsOf(statesOf(await this.#inheritedBy(summary.header, stored.get(id), call.signal))),
          -1,
        )
      counted.add(parentSession)
    }
    return { sessions: readable.length, ...total }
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
        this.#projections.summaryUnits,
        signal,
      )
    await live.loadHistory()
    const fold = this.#projections.registry.newFold(this.#projections.summaryUnits)
    for (const record of live.records(0, Math.min(seedLength, live.seq))) fold.add(record)
    return fold
  }

  /** Summaries in the order of the records, each as soon as it is known. One that has been deleted is left out. */
  async *each(
    records: readonly SessionRecord[],
    stored: ReadonlyMap<string, SessionSnapshot>,
    { signal, onProgress }: WorkOptions,
  ): AsyncGenerator<Summarised, void> {
    for (let start = 0; start < records.length; start += SESSIONS_AT_ONCE) {
      const some = records.slice(start, start + SESSIONS_AT_ONCE)
      const listed = some.flatMap(({ header, live }) => (live ? [] : stored.get(header.id)!))
      const owned = await this.#sessions.core.backend.catalog.owned(listed.map(({ header }) => header.id))
      const cached = new Map(
        (await this.#projections.cold.current(listed, this.#projections.summaryUnits)).map((cold) => [
          cold?.header.id,
          cold,
        ]),
      )
      for (const [index, record] of some.entries()) {
        const { id, createdAt } = record.header
        if (!cached.has(id)) onProgress?.({ done: start + index, total: records.length })
        try {
          const { fold } = cached.get(id) ?? (await this.#projections.summaryFold(id, signal))
          yield {
            summary: summaryOf(record, statesOf(fold), { hasOwner: owned.has(id), length: fold.next }, this.#options),
          }
        } catch (error) {
          signal?.throwIfAborted()
          if (error instanceof SessionNotFoundError) continue
          yield {
            summary: {
              ...record,
              ...NOTHING,
              title: null,
              state: 'damaged',
              lastActivity: createdAt,
              labels: {},
              events: 0,
            },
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
    known?: Listing,
  ): Promise<{ summaries: WithProblems<SessionSummary>; stored: Map<string, SessionSnapshot> }> {
    const isWanted = sessionMatcher(filters)
    const listing = known ?? (await this.#corpus.scan(call.signal))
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
