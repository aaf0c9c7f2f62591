import { randomUUID } from 'node:crypto'
import type { SummaryFold } from '../../contract/summaries.ts'
import { type SessionHeader, toStoredHeader } from '../../events/header.ts'
import { linePieces } from '../../events/lines.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import { type Addition, randomTag, type Tables } from './tables.ts'

/** A larger batch becomes several rows, so that reading one event never decodes much more than this. */
const ROW_CHARACTERS = 128 * 1024

export const newIdentity = (header: SessionHeader): { header: string; incarnation: string; tenant: string } => ({
  tenant: header.tenant ?? '',
  header: JSON.stringify(toStoredHeader(header)),
  incarnation: randomUUID(),
})

/** The rows that add some records to a log, with the summary that they leave it with. */
export async function encodeRows<Body extends { readonly length: number }>(
  tables: Tables<Body>,
  records: Iterable<StorageRecord>,
  from: { length: number; size: number },
  fold: SummaryFold,
): Promise<Addition<Body>> {
  const tag = randomTag()
  const batches: Addition<Body>['batches'][number][] = []
  let { length, size } = from
  let turns = 0
  function* folded(): Generator<StorageRecord> {
    for (const record of records) {
      if (fold.add(record)) turns++
      yield record
    }
  }
  for (const piece of linePieces(folded(), ROW_CHARACTERS)) {
    const body = await tables.encode(piece)
    batches.push({ firstSeq: length, endSeq: piece.endSeq, body, tag, turns })
    length = piece.endSeq
    size += body.length
    turns = 0
  }
  return { batches, length, size, tag, summary: fold.result() }
}
