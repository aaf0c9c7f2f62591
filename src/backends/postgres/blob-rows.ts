import type { BlobShelf } from '../../store/backend.ts'
import type { Server } from './server.ts'

const DELETE_UNSHARED = `
  WITH released AS (DELETE FROM $schema.blob_holders WHERE holder = $1 RETURNING hash)
  DELETE FROM $schema.blobs b WHERE hash IN (SELECT hash FROM released)
    AND NOT EXISTS (SELECT FROM $schema.blob_holders h WHERE h.hash = b.hash AND holder <> $1)`

const DURABLY = `SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

export const blobRows = (server: Server): BlobShelf => ({
  put: (holder, hash, bytes) =>
    server.transaction(async (query) => {
      await query(DURABLY)
      await query('INSERT INTO $schema.blob_holders VALUES ($1, $2) ON CONFLICT DO NOTHING', holder, hash)
      await query('INSERT INTO $schema.blobs VALUES ($1, $2) ON CONFLICT DO NOTHING', hash, bytes)
    }),
  get: async (hash) =>
    (await server.query<{ bytes: Buffer }>('SELECT bytes FROM $schema.blobs WHERE hash = $1', hash))[0]?.bytes,
  heldBy: async (holder) =>
    (await server.query<{ hash: string }>('SELECT hash FROM $schema.blob_holders WHERE holder = $1', holder)).map(
      ({ hash }) => hash,
    ),
  release: (holder) =>
    server.transaction(async (query) => {
      // Waits out every put, each of which begins with this table.
      await query('LOCK $schema.blob_holders IN SHARE ROW EXCLUSIVE MODE')
      await query(DELETE_UNSHARED, holder)
    }),
})
