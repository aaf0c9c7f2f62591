import type { DerivedCache } from '../../contract/derived-cache.ts'
import { prefixOf } from '../rows/tables.ts'
import type { Connection } from './connection.ts'
import type { Database } from './driver.ts'

export function cacheRows(connection: Connection): DerivedCache {
  const get = (database: Database, kind: string, id: string): unknown =>
    JSON.parse(
      database.get<{ value: string }>('SELECT value FROM notes WHERE id = ? AND kind = ?', id, kind)?.value ?? 'null',
    )
  const write = async (sql: string, ...values: string[]): Promise<void> =>
    void (await connection.write((database) => database.run(sql, ...values), { synced: false }))
  return {
    readNow: (kind, id) => connection.readNow((database) => get(database, kind, id)),
    read: async (kind, ids) => (await connection.read((database) => ids.map((id) => get(database, kind, id)))) ?? [],
    write: (kind, { header, revision }, value) =>
      write(
        'REPLACE INTO notes SELECT id, ?, ? FROM logs WHERE id = ? AND incarnation = ?',
        kind,
        JSON.stringify(value),
        header.id,
        prefixOf(revision)?.incarnation ?? '',
      ),
    clear: (id) => write('DELETE FROM notes WHERE id = ?', id),
  }
}
