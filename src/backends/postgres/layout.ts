import { codeOf, messageOf, SessionFormatUnsupportedError } from '../../events/errors.ts'
import { LAYOUT_1 } from './layout-1.ts'
import { LAYOUT_2 } from './layout-2.ts'
import { LAYOUT_2_SEARCH } from './layout-2-search.ts'
import type { Query } from './query.ts'

/** Each entry runs once, in order, in the transaction that records it. Never edit one that was released: add another. */
const MIGRATIONS = [LAYOUT_1, LAYOUT_2 + LAYOUT_2_SEARCH]
export const LAYOUT_VERSION = MIGRATIONS.length

const UNDEFINED_TABLE = '42P01'
const NOT_ALLOWED = '42501'
const ENCODING = `current_setting('server_encoding') AS encoding`

const refusal = (reason: string, name: string): Error =>
  new SessionFormatUnsupportedError(reason, { kind: 'postgres', path: name })

/** The layout of the schema, or 0 if there is none. A database that this release cannot use is refused. */
export async function layoutOf(query: Query, name: string): Promise<number> {
  type Row = { version: number; encoding: string }
  const [{ version, encoding }] = (await query<Row>(
    `SELECT coalesce(max(version), 0) AS version, ${ENCODING} FROM $schema.turnlog_migrations`,
  ).catch((error: unknown) =>
    codeOf(error) === UNDEFINED_TABLE ? query<Row>(`SELECT 0 AS version, ${ENCODING}`) : Promise.reject(error),
  )) as [Row]
  if (encoding !== 'UTF8')
    throw refusal(
      `the database's encoding is ${encoding}, which cannot hold all text; create one with ENCODING 'UTF8'`,
      name,
    )
  if (version > LAYOUT_VERSION)
    throw refusal(`the schema has layout ${version}, and this release knows ${LAYOUT_VERSION}; upgrade turnlog`, name)
  return version
}

/** Makes the schema or brings it to today's layout. Run it in a transaction. It is safe from several processes at once. */
export async function migrate(query: Query, schema: string, name: string): Promise<void> {
  await query('SELECT pg_advisory_xact_lock(hashtext($1))', `turnlog "${schema}"`)
  try {
    // A role may own a schema that it has no right to create.
    if ((await query('SELECT FROM pg_namespace WHERE nspname = $1', schema)).length === 0)
      await query('CREATE SCHEMA $schema')
    await query('CREATE TABLE IF NOT EXISTS $schema.turnlog_migrations (version integer PRIMARY KEY)')
    for (let version = await layoutOf(query, name); version < LAYOUT_VERSION; version++) {
      await query(MIGRATIONS[version]!)
      await query('INSERT INTO $schema.turnlog_migrations VALUES ($1)', version + 1)
    }
  } catch (error) {
    if (codeOf(error) !== NOT_ALLOWED) throw error
    const message = `${messageOf(error)}. The schema has to be made or migrated: use it once as a role that may do that`
    throw Object.assign(new Error(message), { code: NOT_ALLOWED })
  }
}
