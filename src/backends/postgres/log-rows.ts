// Reads the rows that the functions of layout 2 give.
import type { SummarisedSession } from '../../contract/summaries.ts'
import { type Batch, type OpenedRows, type SessionRow, summarisedOf } from '../rows/tables.ts'

export interface LogRow {
  readonly fields: string
  readonly body: Buffer | null
}

/** The first fields of a text, and then the rest of it, which may have line breaks of its own. */
function split(text: string, count: number): string[] {
  const fields = text.split('\n', count)
  return [...fields, text.slice(fields.reduce((length, field) => length + field.length + 1, 0))]
}

function sessionIn([key, header, incarnation, length, size, tag, , summary]: readonly string[]): SessionRow {
  return {
    key: Number(key),
    header: header!,
    incarnation: incarnation!,
    length: Number(length),
    size: Number(size),
    tag: Number(tag),
    summary: summary || null,
  }
}

const hasOwnerIn = (fields: readonly string[]): boolean => fields[6] === 't'

function batchIn({ fields, body }: LogRow): Batch<Buffer> {
  const [firstSeq, endSeq, tag] = fields.split('\n')
  return { firstSeq: Number(firstSeq), endSeq: Number(endSeq), tag: Number(tag), body: body! }
}

export function openedIn([first, ...others]: readonly LogRow[]): Omit<OpenedRows<Buffer>, 'location'> | undefined {
  if (!first) return undefined
  const fields = split(first.fields, 10)
  const [seq, state, surface = ''] = fields.slice(8)
  const snapshot = state ? { seq: Number(seq), state, readSurface: () => Buffer.from(surface, 'latin1') } : undefined
  return { row: sessionIn(fields), hasOwner: hasOwnerIn(fields), snapshot, batches: others.map(batchIn) }
}

export function summarisedIn(row: Pick<LogRow, 'fields'>): SummarisedSession {
  const fields = row.fields.split('\n')
  return summarisedOf({ ...sessionIn(fields), lastActivity: Number(fields[8]) }, hasOwnerIn(fields))
}
