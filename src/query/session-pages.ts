import type { StoreProblem } from '../contract/backend.ts'
import type { PageRequest, SummarisedSession, SummaryTable } from '../contract/summaries.ts'
import { damagedSummary, unpack } from '../projections/summary.ts'
import { untilAborted } from '../store/abort.ts'
import type { WorkOptions } from '../store/progress.ts'
import type { StoreCore } from '../store/store-core.ts'
import type { FallbackOptions } from '../projections/title-unit.ts'
import { fromStore } from './errors.ts'
import {
  cursorAt,
  isWanted,
  lastActiveFirst,
  MOST_PER_PAGE,
  type PagePlan,
  planOf,
  type Position,
  type SessionPageRequest,
} from './page-request.ts'
import type { SessionRecord } from './records.ts'
import { byId, type Summaries, type Summarised, type SessionSummary, summaryOf } from './summaries.ts'

export interface SessionPage {
  readonly items: SessionSummary[]
  /** Present if there are more. */
  readonly nextCursor?: string
  /** What could not be read, if anything. */
  readonly problems?: StoreProblem[]
}

type Entry = Summarised & { readonly position: Position }

const STATE_FILTERS: Readonly<Record<string, Pick<PageRequest, 'hasOwner' | 'inTurn'>>> = {
  running: { hasOwner: true },
  crashed: { hasOwner: false, inTurn: true },
  idle: { hasOwner: false, inTurn: false },
}

const positionOf = ({ lastActivity, header }: SessionSummary | SummarisedSession): Position => ({
  lastActivity,
  id: header.id,
})

function pageOf(
  entries: readonly Entry[],
  { limit }: PagePlan,
  isSorted: boolean,
  unlisted: readonly StoreProblem[] = [],
): SessionPage {
  const shown = entries.slice(0, limit)
  const problems = [...unlisted, ...shown.flatMap(({ problem }) => problem ?? [])]
  return {
    items: shown.map(({ summary }) => summary),
    ...(entries.length > limit && { nextCursor: cursorAt(shown.at(-1)!.position, isSorted) }),
    ...(problems.length > 0 && { problems }),
  }
}

/** Sessions a page at a time, last active first. */
export class SessionPages {
  readonly #core: StoreCore
  readonly #summaries: Summaries
  readonly #options: FallbackOptions

  constructor(core: StoreCore, summaries: Summaries, options: FallbackOptions) {
    this.#core = core
    this.#summaries = summaries
    this.#options = options
  }

  async page(request: SessionPageRequest, call: WorkOptions): Promise<SessionPage> {
    const { backend, live, pool } = this.#core
    const plan = planOf(request)
    try {
      pool.checkOpen()
      call.signal?.throwIfAborted()
      const table = plan.isSorted ? undefined : backend.summaries
      const reading = live
        .flushAll()
        .then(async () => (table && (await this.#fromTable(table, plan, call))) ?? this.#sorted(plan, call))
      return await untilAborted(reading, call.signal)
    } catch (error) {
      throw fromStore(error, call.signal)
    }
  }

  async #sorted(plan: PagePlan, call: WorkOptions): Promise<SessionPage> {
    const all = await this.#summaries.list([], call)
    const entries = all
      .map((summary) => ({ summary, position: positionOf(summary) }))
      .filter(
        ({ summary, position }) =>
          summary.persisted && isWanted(plan, summary) && (!plan.after || lastActiveFirst(plan.after, position) < 0),
      )
      .sort((a, b) => lastActiveFirst(a.position, b.position))
    return pageOf(entries, plan, true, all.problems)
  }

  /** Resolves to `undefined` if rows of an earlier layout have no summary, and this process may not give them one. */
  async #fromTable(table: SummaryTable, plan: PagePlan, call: WorkOptions): Promise<SessionPage | undefined> {
    const { labels, parent, subagents, state = '' } = plan
    const entries: Entry[] = []
    const filled = new Set<string>()
    let { after } = plan
    let limit = plan.limit + 1
    for (;;) {
      const rows = await table.page({ after, limit, labels, parent, subagents, ...STATE_FILTERS[state] })
      const unfilled = rows.filter(({ summary }) => summary === undefined)
      if (unfilled.some(({ revision }) => filled.has(revision))) return undefined
      if (unfilled.length > 0) {
        for (const row of unfilled) {
          call.onProgress?.({ done: filled.size, total: filled.size + unfilled.length })
          await this.#fill(table, row, call.signal)
          filled.add(row.revision)
        }
      } else {
        for (const row of rows) {
          const entry = this.#entryOf(row) ?? (await this.#foldedEntryOf(row, call.signal))
          if (entry && isWanted(plan, entry.summary) && entries.push(entry) > plan.limit)
            return pageOf(entries, plan, false)
          after = positionOf(row)
        }
        if (rows.length < limit) return pageOf(entries, plan, false)
      }
      limit = Math.min(limit * 2, MOST_PER_PAGE + 1)
    }
  }

  #recordOf({ header }: SummarisedSession): SessionRecord {
    return { header: { ...header }, live: this.#core.live.get(header.id) !== undefined, persisted: true }
  }

  #entryOf(row: SummarisedSession): Entry | undefined {
    const states = unpack(row.summary)
    const position = positionOf(row)
    return states && { position, summary: summaryOf(this.#recordOf(row), states, row, this.#options) }
  }

  /** Folding a log also stores its summary, if the row has none. */
  async #foldedEntryOf(row: SummarisedSession, signal: AbortSignal | undefined): Promise<Entry | undefined> {
    const { value } = await this.#summaries.each([this.#recordOf(row)], byId([row]), { signal }).next()
    return value ? { ...value, position: positionOf(row) } : undefined
  }

  async #fill(table: SummaryTable, row: SummarisedSession, signal: AbortSignal | undefined): Promise<void> {
    const entry = await this.#foldedEntryOf(row, signal)
    if (entry?.problem?.kind === 'damaged') await table.fill(row, damagedSummary(row.header)).catch(() => {})
  }
}
