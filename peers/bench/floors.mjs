// The bare I/O or parsing that each job cannot do without, on one thread, with no checks or bookkeeping.
import fs from 'node:fs'
import { promisify } from 'node:util'
import zlib from 'node:zlib'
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

export const FLOORS = { resume, append, record, readTail, fork, list }
