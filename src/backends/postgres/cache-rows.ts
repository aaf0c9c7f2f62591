import type { DerivedCache } from '../../contract/derived-cache.ts'
import { keepRecent } from '../../store/recent.ts'
import { prefixOf } from '../rows/tables.ts'
import { WITHOUT_SYNC } from './query.ts'
import type { Server } from './server.ts'

const REMEMBERED_SESSIONS = 1000

/** The latest values are remembered too, for the calls that cannot wait. */
export function cacheRows(server: Server): DerivedCache {
  const remembered = new Map<string, Map<string, unknown>>()
  function remember(kind: string, id: string, value: unknown): unknown {
    keepRecent(remembered, id, remembered.get(id) ?? new Map(), REMEMBERED_SESSIONS).set(kind, value)
    return value
  }
  return {
    readNow: (kind, id) => remembered.get(id)?.get(kind),
    async read(kind, ids) {
      const rows = await server.select<{ id: string; value: string }>(
        'SELECT id, value FROM $schema.notes WHERE kind = $1 AND id = ANY ($2)',
        kind,
        ids,
      )
      const values = new Map(rows.map(({ id, value }) => [id, JSON.parse(value) as unknown]))
      return ids.map((id) => remember(kind, id, values.get(id)))
    },
    async write(kind, { header: { id }, revision }, value) {
      const sql = `
        INSERT INTO $schema.notes SELECT id, $2, $3 FROM $schema.sessions WHERE id = $1 AND incarnation = $4 FOR KEY SHARE
        ON CONFLICT (id, kind) DO UPDATE SET value = $3 RETURNING ${WITHOUT_SYNC}`
      const values = [id, kind, JSON.stringify(remember(kind, id, value)), prefixOf(revision)?.incarnation]
      const written = await server.run((query) => query(sql, ...values), { isOptional: true })
      if (written.length === 0) remembered.delete(id)
    },
    async clear(id) {
      remembered.delete(id)
      await server.query('DELETE FROM $schema.notes WHERE id = $1', id)
    },
  }
}
