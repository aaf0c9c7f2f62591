import type { Candidate, IndexSearch, Phrase } from '../../contract/search-index.ts'
import { tenantIn } from '../rows/tables.ts'
import { textOfPage } from './text-pages.ts'
import type { Database, Value } from './driver.ts'
import { storedList } from './fts-file.ts'

/**
 * FTS5 reads every tenant's list for a word, so a tenant with less text than this is quicker to scan, and costs the same
 * however many others there are.
 */
const MOST_SCANNED = { documents: 1000, bytes: 512 * 1024 }

interface Document extends Pick<Candidate, 'seq' | 'type' | 'time' | 'surface'> {
  readonly id: string
  readonly page: number
  readonly start: number
  readonly end: number
}

type Condition = readonly [sql: string, ...values: Value[]]

const DOCUMENT_COLUMNS = 's.id, d.seq, d.type, d.time, d.surface, d.page, d.start, d.end'

/** Terms hold only letters and digits, so quoting them is all the escaping that they need. */
const phraseOf = ({ terms, isPrefix }: Phrase): string => `"${terms.join(' ')}"${isPrefix ? '*' : ''}`

function filtersOf({ sessionIds, types, surfaces, seq, time }: IndexSearch): Condition[] {
  const filters: Condition[] = []
  const ofSessions = 'SELECT key FROM sessions WHERE id IN (SELECT value FROM json_each(?))'
  if (sessionIds) filters.push([`d.session IN (${ofSessions})`, storedList(sessionIds)])
  if (types) filters.push(['d.type IN (SELECT value FROM json_each(?))', storedList(types)])
  if (surfaces) filters.push(['d.surface IN (SELECT value FROM json_each(?))', JSON.stringify(surfaces)])
  if (seq) filters.push(['d.seq BETWEEN ? AND ?', seq.from, seq.to])
  if (time) filters.push(['d.time BETWEEN ? AND ?', time.from, time.to])
  return filters
}

const allOf = (conditions: readonly Condition[]): Condition => [
  conditions.map(([sql]) => sql).join(' AND '),
  ...conditions.flatMap(([, ...values]) => values),
]

function rankByIndex(database: Database, search: IndexSearch): Document[] {
  const { clauses, scope, onePerSession, limit } = search
  const conditions = filtersOf(search)
  conditions.unshift(['terms MATCH ?', clauses.map((clause) => `(${clause.map(phraseOf).join(' OR ')})`).join(' AND ')])
  if (scope) conditions.push(['d.session IN (SELECT key FROM sessions WHERE tenant = ?)', tenantIn(scope)])
  const [where, ...values] = allOf(conditions)
  // The lower the score, the better. Within a session, the later event wins a tie.
  const matches = `
    SELECT d.key, d.session, d.seq, d.time, bm25(terms) AS score FROM terms CROSS JOIN documents d ON d.key = terms.rowid
    WHERE ${where}`
  const chosen = onePerSession
    ? 'SELECT key, session, seq, time, score, min(score * (1 + seq * 1e-15)) FROM matches GROUP BY session'
    : 'SELECT * FROM matches'
  return database.all<Document>(
    `WITH matches AS MATERIALIZED (${matches}), best AS MATERIALIZED (
       SELECT m.key, s.id, m.score FROM (${chosen}) m JOIN sessions s ON s.key = m.session
       ORDER BY m.score, m.time DESC, s.id, m.seq DESC LIMIT ?
     )
     SELECT ${DOCUMENT_COLUMNS} FROM best s CROSS JOIN documents d ON d.key = s.key ORDER BY s.score, d.time DESC, s.id, d.seq DESC`,
    ...values,
    limit,
  )
}

/** Gives `undefined` unless the search is of a tenant with little text. */
function rankByScan(
  database: Database,
  search: IndexSearch,
  textOf: (document: Document) => string,
): Document[] | undefined {
  const tenant = search.scope?.tenant
  if (tenant === undefined) return undefined
  const [where, ...values] = allOf([['s.tenant = ?', tenant], ...filtersOf(search)])
  const sql = `SELECT ${DOCUMENT_COLUMNS} FROM sessions s CROSS JOIN documents d ON d.session = s.key WHERE ${where} LIMIT ?`
  const documents = database.all<Document>(sql, ...values, MOST_SCANNED.documents + 1)
  const bytes = documents.reduce((sum, { start, end }) => sum + end - start, 0)
  if (documents.length > MOST_SCANNED.documents || bytes > MOST_SCANNED.bytes) return undefined

  const ranked = documents
    .map((document) => ({ ...document, score: search.score(textOf(document)) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score || b.time - a.time || Number(a.id > b.id) - Number(a.id < b.id) || b.seq - a.seq)
  const sessions = new Set<string>()
  const isWanted = ({ id }: Document): boolean => !search.onePerSession || (!sessions.has(id) && !!sessions.add(id))
  return ranked.filter(isWanted).slice(0, search.limit)
}

export function findCandidates(database: Database, search: IndexSearch): Candidate[] {
  const pages = new Map<number, Buffer>()
  const textOf = ({ page, start, end }: Document): string => {
    const read = (): Buffer =>
      textOfPage(database.get<{ body: Uint8Array }>('SELECT body FROM pages WHERE key = ?', page)!.body)
    if (!pages.has(page)) pages.set(page, read())
    return pages.get(page)!.toString('utf8', start, end)
  }
  return (rankByScan(database, search, textOf) ?? rankByIndex(database, search)).flatMap((document) => {
    const { seq, time, surface } = document
    const [sessionId, type] = [JSON.parse(document.id) as string, JSON.parse(document.type) as string]
    return search.skip(sessionId, seq) ? [] : [{ sessionId, seq, type, time, surface, content: textOf(document) }]
  })
}
