import type { SessionSnapshot } from '../../contract/log.ts'
import type { Scope } from '../../contract/scope.ts'
import type { Candidate, IndexChange, IndexedSession, IndexSearch, SearchIndex } from '../../contract/search-index.ts'
import { isPackedRow, type StorageRecord } from '../../events/packed-rows.ts'
import { Semaphore } from '../../store/queues.ts'
import {
  headerOf,
  isStorableId,
  prefixOf,
  type Prefix,
  revisionOf,
  type SessionRow,
  snapshotOf,
  tenantIn,
} from '../rows/tables.ts'
import type { Server } from './server.ts'
import { type PostgresTables, SESSION_COLUMNS } from './tables.ts'
import { needleOf, queriesOf, spacedTerms, vectorsOf } from './text-search.ts'

const UPDATES_AT_ONCE = 4
const IS_WRITABLE = `
  current_setting('transaction_read_only') = 'off' AND has_table_privilege('$schema.search_events', 'INSERT')`
const BATCHES_HOLDING = `
  SELECT DISTINCT ON (b.session, b.end_seq) b.session::text, b.body FROM unnest($1::bigint[], $2::bigint[]) AS hit (session, seq)
  CROSS JOIN LATERAL (SELECT * FROM $schema.batches WHERE session = hit.session AND end_seq > hit.seq ORDER BY end_seq LIMIT 1) b`

type Hit = Omit<Candidate, 'content'> & { readonly key: string; readonly unstoredText: string | undefined }

function valuesOf({ id, tenant, expected, next, fingerprint, from, documents, surface }: IndexChange): unknown[] {
  const { incarnation, length, tag } = prefixOf(fingerprint) ?? {}
  const events = documents.map(({ seq, time, type, surface: place, text, terms, isStored }) => ({
    seq,
    time,
    type,
    surface: place,
    bytes: Buffer.byteLength(text),
    terms: tenant === undefined ? undefined : spacedTerms(terms),
    // As JSON, so that it has no line break or NUL.
    unstored: isStored ? undefined : JSON.stringify(text),
  }))
  const vectors =
    tenant === undefined
      ? documents.flatMap(({ seq, terms }) => Array.from(vectorsOf(terms), (vector) => ({ seq, terms: vector })))
      : []
  const isSettled = next.revision !== ''
  return [
    id,
    incarnation,
    length,
    tag,
    isSettled,
    expected,
    next.state,
    from,
    JSON.stringify(events),
    JSON.stringify(vectors),
    surface,
  ]
}

function hitIn({ fields }: { fields: string }): Hit {
  const [key, json, seq, time, type, surface, unstored] = fields.split('\n')
  const header = headerOf({ header: json! })
  return {
    key: key!,
    header,
    sessionId: header.id,
    seq: Number(seq),
    time: Number(time),
    type: type!,
    surface: surface as Hit['surface'],
    unstoredText: unstored && (JSON.parse(unstored) as string),
  }
}

/** Full-text search inside the database, shared by every machine that uses it. */
export class PostgresIndex implements SearchIndex {
  readonly #server: Server
  readonly #tables: PostgresTables

  constructor(server: Server, tables: PostgresTables) {
    this.#server = server
    this.#tables = tables
  }

  async backlog(scope: Scope | undefined, currentState: string): Promise<SessionSnapshot[]> {
    const sql = `SELECT ${SESSION_COLUMNS} FROM $schema.sessions WHERE header IS NOT NULL AND`
    const isOlder = 'NOT starts_with((SELECT state FROM $schema.search_states WHERE session = key), $2)'
    // A tenant's search reads each of its sessions anyway. Any other would no longer cost only what has changed.
    const rows = await (scope?.tenant === undefined
      ? this.#server.select<SessionRow>(`${sql} NOT is_indexed AND tenant = coalesce($1, tenant)`, tenantIn(scope))
      : this.#server.select<SessionRow>(
          `${sql} tenant = $1 AND (NOT is_indexed OR ${isOlder})`,
          scope.tenant,
          currentState,
        ))
    return rows.map(snapshotOf)
  }

  async isReadOnly(): Promise<boolean> {
    return (await this.#server.select(`SELECT WHERE ${IS_WRITABLE}`)).length === 0
  }

  async sessions(which?: { ids: readonly string[]; scope?: Scope }): Promise<Map<string, IndexedSession>> {
    const sql = `
      SELECT id, incarnation, length::float8, tag::float8, is_indexed AS "isIndexed", state
      FROM $schema.sessions JOIN $schema.search_states ON session = key
      WHERE $1::text[] IS NULL OR id = ANY ($1) OR header IS NOT NULL AND tenant = $2`
    type Row = Prefix & { id: string; isIndexed: boolean; state: string }
    const rows = await this.#server.select<Row>(sql, which?.ids.filter(isStorableId), tenantIn(which?.scope))
    return new Map(rows.map((row) => [row.id, { revision: row.isIndexed ? revisionOf(row) : '', state: row.state }]))
  }

  /** One statement for each session, so that two indexers cannot deadlock. */
  async update(changes: readonly IndexChange[]): Promise<void> {
    const slots = new Semaphore(UPDATES_AT_ONCE)
    const sql = 'SELECT $schema.index_session($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)'
    const apply = (change: IndexChange): Promise<unknown> =>
      this.#server.run((query) => query(sql, ...valuesOf(change)), { isOptional: true })
    await Promise.all(changes.map((change) => slots.run(() => apply(change))))
  }

  /** A session's entries are deleted by the transaction that removes or replaces its log. */
  async remove(): Promise<void> {}

  /** The server's own vacuum, write-ahead log and backups decide when the bytes of deleted rows go. */
  async erase(): Promise<void> {}

  async search(search: IndexSearch): Promise<Candidate[]> {
    const hits = (await this.#rank(search)).filter(({ sessionId, seq }) => !search.skip(sessionId, seq))
    const events = await this.#eventsOf(hits.filter(({ unstoredText }) => unstoredText === undefined))
    return hits.flatMap(({ key, unstoredText, ...hit }) => {
      const content = unstoredText ?? events.get(`${key} ${hit.seq}`)
      return content === undefined ? [] : [{ ...hit, content }]
    })
  }

  discardIfDamaged(): boolean {
    return false
  }

  async close(): Promise<void> {}

  async #rank({
    clauses,
    scope,
    sessionIds,
    types,
    surfaces,
    seq,
    time,
    onePerSession,
    limit,
  }: IndexSearch): Promise<Hit[]> {
    // The longest phrase is likely to be the rarest.
    const needles = clauses.map((clause) => clause.map(needleOf)).sort((a, b) => b[0]!.length - a[0]!.length)
    const rows = await this.#server.select<{ fields: string }>(
      'SELECT * FROM $schema.search($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)',
      tenantIn(scope),
      needles.map(([first]) => first),
      needles.map(([, second]) => second),
      clauses.flatMap(queriesOf),
      sessionIds?.filter(isStorableId),
      types?.filter(isStorableId),
      surfaces,
      seq?.from,
      seq?.to,
      time?.from,
      time?.to,
      onePerSession,
      limit,
    )
    return rows.map(hitIn)
  }

  /** By the session's key and the seq. */
  async #eventsOf(hits: readonly Hit[]): Promise<Map<string, StorageRecord>> {
    const events = new Map<string, StorageRecord>()
    if (hits.length === 0) return events
    const [keys, seqs] = [hits.map(({ key }) => key), hits.map(({ seq }) => seq)]
    for (const { session, body } of await this.#server.query<{ session: string; body: Buffer }>(
      BATCHES_HOLDING,
      keys,
      seqs,
    )) {
      for (const record of this.#tables.decode([body], { skipChunks: true }) as Iterable<StorageRecord>)
        if (!isPackedRow(record)) events.set(`${session} ${record.seq}`, record)
    }
    return events
  }
}
