import { setImmediate as nextTurn } from 'node:timers/promises'
import type { BulkWriter } from '../../contract/bulk-writer.ts'
import type { Summarizer } from '../../contract/summaries.ts'
import { encodeRows, newIdentity } from '../rows/encode-rows.ts'
import { type Addition, labelsOf } from '../rows/tables.ts'
import { WITH_SYNC } from './query.ts'
import type { Server } from './server.ts'
import type { PostgresTables } from './tables.ts'

type NewLog = Addition<Buffer> & ReturnType<typeof newIdentity> & { readonly id: string }

const MOST_LOGS = 32
const MOST_BYTES = 4 * 1024 * 1024

/** An id that is locked has a row, even before it has a log, so the conflict covers both. */
const INSERT = `
  WITH made AS (
    INSERT INTO $schema.sessions (id, header, incarnation, tenant, length, size, tag, last_activity, labels, summary, fence, lease_ends)
    SELECT *, 0, '-infinity' FROM json_to_recordset($1) AS given (
      id text, header text, incarnation text, tenant text, length bigint, size bigint, tag bigint, activity bigint, labels jsonb, summary text
    )
    ON CONFLICT (id) DO NOTHING RETURNING key, incarnation, tag
  ), batches AS (
    INSERT INTO $schema.batches
    SELECT key, "endSeq", "firstSeq", substring($3::bytea FROM at + 1 FOR bytes), tag, turns
    FROM made JOIN json_to_recordset($2) AS given (incarnation text, "firstSeq" bigint, "endSeq" bigint, turns integer, at integer, bytes integer)
      USING (incarnation)
  )
  SELECT incarnation FROM made`

/** Resolves to the incarnations of the logs that were stored. */
async function insert(server: Server, logs: readonly NewLog[]): Promise<Set<string>> {
  const sessions = logs.map(({ id, header, incarnation, tenant, length, size, tag, summary }) => {
    const labels = labelsOf(summary) === null ? null : summary.labels
    return {
      id,
      header,
      incarnation,
      tenant,
      length,
      size,
      tag,
      activity: summary.lastActivity,
      labels,
      summary: summary.state,
    }
  })
  let end = 0
  const batches = logs.flatMap(({ incarnation, batches: own }) =>
    own.map(({ firstSeq, endSeq, turns, body: { length: bytes } }) => ({
      incarnation,
      firstSeq,
      endSeq,
      turns,
      at: (end += bytes) - bytes,
      bytes,
    })),
  )
  const bodies = Buffer.concat(logs.flatMap((log) => log.batches.map(({ body }) => body)))
  const rows = await server.transaction(async (query) => {
    await query(WITH_SYNC)
    return query<{ incarnation: string }>(INSERT, JSON.stringify(sessions), JSON.stringify(batches), bodies)
  })
  return new Set(rows.map(({ incarnation }) => incarnation))
}

/** The logs that are given before the event loop next turns share a statement. */
export function bulkWriter(server: Server, tables: PostgresTables, summarizer: Summarizer): BulkWriter {
  let open: { readonly logs: NewLog[]; bytes: number; readonly stored: Promise<Set<string>> } | undefined

  function begin(): NonNullable<typeof open> {
    const logs: NewLog[] = []
    const stored = nextTurn().then(() => {
      if (open?.logs === logs) open = undefined
      return insert(server, logs)
    })
    return { logs, bytes: 0, stored }
  }

  return {
    async createIfFree(header, records) {
      const rows = await encodeRows(tables, records, { length: 0, size: 0 }, summarizer.start(header))
      const log = { ...rows, ...newIdentity(header), id: header.id }
      if (!open || open.logs.length >= MOST_LOGS || open.bytes + log.size > MOST_BYTES) open = begin()
      open.logs.push(log)
      open.bytes += log.size
      return (await open.stored).has(log.incarnation)
    },
  }
}
