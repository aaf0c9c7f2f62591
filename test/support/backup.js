import { execFileSync } from 'node:child_process'
import { cpSync, rmSync } from 'node:fs'
import { Database } from '../../src/backends/sqlite/driver.ts'
import { findProgram, sql } from './postgres.js'
import { scratch } from './stores.js'

function backUpFolder(root) {
  const copy = scratch()
  cpSync(root, copy, { recursive: true })
  return () => {
    rmSync(root, { recursive: true })
    cpSync(copy, root, { recursive: true })
  }
}

/** It restores the rows into the open file, as the `.restore` command does, and leaves the search index as it is. */
function backUpSqlite(path) {
  const copy = `${scratch()}/backup.db`
  const use = (work) => {
    const database = new Database(path)
    work(database)
    database.close()
  }
  use((database) => database.run('VACUUM INTO ?', copy))
  return () =>
    use((database) => {
      database.run('ATTACH ? AS backup', copy)
      const tables = database.all(
        `SELECT name FROM backup.sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'`,
      )
      database.transaction(() => {
        for (const { name } of tables)
          database.exec(`DELETE FROM main.${name}; INSERT INTO main.${name} SELECT * FROM backup.${name}`)
      })
    })
}

function backUpPostgres(location) {
  const [url, schema] = location.split('?schema=')
  const dump = execFileSync(findProgram('pg_dump'), ['-n', schema, url], { maxBuffer: 1 << 28 })
  return async () => {
    await sql(url, `DROP SCHEMA ${schema} CASCADE`)
    execFileSync(findProgram('psql'), ['-q', '-v', 'ON_ERROR_STOP=1', url], { input: dump })
  }
}

/** Backs up a store, and returns the function that restores it. */
export function backUp(location) {
  if (location.startsWith('postgres')) return backUpPostgres(location)
  return location.startsWith('sqlite:') ? backUpSqlite(location.slice('sqlite:'.length)) : backUpFolder(location)
}
