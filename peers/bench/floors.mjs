// The bare I/O or parsing that each job cannot do without, on one thread, with no checks or bookkeeping.
import fs from 'node:fs'
import { promisify } from 'node:util'
import zlib from 'node:zlib'
import { packChunkRuns } from '../../dist/index.js'
import { frameEnd } from '../../src/backends/jsonl/frames.ts'
import { inputOf, peakMegabytes, stopwatch } from './jobs.mjs'

const sync = promisify(fs.fdatasync)
const logIn = (root, id = 's') => `${root}/--work--/${id}/session.jsonl.zstd`

function parseAll(bytes) {
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    while (end < bytes.length && end - start < 65_536) end = frameEnd(bytes, end)
    const text = zlib.zstdDecompressSync(bytes.subarray(start, end), { chunkSize: 1 << 18 }).toString()
    for (const line of text.split('\n')) if (line) JSON.parse(line)
  }
}

function checksum(path) {
  const fd = fs.openSync(path)
  const bytes = Buffer.allocUnsafe(1 << 20)
  for (let length; (length = fs.readSync(fd, bytes));) zlib.crc32(bytes.subarray(0, length))
}

/** Reads and parses the messages; first, if the log cannot be taken on trust, checksums or parses all of it. */
function resume({ root, derived }) {
  const elapsed = stopwatch()
  if (derived === 'none') parseAll(fs.readFileSync(logIn(root)))
  else {
    if (derived === 'stale') checksum(logIn(root))
    for (const line of fs.readFileSync(`${root}/.turnlog/sessions/s/surface`, 'latin1').split('\n'))
      if (line) JSON.parse(line)
  }
  return { time: elapsed(), memory: peakMegabytes() }
}

/** For each event, the time and three small frozen objects. */
function append(settings) {
  const events = inputOf(settings)
  const elapsed = stopwatch()
  let last
  for (const { type, data } of events) {
    const chunk = Object.freeze({ text: data.chunk?.text })
    last = Object.freeze({ type, time: Date.now(), data: Object.freeze({ turn: data.turn, chunk }) })
  }
  return { time: elapsed(), last }
}

async function record({ root }) {
  fs.mkdirSync(root)
  const fd = fs.openSync(`${root}/log`, 'a')
  const bytes = Buffer.alloc(400, 1)
  const elapsed = stopwatch()
  for (let write = 0; write < 1000; write++) {
    fs.writeSync(fd, bytes)
    await sync(fd)
  }
  return { time: elapsed() / 1000 }
}

async function fork({ root }) {
  const elapsed = stopwatch()
  fs.copyFileSync(logIn(root), `${root}/copy`)
  await sync(fs.openSync(`${root}/copy`, 'r+'))
  return { flushed: elapsed() }
}

function list({ root }) {
  const elapsed = stopwatch()
  for (const id of fs.readdirSync(`${root}/--work--`)) fs.statSync(logIn(root, id))
  return { time: elapsed() }
}

/** Parses the frames in the last 4 KiB, which hold about 100 events. */
function readTail({ root }) {
  const elapsed = stopwatch()
  const fd = fs.openSync(logIn(root))
  const bytes = Buffer.alloc(4096)
  fs.readSync(fd, bytes, 0, bytes.length, fs.fstatSync(fd).size - bytes.length)
  parseAll(bytes.subarray(bytes.indexOf('28b52ffd', 0, 'hex')))
  return { time: elapsed() }
}

/** The rows that a job's flushes would commit: one for each batch, or with `rowPerEvent`, for each event. */
function rowsOf(settings) {
  const commits = [[]]
  for (const [seq, { type, data, opts, flush }] of inputOf(settings).entries()) {
    commits.at(-1).push({ type, seq, time: Date.now() + seq, data, ...opts })
    if (flush) commits.push([])
  }
  const filled = commits.filter((events) => events.length > 0)
  return filled.map((events) =>
    (settings.rowPerEvent ? events : [packChunkRuns(events)]).map((row) => JSON.stringify(row)),
  )
}

/** The bare driver, committing text that is ready. */
async function commits(settings) {
  const { root, backend } = settings
  const all = rowsOf(settings)
  let commit
  if (backend === 'sqlite') {
    const database = new (await import('node:sqlite')).DatabaseSync(root.replace('sqlite:', ''))
    database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (body TEXT)')
    const [begin, insert, end] = ['BEGIN', 'INSERT INTO rows VALUES (?)', 'COMMIT'].map((sql) => database.prepare(sql))
    commit = (rows) => [begin.run(), rows.map((row) => insert.run(row)), end.run()]
  } else {
    const pool = new (await import('pg')).default.Pool({ connectionString: root, allowExitOnIdle: true })
    const table = root.split('schema=')[1]
    await pool.query(`CREATE TABLE ${table} (key bigserial PRIMARY KEY, body text)`)
    commit = (rows) => pool.query(`INSERT INTO ${table} (body) VALUES ($1)`, rows)
  }
  const elapsed = stopwatch()
  for (const rows of all) await commit(rows)
  return { time: elapsed() / all.length }
}

export const FLOORS = { commits, resume, append, record, readTail, fork, list }
