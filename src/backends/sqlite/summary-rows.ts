import type { PageRequest, SummarisedSession, SummaryTable } from '../../contract/summaries.ts'
import { isStorableId, labelsOf, prefixOf, summarisedOf, type SummaryRow, tenantIn } from '../rows/tables.ts'
import type { Connection } from './connection.ts'
import type { Database, Value } from './driver.ts'

const COLUMNS = 'id, header, incarnation, length, tag, summary, last_activity AS lastActivity'
const FILL = `
  UPDATE logs SET last_activity = ?, in_turn = ?, labels = ?, summary = ?
  WHERE id = ? AND incarnation = ? AND length = ? AND tag = ? AND summary IS NULL`
/** No wanted label differs from the session's. A label that must be absent is wanted as null. */
const HAS_LABELS = `
  NOT EXISTS (SELECT 1 FROM json_each(?) wanted
    WHERE wanted.value IS NOT (SELECT own.value FROM json_each(logs.labels) own WHERE own.key = wanted.key))`

type Row = SummaryRow & { readonly id: string }
type Condition = readonly [sql: string, ...values: Value[]]

function pageQuery({ scope, after, limit, inTurn, labels, parent, subagents }: PageRequest): Condition {
  const conditions: Condition[] = [['true']]
  if (scope) conditions.push(['tenant = ?', tenantIn(scope)])
  if (after) conditions.push(['(last_activity, id) < (?, ?)', after.lastActivity, after.id])
  if (parent === null) conditions.push([`header ->> 'parentSession' IS NULL`])
  else if (parent !== undefined)
    conditions.push([
      `header ->> 'parentSession' IS NOT NULL AND header -> 'parentSession' = ?`,
      JSON.stringify(parent),
    ])
  if (!subagents) conditions.push([`header ->> 'origin' IS NULL`])
  if (inTurn !== undefined) conditions.push(['(summary IS NULL OR in_turn = ?)', Number(inTurn)])
  if (Object.keys(labels).length > 0) conditions.push([`(summary IS NULL OR ${HAS_LABELS})`, JSON.stringify(labels)])
  const where = conditions.map(([sql]) => sql).join(' AND ')
  const sql = `SELECT ${COLUMNS} FROM logs WHERE ${where} ORDER BY last_activity DESC, id DESC LIMIT ?`
  return [sql, ...conditions.flatMap(([, ...values]) => values), limit]
}

export function summaryRows(connection: Connection, isOwned: (id: string) => boolean): SummaryTable {
  const summarised = (row: Row): SummarisedSession => summarisedOf(row, isOwned(row.id))
  const get = (database: Database, id: string): SummarisedSession | undefined => {
    const row = isStorableId(id) ? database.get<Row>(`SELECT ${COLUMNS} FROM logs WHERE id = ?`, id) : undefined
    return row && summarised(row)
  }
  return {
    page: async (request) =>
      (await connection.read((database) => database.all<Row>(...pageQuery(request))))?.map(summarised) ?? [],
    read: async (ids) => (await connection.read((database) => ids.map((id) => get(database, id)))) ?? [],
    readNow: (id) => connection.readNow((database) => get(database, id)),
    async fill({ header, revision }, summary) {
      const { incarnation = '', length = 0, tag = 0 } = prefixOf(revision) ?? {}
      const values = [summary.lastActivity, Number(summary.inTurn), labelsOf(summary), summary.state]
      await connection.write((database) => database.run(FILL, ...values, header.id, incarnation, length, tag), {
        synced: false,
      })
    },
  }
}
