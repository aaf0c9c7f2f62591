import type { BlobShelf } from '../../store/backend.ts'
import type { Connection } from './connection.ts'

const DELETE_UNSHARED = `
  DELETE FROM blobs WHERE hash IN (SELECT hash FROM blob_holders WHERE holder = ?)
    AND NOT EXISTS (SELECT 1 FROM blob_holders h WHERE h.hash = blobs.hash AND holder <> ?)`

export const blobRows = (connection: Connection): BlobShelf => ({
  put: (holder, hash, bytes) =>
    connection.write(
      (database) => {
        database.run('INSERT OR IGNORE INTO blobs VALUES (?, ?)', hash, bytes)
        database.run('INSERT OR IGNORE INTO blob_holders VALUES (?, ?)', holder, hash)
      },
      { synced: true },
    ),
  async get(hash) {
    const row = await connection.read((database) =>
      database.get<{ bytes: Uint8Array | null }>('SELECT bytes FROM blobs WHERE hash = ?', hash),
    )
    return row && Buffer.from(row.bytes ?? [])
  },
  async heldBy(holder) {
    const rows = await connection.read((database) =>
      database.all<{ hash: string }>('SELECT hash FROM blob_holders WHERE holder = ?', holder),
    )
    return rows?.map(({ hash }) => hash) ?? []
  },
  release: (holder) =>
    connection.write(
      (database) => {
        database.run(DELETE_UNSHARED, holder, holder)
        database.run('DELETE FROM blob_holders WHERE holder = ?', holder)
      },
      { synced: true },
    ),
})
