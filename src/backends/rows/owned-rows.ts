import { randomUUID } from 'node:crypto'
import type { SessionLocation } from '../../events/errors.ts'
import { type SessionHeader, toStoredHeader } from '../../events/header.ts'
import { linePieces } from '../../events/lines.ts'
import type { StorageRecord } from '../../events/packed-rows.ts'
import type { Claim, FirstBatch, OwnedLog, Replacement } from '../../store/backend.ts'
import { SessionStateError } from '../../store/errors.ts'
import { RowLog } from './row-log.ts'
import type { Addition, Batch, Commit, OpenedRows, SessionRow, Tables } from './tables.ts'

/** A larger batch becomes several rows, so that reading one event never decodes much more than this. */
const ROW_CHARACTERS = 128 * 1024

interface Writing<Body extends { readonly length: number }> {
  readonly tables: Tables<Body>
  readonly commit: Commit<Body>
  readonly location: SessionLocation
}

/** The session's length and size once the batches are stored. */
function grown<Body extends { readonly length: number }>(
  before: Pick<SessionRow, 'length' | 'size'>,
  batches: Batch<Body>[],
): Pick<SessionRow, 'length' | 'size'> {
  const size = batches.reduce((sum, { body }) => sum + body.length, before.size)
  return { length: batches.at(-1)?.endSeq ?? before.length, size }
}

async function encode<Body extends { readonly length: number }>(
  tables: Tables<Body>,
  records: Iterable<StorageRecord>,
  from: number,
): Promise<Batch<Body>[]> {
  const batches: Batch<Body>[] = []
  for (const piece of linePieces(records, ROW_CHARACTERS)) {
    batches.push({ firstSeq: batches.at(-1)?.endSeq ?? from, endSeq: piece.endSeq, body: await tables.encode(piece) })
  }
  return batches
}

/** A log in a database that this process alone may write. */
export class OwnedRows<Body extends { readonly length: number }> extends RowLog<Body> implements OwnedLog {
  readonly #commit: Commit<Body>

  constructor(tables: Tables<Body>, commit: Commit<Body>, opened: OpenedRows) {
    super(tables, opened)
    this.#commit = commit
  }

  static async create<Body extends { readonly length: number }>(
    { tables, commit, location }: Writing<Body>,
    header: SessionHeader,
    { inherited, records }: FirstBatch,
  ): Promise<OwnedRows<Body>> {
    const source =
      inherited?.log instanceof RowLog && inherited.log.tables === tables ? (inherited.log as RowLog<Body>) : undefined
    const parent = source && { row: source.row, length: await tables.boundary(source.row, inherited!.length) }
    const copied = parent?.length ?? 0
    await inherited?.log.fetch?.(copied, inherited.length)
    const batches = await encode(tables, records(copied), copied)
    const creates = { header: JSON.stringify(toStoredHeader(header)), incarnation: randomUUID(), parent }
    const { length, size } = grown({ length: copied, size: parent?.row.size ?? 0 }, batches)
    const key = await commit({ expected: 0, batches, length, size, creates })

    const row = { key, header: creates.header, incarnation: creates.incarnation, length, size }
    const log = new OwnedRows(tables, commit, { location, row })
    if (tables.isRemote) log.fetched = (source?.fetched.filter(({ endSeq }) => endSeq <= copied) ?? []).concat(batches)
    return log
  }

  async append(records: Iterable<StorageRecord>): Promise<void> {
    const { row } = this
    const batches = await encode(this.tables, records, row.length)
    const { length, size } = grown(row, batches)
    await this.#commit({ expected: row.length, batches, length, size })
    this.row = { ...row, length, size }
    // A session reads its events without waiting, so what a remote database holds stays here too, encoded.
    if (this.tables.isRemote) for (const batch of batches) this.fetched.push(batch)
  }

  cutTornTail(): Promise<never> {
    return Promise.reject(new SessionStateError('a transaction leaves no torn tail'))
  }
}

/** A whole new log, to be committed in the place of one that is stored. */
export async function rewriteOf<Body extends { readonly length: number }>(
  tables: Tables<Body>,
  { header, records }: Replacement,
): Promise<Addition<Body>> {
  const batches = await encode(tables, records, 0)
  const creates = { header: JSON.stringify(toStoredHeader(header)), incarnation: randomUUID() }
  return { expected: 0, batches, ...grown({ length: 0, size: 0 }, batches), creates, replaces: true }
}

/** What a database's claim can do once it holds the id: go on with the log that it found, or make one. */
export const claimedRows = <Body extends { readonly length: number }>(
  writing: Writing<Body>,
  opened: Omit<OpenedRows, 'location'> | undefined,
): Pick<Claim, 'log' | 'create'> => ({
  log: opened && new OwnedRows(writing.tables, writing.commit, { ...opened, location: writing.location }),
  create: (header, batch) => OwnedRows.create(writing, header, batch),
})
