import type { SessionSnapshot } from '../../contract/log.ts'
import type { PageRequest, RowSummary, SummarisedSession, SummaryTable } from '../../contract/summaries.ts'
import { keepRecent } from '../../store/recent.ts'
import {
  isStorableId,
  labelsOf,
  prefixOf,
  summarisedOf,
  type SummaryRow,
  tenantIn,
  UNSUMMARISED,
} from '../rows/tables.ts'
import { SUMMARY_FIELDS } from './layout-2.ts'
import { type LogRow, summarisedIn } from './log-rows.ts'
import { WITHOUT_SYNC } from './query.ts'
import type { Server } from './server.ts'

const REMEMBERED_SESSIONS = 1000
const FILL = `
  UPDATE $schema.sessions SET last_activity = $5, in_turn = $6, labels = $7, summary = $8
  WHERE id = $1 AND incarnation = $2 AND length = $3 AND tag = $4 AND summary IS NULL RETURNING ${WITHOUT_SYNC}`

export class PostgresSummaries implements SummaryTable {
  readonly #server: Server
  /** Only for `readNow`, which cannot ask the server. */
  readonly #remembered = new Map<string, () => SummarisedSession>()

  constructor(server: Server) {
    this.#server = server
  }

  async page({
    scope,
    after,
    limit,
    subagents,
    parent,
    inTurn,
    hasOwner,
    labels,
  }: PageRequest): Promise<SummarisedSession[]> {
    const present = Object.entries(labels).filter(([, value]) => value !== null)
    const absent = Object.keys(labels).filter((key) => labels[key] === null)
    const rows = await this.#server.select<LogRow>(
      'SELECT * FROM $schema.page_sessions($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)',
      tenantIn(scope),
      after?.lastActivity ?? UNSUMMARISED + 1,
      after?.id ?? '',
      limit,
      subagents,
      JSON.stringify(parent),
      inTurn,
      hasOwner,
      present.length > 0 ? JSON.stringify(Object.fromEntries(present)) : null,
      absent.length > 0 ? absent : null,
    )
    return rows.map(summarisedIn)
  }

  async read(ids: readonly string[]): Promise<(SummarisedSession | undefined)[]> {
    const sql = `SELECT ${SUMMARY_FIELDS} AS fields FROM $schema.sessions s WHERE id = ANY ($1) AND header IS NOT NULL`
    const rows = await this.#server.select<LogRow>(sql, ids.filter(isStorableId))
    const found = new Map(rows.map(summarisedIn).map((session) => [session.header.id, session]))
    for (const [id, session] of found) keepRecent(this.#remembered, id, () => session, REMEMBERED_SESSIONS)
    return ids.map((id) => found.get(id))
  }

  readNow(id: string): SummarisedSession | undefined {
    return this.#remembered.get(id)?.()
  }

  /** Records what this process has just stored, or with no row, that it has removed the session. */
  remember(id: string, row?: SummaryRow): void {
    if (row) keepRecent(this.#remembered, id, () => summarisedOf(row, false), REMEMBERED_SESSIONS)
    else this.#remembered.delete(id)
  }

  async fill({ header, revision }: SessionSnapshot, summary: RowSummary): Promise<void> {
    const { incarnation, length, tag } = prefixOf(revision) ?? {}
    const values = [
      header.id,
      incarnation,
      length,
      tag,
      summary.lastActivity,
      summary.inTurn,
      labelsOf(summary),
      summary.state,
    ]
    await this.#server.run((query) => query(FILL, ...values), { isOptional: true })
  }
}
