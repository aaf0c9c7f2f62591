// Backs up a store as its operator would. Each function resolves to the one that restores that backup.
import { copyFileSync, cpSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { Database } from '../../../src/backends/sqlite/driver.ts'
import { runClient, schemaOf } from '../postgres.js'

export const BACK_UP = {
  async files(root, folder) {
    const backup = join(folder, 'tree')
    rmSync(backup, { recursive: true, force: true })
    cpSync(root, backup, { recursive: true })
    return async () => {
      rmSync(root, { recursive: true })
      cpSync(backup, root, { recursive: true })
    }
  },

  /** The search index is left out, so that after a restore it is newer than the logs. */
  async sqlite(location, folder) {
    const [path, backup] = [location.slice('sqlite:'.length), join(folder, 'backup.db')]
    rmSync(backup, { force: true })
    const database = new Database(path)
    database.exec(`PRAGMA busy_timeout = 60000; VACUUM INTO '${backup}'`)
    database.close()
    return async () => {
      for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix, { force: true })
      copyFileSync(backup, path)
    }
  },

  async postgres(url, folder) {
    const [schema, backup] = [schemaOf(url), join(folder, 'backup.sql')]
    await runClient('pg_dump', url, '--no-sync', '-n', schema, '-f', backup)
    const drop = `DROP SCHEMA ${schema} CASCADE`
    return () => runClient('psql', url, '-X', '-1', '-v', 'ON_ERROR_STOP=1', '-c', drop, '-f', backup)
  },
}
