import { readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { frameEnd, MAGIC } from '../../src/backends/jsonl/frames.ts'
import { zstd } from '../../src/backends/zstd.ts'
import { sql } from './postgres.js'

/** Whether the text is in the bytes, or in any Zstandard frame that begins anywhere in them. */
function holds(bytes, text) {
  for (let start = bytes.indexOf(MAGIC); start >= 0; start = bytes.indexOf(MAGIC, start + 1)) {
    try {
      const end = frameEnd(bytes, start)
      if (
        zstd()
          .decompressStart(bytes.subarray(start, end > 0 ? end : undefined))
          .includes(text)
      )
        return true
    } catch {
      // These four bytes only look like the start of a frame.
    }
  }
  return bytes.includes(text)
}

async function tablesHolding(location, text) {
  const [url, schema] = location.split('?schema=')
  const { rows: tables } = await sql(url, `SELECT tablename FROM pg_tables WHERE schemaname = '${schema}'`)
  const found = []
  for (const { tablename } of tables) {
    const cells = (await sql(url, `SELECT * FROM ${schema}.${tablename}`)).rows.flatMap(Object.values)
    if (cells.some((cell) => holds(Buffer.isBuffer(cell) ? cell : Buffer.from(String(cell)), text)))
      found.push(tablename)
  }
  return found
}

/** The files of a store, or on PostgreSQL the tables, in which a text can still be found. */
export async function placesHolding(location, text) {
  if (location.startsWith('postgres')) return tablesHolding(location, text)
  const folder = location.startsWith('sqlite:') ? dirname(location.slice('sqlite:'.length)) : location
  return readdirSync(folder, { recursive: true }).filter((name) => {
    const path = join(folder, name)
    return statSync(path).isFile() && holds(readFileSync(path), text)
  })
}
