import type { Candidate, IndexChange, IndexedSession, IndexSearch, SearchIndex } from '../../contract/search-index.ts'
import { prefixOf } from '../rows/tables.ts'
import { textAt, textPages } from '../text-pages.ts'
import { hasPrefix, type Query, WITHOUT_SYNC } from './query.ts'
import type { Server } from './server.ts'
import { queriesOf, vectorsOf } from './text-search.ts'

/** The row lock makes a removal of the session wait for this transaction, so that its `erase` comes after it. */
async function lockIfCurrent(query: Query, { id, fingerprint }: IndexChange): Promise<boolean> {
  const { incarnation, length, tag } = prefixOf(fingerprint) ?? {}
  const sql = `SELECT FROM $schema.sessions s WHERE id = $1 AND ${hasPrefix('$2', '$3', '$4')} FOR KEY SHARE`
  return (await query(sql, id, incarnation, length, tag)).length > 0
}

async function applyChange(query: Query, change: IndexChange): Promise<void> {
  const { id, expected, next, from, documents, surface } = change
  if (!(await lockIfCurrent(query, change))) return
  const upsert = `
    INSERT INTO $schema.search_sessions AS s (id, revision, state) SELECT $1, $2, $3
    WHERE $4::text IS NULL OR EXISTS (SELECT FROM $schema.search_sessions WHERE id = $1)
    ON CONFLICT (id) DO UPDATE SET revision = $2, state = $3 WHERE s.state = $4
    RETURNING key, ${WITHOUT_SYNC}`
  const [found] = await query<{ key: string }>(upsert, id, next.revision, next.state, expected)
  if (!found) return
  const { key } = found
  if (expected !== undefined) {
    await query(
      `WITH pieces AS (DELETE FROM $schema.search_pieces WHERE session = $1 AND seq >= $2),
       pages AS (DELETE FROM $schema.search_pages WHERE session = $1 AND first_seq >= $2)
       DELETE FROM $schema.search_documents WHERE session = $1 AND seq >= $2`,
      key,
      from,
    )
  }
  for (const { documents: some, spans, body } of await textPages(documents)) {
    const rows = some.map(({ seq, type, time, surface: place }, index) => ({
      seq,
      type,
      time,
      surface: place,
      starts: spans[index]![0],
      ends: spans[index]![1],
    }))
    const pieces = some.flatMap(({ seq, terms }) => Array.from(vectorsOf(terms), (vector) => ({ seq, terms: vector })))
    await query(
      `WITH page AS (INSERT INTO $schema.search_pages VALUES ($1, $2, $3)),
       documents AS (
         INSERT INTO $schema.search_documents SELECT $1, seq, type, time, surface, $2, starts, ends
         FROM json_to_recordset($4) AS (seq bigint, type text, time bigint, surface text, starts integer, ends integer)
       )
       INSERT INTO $schema.search_pieces SELECT $1, seq, terms::tsvector FROM json_to_recordset($5) AS (seq bigint, terms text)`,
      key,
      some[0]!.seq,
      body,
      JSON.stringify(rows),
      JSON.stringify(pieces),
    )
  }
  if (!surface) return
  await query(
    `UPDATE $schema.search_documents SET surface = 'shadowed' WHERE session = $1 AND surface = 'current' AND seq <> ALL ($2)`,
    key,
    surface,
  )
}

/** Full-text search inside the database, shared by every machine that uses it. */
export class PostgresIndex implements SearchIndex {
  readonly isWithLogs = true
  readonly #server: Server

  constructor(server: Server) {
    this.#server = server
  }

  async sessions(id?: string): Promise<Map<string, IndexedSession>> {
    const sql = 'SELECT id, revision, state FROM $schema.search_sessions WHERE $1::text IS NULL OR id = $1'
    return new Map((await this.#server.select<IndexedSession & { id: string }>(sql, id)).map((row) => [row.id, row]))
  }

  /** A transaction each, so that two indexers never wait for each other's locks in a ring. */
  async update(changes: readonly IndexChange[]): Promise<void> {
    for (const change of changes)
      await this.#server.transaction((query) => applyChange(query, change), { isOptional: true })
  }

  async remove(ids: readonly string[]): Promise<void> {
    await this.#server.query('DELETE FROM $schema.search_sessions WHERE id = ANY ($1)', ids)
  }

  /** The server's own vacuum, write-ahead log and backups decide when the bytes of deleted rows go. */
  erase(ids: readonly string[]): Promise<void> {
    return this.remove(ids)
  }

  async search({
    clauses,
    sessionIds,
    types,
    surfaces,
    seq,
    time,
    onePerSession,
    limit,
    skip,
  }: IndexSearch): Promise<Candidate[]> {
    const sql = `
      WITH found AS (
        SELECT session, seq, sum(rank) AS matches FROM (
          SELECT p.session, p.seq, max(ts_rank(p.terms, q.text::tsquery)) AS rank
          FROM unnest($1::text[]) WITH ORDINALITY AS q (text, number) JOIN $schema.search_pieces p ON p.terms @@ q.text::tsquery
          WHERE $2::text[] IS NULL OR p.session IN (SELECT key FROM $schema.search_sessions WHERE id = ANY ($2))
          GROUP BY q.number, p.session, p.seq
        ) each_clause GROUP BY session, seq HAVING count(*) = cardinality($1)
      ), kept AS (
        SELECT ${onePerSession ? 'DISTINCT ON (session)' : ''} *, matches / ln(100 + ends - starts) AS rank FROM found JOIN $schema.search_documents USING (session, seq)
        WHERE ($3::text[] IS NULL OR type = ANY ($3)) AND ($4::text[] IS NULL OR surface = ANY ($4))
          AND ($5::float8 IS NULL OR seq BETWEEN $5 AND $6::float8) AND ($7::float8 IS NULL OR time BETWEEN $7 AND $8::float8)
        ORDER BY session, rank DESC, seq DESC
      )
      SELECT s.id AS "sessionId", session, seq::float8, type, time::float8, surface, page, starts, ends
      FROM kept JOIN $schema.search_sessions s ON s.key = session ORDER BY rank DESC, time DESC, s.id, seq DESC LIMIT $9`
    type Row = Omit<Candidate, 'text'> & { session: string; page: string; starts: number; ends: number }
    // No stored id or type has a NUL, and the server refuses a parameter with one.
    const storable = (texts: readonly string[] | undefined): string[] | undefined =>
      texts?.filter((text) => !text.includes('\0'))
    const values = [
      clauses.flatMap(queriesOf),
      storable(sessionIds),
      storable(types),
      surfaces,
      seq?.from,
      seq?.to,
      time?.from,
      time?.to,
      limit,
    ]
    const rows = (await this.#server.select<Row>(sql, ...values)).filter((row) => !skip(row.sessionId, row.seq))
    const pages = await this.#server.select<{ session: string; page: string; body: Buffer }>(
      'SELECT session, first_seq AS page, body FROM $schema.search_pages WHERE (session, first_seq) IN (SELECT * FROM unnest($1::bigint[], $2::bigint[]))',
      rows.map(({ session }) => session),
      rows.map(({ page }) => page),
    )
    return rows.flatMap(({ session, page, starts, ends, ...record }) => {
      const body = pages.find((each) => each.session === session && each.page === page)?.body
      return body ? [{ ...record, text: textAt(body, starts, ends) }] : []
    })
  }

  discardIfDamaged(): boolean {
    return false
  }

  async close(): Promise<void> {}
}
