import type { NoteKind, Notes } from '../../store/backend.ts'
import { Connection } from './connection.ts'
import type { Database } from './driver.ts'

export function noteRows(connection: Connection): Notes {
  const get = (database: Database, kind: NoteKind, id: string): unknown =>
    JSON.parse(
      database.get<{ value: string }>('SELECT value FROM notes WHERE id = ? AND kind = ?', id, kind)?.value ?? 'null',
    )
  return {
    readNow: (kind, id) => connection.readNow((database) => get(database, kind, id)),
    read: async (kind, ids) => (await connection.read((database) => ids.map((id) => get(database, kind, id)))) ?? [],
    async write(kind, id, value) {
      const sql = 'REPLACE INTO notes SELECT id, ?, ? FROM sessions WHERE id = ?'
      await connection.write((database) => database.run(sql, kind, JSON.stringify(value), id), { synced: false })
    },
  }
}
