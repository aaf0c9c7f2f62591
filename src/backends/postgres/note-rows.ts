import type { Notes } from '../../store/backend.ts'
import { keepRecent } from '../../store/recent.ts'
import { Server } from './server.ts'

const REMEMBERED_NOTES = 1000

/** The latest notes are remembered too, for the calls that cannot wait. */
export function noteRows({ query }: Server): Notes {
  const remembered = new Map<string, unknown>()
  const remember = (key: string, value: unknown): unknown => keepRecent(remembered, key, value, REMEMBERED_NOTES)
  return {
    readNow: (kind, id) => remembered.get(`${kind} ${id}`),
    async read(kind, ids) {
      const rows = await query<{ id: string; value: string }>(
        'SELECT id, value FROM $schema.notes WHERE kind = $1 AND id = ANY ($2)',
        kind,
        ids,
      )
      const values = new Map(rows.map(({ id, value }) => [id, JSON.parse(value) as unknown]))
      return ids.map((id) => remember(`${kind} ${id}`, values.get(id)))
    },
    async write(kind, id, value) {
      const sql = `
        INSERT INTO $schema.notes SELECT id, $2, $3 FROM $schema.sessions WHERE id = $1
        ON CONFLICT (id, kind) DO UPDATE SET value = $3 RETURNING set_config('synchronous_commit', 'off', true)`
      await query(sql, id, kind, JSON.stringify(remember(`${kind} ${id}`, value)))
    },
  }
}
