import { SessionFormatUnsupportedError } from '../../events/errors.ts'
import { UNSUMMARISED } from '../rows/tables.ts'
import { type Database, resultCodeOf, SQLITE } from './driver.ts'

/** "TLOG" */
const APPLICATION_ID = 0x544c4f47

const MEMBER = `
  CASE r.value ->> 'type'
    WHEN 'text-chunks' THEN json_object('type', 'text-delta', 'index', r.value -> '$.data.index', 'text', r.value -> m.fullkey)
    WHEN 'reasoning-chunks' THEN json_object('type', 'reasoning-delta', 'index', r.value -> '$.data.index', 'text', r.value -> m.fullkey)
    ELSE json_patch('{}', json_object('type', 'tool-call-delta', 'index', r.value -> '$.data.index', 'id', r.value -> '$.data.id',
      'name', r.value -> '$.data.name', 'argumentsDelta', r.value -> m.fullkey))
  END`

/** A row holds a whole batch as a JSON array of records. The view `events` unpacks them for SQL users. */
const LAYOUT_1 = `
  CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, header TEXT NOT NULL,
    incarnation TEXT NOT NULL, length INTEGER NOT NULL, size INTEGER NOT NULL
  );
  CREATE TABLE batches (position INTEGER PRIMARY KEY, first_seq INTEGER NOT NULL, records TEXT NOT NULL);
  CREATE TABLE checkpoints (session INTEGER PRIMARY KEY, seq INTEGER NOT NULL, stamp TEXT NOT NULL, state TEXT NOT NULL);
  CREATE TABLE surfaces (key INTEGER PRIMARY KEY, session INTEGER NOT NULL, seq INTEGER NOT NULL, nodes BLOB NOT NULL);
  CREATE INDEX surfaces_by_session ON surfaces (session);
  CREATE TABLE notes (id TEXT NOT NULL, kind TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (id, kind));
  CREATE TABLE blobs (hash TEXT PRIMARY KEY, bytes BLOB);
  CREATE TABLE blob_holders (holder TEXT NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (holder, hash)) WITHOUT ROWID;
  CREATE INDEX blob_holders_by_hash ON blob_holders (hash);
  CREATE VIEW events (session_id, seq, type, time, data, source_event_seqs, surface_op, ignorable) AS
    SELECT s.id,
      coalesce(r.value ->> 'seq', (r.value ->> 'seq0') + m.key),
      iif(m.key IS NULL, r.value ->> 'type', 'assistant/chunk'),
      coalesce(r.value ->> 'time',
        (r.value ->> 'time0') + (SELECT coalesce(sum(gap.value), 0) FROM json_each(r.value, '$.data.dt') gap WHERE gap.key < m.key)),
      iif(m.key IS NULL, r.value -> 'data',
        json_object('turn', r.value -> '$.data.turn', 'step', r.value -> '$.data.step', 'chunk', json(${MEMBER}))),
      r.value -> 'sourceEventSeqs', r.value -> 'surfaceOp', r.value ->> 'ignorable'
    FROM sessions s
    JOIN batches b ON b.position BETWEEN s.key << 32 AND (s.key << 32) + s.length
    JOIN json_each(b.records) r
    LEFT JOIN json_each(iif(r.value ->> 'seq0' IS NULL, '{}', r.value),
      iif(r.value ->> 'type' = 'tool-call-chunks', '$.data.args', '$.data.texts')) m;
  PRAGMA application_id = ${APPLICATION_ID};`

const refuseOldRelease = (action: string): string => `
  CREATE TRIGGER refuse_${action} INSTEAD OF ${action} ON sessions
  BEGIN SELECT RAISE(ABORT, 'a newer release has migrated this store; upgrade turnlog in this process'); END;`

/** A process of layout 1 may still be running. It finds a view under its table's old name, which refuses every write. */
const LAYOUT_2 = `
  ALTER TABLE sessions RENAME TO logs;
  ALTER TABLE logs ADD tag INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE logs ADD tenant TEXT NOT NULL DEFAULT '';
  ALTER TABLE logs ADD last_activity INTEGER NOT NULL DEFAULT ${UNSUMMARISED};
  ALTER TABLE logs ADD in_turn INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE logs ADD unfinished_turn INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE logs ADD labels TEXT;
  ALTER TABLE logs ADD summary TEXT;
  CREATE INDEX logs_by_activity ON logs (last_activity, id);
  CREATE INDEX logs_by_tenant ON logs (tenant, last_activity, id);
  CREATE INDEX logs_unfinished ON logs (id) WHERE unfinished_turn > 0;
  CREATE INDEX logs_with_parent ON logs (tenant) WHERE header ->> 'parentSession' IS NOT NULL;
  ALTER TABLE batches ADD tag INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE batches ADD turns INTEGER NOT NULL DEFAULT 1;
  DROP INDEX blob_holders_by_hash;
  CREATE INDEX blob_holders_by_hash ON blob_holders (hash, holder);
  CREATE TABLE intents (token TEXT PRIMARY KEY, kind TEXT NOT NULL, id TEXT NOT NULL, tenant_key TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE letters (token TEXT PRIMARY KEY, id TEXT NOT NULL, body TEXT NOT NULL) WITHOUT ROWID;
  CREATE VIEW sessions AS SELECT key, id, header, incarnation, length, size FROM logs;
  ${['insert', 'update', 'delete'].map(refuseOldRelease).join('')}`

/** Each entry runs once, in order. Never edit one that was released: add another. */
const MIGRATIONS = [LAYOUT_1, LAYOUT_2]
export const LAYOUT_VERSION = MIGRATIONS.length

/** For each older layout, temporary views that hide its tables behind today's, so that a read-only file still opens. */
const READ_ONLY_VIEWS: Readonly<Record<number, string>> = {
  1: `
    CREATE TEMP VIEW logs AS
      SELECT *, 0 AS tag, '' AS tenant, ${UNSUMMARISED} AS last_activity, 0 AS in_turn, 0 AS unfinished_turn,
        NULL AS labels, NULL AS summary FROM main.sessions;
    CREATE TEMP VIEW batches AS SELECT *, 0 AS tag, 1 AS turns FROM main.batches;
    CREATE TEMP VIEW intents AS SELECT '' AS token, '' AS kind, '' AS id, '' AS tenant_key WHERE false;
    CREATE TEMP VIEW letters AS SELECT '' AS token, '' AS id, '' AS body WHERE false;`,
}

/** The layout of the database, or 0 if it is empty. Any other program's is refused before anything is written. */
export function layoutOf(database: Database, path: string): number {
  const refusal = (reason: string): Error => new SessionFormatUnsupportedError(reason, { kind: 'sqlite', path })
  try {
    const { id, version, tables } = database.get<{ id: number; version: number; tables: number }>(
      'SELECT application_id AS id, user_version AS version, (SELECT count(*) FROM sqlite_schema) AS tables FROM pragma_application_id, pragma_user_version',
    )!
    if (id === 0 && version === 0 && tables === 0) return 0
    if (id !== APPLICATION_ID) throw refusal('this database belongs to another program; give turnlog a file of its own')
    if (version < 1 || version > LAYOUT_VERSION)
      throw refusal(`the database has layout ${version}, and this release knows ${LAYOUT_VERSION}; upgrade turnlog`)
    return version
  } catch (error) {
    throw resultCodeOf(error) === SQLITE.NOTADB ? refusal('this file is not a SQLite database') : error
  }
}

/** Brings the database to today's layout in one transaction, which is safe from several processes at once. */
export function migrate(database: Database, path: string): void {
  database.transaction(() => {
    for (const migration of MIGRATIONS.slice(layoutOf(database, path))) database.exec(migration)
    database.exec(`PRAGMA user_version = ${LAYOUT_VERSION}`)
  })
}

/** Makes a database of an older layout readable: by migrating it, or through views if it cannot be written. */
export function upgradeForReading(database: Database, path: string, layout: number): void {
  try {
    migrate(database, path)
  } catch (error) {
    if (resultCodeOf(error) !== SQLITE.READONLY) throw error
    database.exec(READ_ONLY_VIEWS[layout]!)
  }
}
