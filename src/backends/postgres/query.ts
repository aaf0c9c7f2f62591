/** Runs one statement, in which `$schema` stands for the store's schema. */
export type Query = <Row>(sql: string, ...values: unknown[]) => Promise<Row[]>

/** An expression that makes the transaction commit without waiting for the disk, which derived data can afford. */
export const WITHOUT_SYNC = `set_config('synchronous_commit', 'off', true)`

/** A query that makes the transaction wait for the disk, even on a server whose default is not to. */
export const WITH_SYNC = `SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

/** A condition: the log of the session's row `s` begins with this prefix. The arguments are SQL expressions. */
export const hasPrefix = (incarnation: string, length: string, tag: string): string => `
  s.incarnation = ${incarnation} AND (${length}::bigint = 0
    OR EXISTS (SELECT FROM $schema.batches last WHERE last.session = s.key AND last.end_seq = ${length} AND last.tag = ${tag}))`
