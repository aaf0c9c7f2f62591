// Finds the words that a store holds anywhere, in use or not: in any file or row, and in any Zstandard frame in those.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { unzip } from '../files.js'
import { schemaOf, sql } from '../postgres.js'
import { marksIn } from './content.js'

const FRAME_MAGIC = Buffer.from('28b52ffd', 'hex')
const PAGE_BYTES = 4096
const WAL_HEADER_BYTES = 32
const WAL_FRAME_HEADER_BYTES = 24

function* frameStarts(bytes) {
  for (let at = bytes.indexOf(FRAME_MAGIC); at >= 0; at = bytes.indexOf(FRAME_MAGIC, at + 1)) yield at
}

/** The text of the frame with which the bytes begin, or nothing if it is not whole. */
function textOfFrame(bytes) {
  try {
    const flags = bytes[4]
    const isOneSegment = (flags >> 5) & 1
    let end = 6 - isOneSegment + [isOneSegment, 2, 4, 8][flags >> 6]
    for (let isLast = false; !isLast;) {
      const block = bytes.readUIntLE(end, 3)
      end += 3 + (((block >> 1) & 3) === 1 ? 1 : block >> 3)
      isLast = (block & 1) === 1
    }
    return unzip(bytes.subarray(0, end + (flags & 4)))
  } catch {
    return ''
  }
}

const textsIn = (bytes) => [
  bytes.toString('latin1'),
  ...Array.from(frameStarts(bytes), (at) => textOfFrame(bytes.subarray(at))),
]

/** Every page of a SQLite database and of its write-ahead log, oldest first, each with its number. */
function* pagesOf(database, wal = Buffer.alloc(0)) {
  for (let at = 0; at < database.length; at += PAGE_BYTES)
    yield [at / PAGE_BYTES + 1, database.subarray(at, at + PAGE_BYTES)]
  const size = WAL_FRAME_HEADER_BYTES + PAGE_BYTES
  for (let at = WAL_HEADER_BYTES; at + size <= wal.length; at += size)
    yield [wal.readUInt32BE(at), wal.subarray(at + WAL_FRAME_HEADER_BYTES, at + size)]
}

/**
 * SQLite cuts a long value, and goes on in a chain of pages that each begin with the number of the next. No cell says
 * where a deleted value was cut, so this tries every place after the start of a frame that could be a page's number.
 */
function* textsAcrossPages(database, wal) {
  const pages = [...pagesOf(database, wal)]
  const newest = new Map(pages)
  for (const [, page] of pages) {
    for (const start of frameStarts(page)) {
      if (textOfFrame(page.subarray(start))) continue
      for (let cut = start; cut + 4 <= page.length; cut++) {
        const chain = new Set()
        for (
          let next = newest.get(page.readUInt32BE(cut));
          next && !chain.has(next);
          next = newest.get(next.readUInt32BE(0))
        )
          chain.add(next)
        if (chain.size > 0)
          yield textOfFrame(
            Buffer.concat([page.subarray(start, cut), ...Array.from(chain, (each) => each.subarray(4))]),
          )
      }
    }
  }
}

/** Node 20 closes a database late, and then its log moves into its file and goes. So the log is read before the file. */
function* textsInFiles(folder) {
  const files = new Map()
  for (const name of readdirSync(folder, { recursive: true }).toSorted().toReversed()) {
    try {
      files.set(name, readFileSync(join(folder, name)))
    } catch (error) {
      if (error.code !== 'EISDIR' && error.code !== 'ENOENT') throw error
    }
  }
  for (const [name, bytes] of files) {
    const isDatabase = bytes.toString('latin1', 0, 6) === 'SQLite'
    for (const text of [...textsIn(bytes), ...(isDatabase ? textsAcrossPages(bytes, files.get(`${name}-wal`)) : [])])
      yield [name, text]
  }
}

async function textsInRows(url) {
  const schema = schemaOf(url)
  const { rows: tables } = await sql(url, `SELECT tablename FROM pg_tables WHERE schemaname = '${schema}'`)
  if (tables.length === 0) return []
  const results = await sql(url, tables.map(({ tablename }) => `TABLE ${schema}.${tablename}`).join(';'))
  return results.flatMap(({ rows }, index) =>
    rows
      .flatMap(Object.values)
      .flatMap((value) => (Buffer.isBuffer(value) ? textsIn(value) : String(value)))
      .map((text) => [tables[index].tablename, text]),
  )
}

/** For each word, the files or tables that hold it. */
export async function tracesIn(location) {
  const texts = location.startsWith('postgres:')
    ? await textsInRows(location)
    : textsInFiles(location.startsWith('sqlite:') ? dirname(dirname(location.slice('sqlite:'.length))) : location)
  const traces = new Map()
  for (const [place, text] of texts)
    for (const word of marksIn(text)) traces.set(word, (traces.get(word) ?? new Set()).add(place))
  return traces
}
