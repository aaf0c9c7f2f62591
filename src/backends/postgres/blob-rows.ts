import type { BlobStore } from '../../contract/blob-store.ts'
import { type Query, WITH_SYNC } from './query.ts'
import type { Server } from './server.ts'

const DELETE_UNSHARED = `
  WITH released AS (DELETE FROM $schema.blob_holders WHERE holder = ANY ($1) RETURNING hash)
  DELETE FROM $schema.blobs b WHERE hash IN (SELECT hash FROM released)
    AND NOT EXISTS (SELECT FROM $schema.blob_holders h WHERE h.hash = b.hash AND holder <> ALL ($1))`

const ADD_REFERENCES = `
  INSERT INTO $schema.blob_holders SELECT $1, hash FROM $schema.blobs WHERE hash = ANY ($2) ON CONFLICT DO NOTHING`

const MOVE_REFERENCES = `
  WITH moved AS (DELETE FROM $schema.blob_holders WHERE holder = $1 AND hash <> ALL ($3) RETURNING hash)
  INSERT INTO $schema.blob_holders SELECT $2, hash FROM moved ON CONFLICT DO NOTHING`

export function blobRows(server: Server): BlobStore {
  const durably = (write: (query: Query) => Promise<unknown>): Promise<void> =>
    server.transaction(async (query) => {
      await query(WITH_SYNC)
      await write(query)
    })
  return {
    put: (owner, hash, bytes) =>
      durably(async (query) => {
        await query('INSERT INTO $schema.blob_holders VALUES ($1, $2) ON CONFLICT DO NOTHING', owner, hash)
        await query('INSERT INTO $schema.blobs VALUES ($1, $2) ON CONFLICT DO NOTHING', hash, bytes)
      }),
    get: async (hash) =>
      (await server.select<{ bytes: Buffer }>('SELECT bytes FROM $schema.blobs WHERE hash = $1', hash))[0]?.bytes,
    referencesOf: async (owner) =>
      (await server.select<{ hash: string }>('SELECT hash FROM $schema.blob_holders WHERE holder = $1', owner)).map(
        ({ hash }) => hash,
      ),
    async ownersWith(prefix, hash) {
      const range = [prefix.padEnd(64, '0'), prefix.padEnd(64, 'f')]
      const inRange = 'FROM $schema.blob_holders WHERE holder BETWEEN $1 AND $2'
      const rows = await (hash === undefined
        ? server.select<{ holder: string }>(`SELECT DISTINCT holder ${inRange}`, ...range)
        : server.select<{ holder: string }>(`SELECT holder ${inRange} AND hash = $3 LIMIT 1`, ...range, hash))
      return rows.map(({ holder }) => holder)
    },
    addReferences: (owner, hashes) => durably((query) => query(ADD_REFERENCES, owner, hashes)),
    moveReferences: (from, to, kept) => durably((query) => query(MOVE_REFERENCES, from, to, kept)),
    release: (owners) =>
      durably(async (query) => {
        // This waits for every other change, each of which begins by writing to this table.
        await query('LOCK $schema.blob_holders IN SHARE ROW EXCLUSIVE MODE')
        await query(DELETE_UNSHARED, owners)
      }),
  }
}
