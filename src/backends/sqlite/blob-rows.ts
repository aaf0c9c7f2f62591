import type { BlobStore } from '../../contract/blob-store.ts'
import type { Connection } from './connection.ts'
import type { Database } from './driver.ts'

const DELETE_UNSHARED = `
  DELETE FROM blobs WHERE hash IN (SELECT hash FROM blob_holders WHERE holder = ?)
    AND NOT EXISTS (SELECT 1 FROM blob_holders h WHERE h.hash = blobs.hash AND holder <> ?)`
const ADD_REFERENCE = 'INSERT OR IGNORE INTO blob_holders SELECT ?, hash FROM blobs WHERE hash = ?'
const MOVE_REFERENCES =
  'UPDATE OR REPLACE blob_holders SET holder = ? WHERE holder = ? AND hash NOT IN (SELECT value FROM json_each(?))'

export function blobRows(connection: Connection): BlobStore {
  const durably = (write: (database: Database) => void): Promise<void> => connection.write(write, { synced: true })
  return {
    put: (owner, hash, bytes) =>
      durably((database) => {
        database.run('INSERT OR IGNORE INTO blobs VALUES (?, ?)', hash, bytes)
        database.run(ADD_REFERENCE, owner, hash)
      }),
    async get(hash) {
      const row = await connection.read((database) =>
        database.get<{ bytes: Uint8Array | null }>('SELECT bytes FROM blobs WHERE hash = ?', hash),
      )
      return row && Buffer.from(row.bytes ?? [])
    },
    async referencesOf(owner) {
      const rows = await connection.read((database) =>
        database.all<{ hash: string }>('SELECT hash FROM blob_holders WHERE holder = ?', owner),
      )
      return rows?.map(({ hash }) => hash) ?? []
    },
    async ownersWith(prefix, hash) {
      const range = [prefix, `${prefix}g`]
      const rows = await connection.read((database) =>
        hash === undefined
          ? database.all<{ holder: string }>(
              'SELECT DISTINCT holder FROM blob_holders WHERE holder BETWEEN ? AND ?',
              ...range,
            )
          : database.all<{ holder: string }>(
              'SELECT holder FROM blob_holders WHERE hash = ? AND holder BETWEEN ? AND ? LIMIT 1',
              hash,
              ...range,
            ),
      )
      return rows?.map(({ holder }) => holder) ?? []
    },
    addReferences: (owner, hashes) =>
      durably((database) => {
        for (const hash of hashes) database.run(ADD_REFERENCE, owner, hash)
      }),
    moveReferences: (from, to, kept) =>
      durably((database) => database.run(MOVE_REFERENCES, to, from, JSON.stringify(kept))),
    release: (owners) =>
      durably((database) => {
        for (const owner of owners) {
          database.run(DELETE_UNSHARED, owner, owner)
          database.run('DELETE FROM blob_holders WHERE holder = ?', owner)
        }
      }),
  }
}
