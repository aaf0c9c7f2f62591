// Jobs that time turnlog alone, to show how its cost grows.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { nodeFileSystem } from '../../dist/index.js'
import { peakMegabytes, stopwatch } from './jobs.mjs'
import { SHAPES } from './shapes.mjs'
import { wordAt } from './workload.mjs'

/** Many sessions that stream at a model's pace, on a disk whose sync takes `syncMs` more. */
async function crowd(open, { root, sessions: count, syncMs }) {
  const sync = (fd) => sleep(syncMs).then(() => nodeFileSystem.sync(fd))
  const { store: log } = await open(root, syncMs ? { fileSystem: { ...nodeFileSystem, sync } } : {})
  async function* model({ messages }) {
    for (let word = 0; word < 60; word++) yield await sleep(25 + Math.random() * 50, ' word')
    if (messages.at(-1).source.kind === 'user')
      yield { type: 'tool-call-delta', index: 1, id: 'c', name: 'look', argumentsDelta: '{}' }
  }
  const agent = {
    prompt: 'go',
    config: { provider: 'p', model: 'm' },
    model,
    tools: { look: { execute: () => 'seen '.repeat(400) } },
  }
  const delays = monitorEventLoopDelay({ resolution: 1 })
  delays.enable()
  const chat = async (_, index) => {
    await sleep(index)
    const recorder = log.recorder(log.sessions.create())
    for (let turn = 0; turn < 2; turn++) await recorder.run(agent)
  }
  await Promise.all(Array.from({ length: count }, chat))
  await log.close()
  return { p99: delays.percentile(99) / 1e6, max: delays.max / 1e6, memory: peakMegabytes() }
}

/** A whole conversation, flushed at each of the workload's marks, and acquired for each turn if asked. */
async function growth(open, { root, shape, seed, perTurn }) {
  // Linux counts every byte that the process hands to write(2).
  const written = () => Number(/wchar: (\d+)/.exec(readFileSync('/proc/self/io', 'utf8'))[1])
  const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed / 1e6)
  const { store: log, append: add } = await open(root)
  const before = { bytes: written(), heap: heap() }
  const turnCosts = []
  const markers = []
  let session
  let turn = []
  for (const event of SHAPES[shape](seed)) {
    if (turn.push(event) && event.type !== 'turn/end') continue
    const elapsed = stopwatch()
    session ??= await log.sessions.acquire('s')
    // Each acquire adds a marker, which the generator's seqs do not count.
    const shift = (seq) => seq + markers.findLastIndex((first) => first <= seq)
    if (perTurn || turnCosts.length === 0) markers.push(session.seq - markers.length)
    for (const each of turn) {
      add(session, perTurn && each.opts ? shifted(each, shift) : each)
      if (each.flush) await log.sessions.flush(session)
    }
    if (perTurn) session = void (await log.sessions.release(session))
    turnCosts.push({ ms: elapsed(), events: turn.length })
    turn = []
  }
  const held = heap() - before.heap
  await log.close()
  const sum = (costs, key) => costs.reduce((total, cost) => total + cost[key], 0)
  const last = turnCosts.slice(-20)
  return {
    time: sum(turnCosts, 'ms'),
    megabytes: (written() - before.bytes) / 1e6,
    held,
    lastTurns: (sum(last, 'ms') / sum(last, 'events')) * 2000,
  }
}

function shifted(event, shift) {
  const { surfaceOp: op, sourceEventSeqs } = event.opts
  const surfaceOp = op === 'append' ? op : { ...op, start: shift(op.start), end: shift(op.end) }
  return { ...event, opts: { surfaceOp, sourceEventSeqs: sourceEventSeqs?.map(shift) } }
}

const now = () => Number(process.hrtime.bigint()) / 1e6

/** From the return of a flush in this process to the event's arrival in another. */
async function follow(open, { root }) {
  const { store: log } = await open(root)
  const session = log.sessions.create('s')
  const flush = () => log.sessions.flush(session.append('plan/mode', {}) && session)
  await flush()
  const child = fork(new URL('follower.mjs', import.meta.url), [root], { execArgv: [] })
  const arrivals = []
  child.on('message', (time) => arrivals.push(time))
  await once(child, 'message')
  const flushed = []
  for (let event = 0; event < 300; event++)
    flushed.push(
      await sleep(Math.random() * 30)
        .then(flush)
        .then(now),
    )
  while (arrivals.length <= flushed.length) await sleep(10)
  child.kill()
  await log.close()
  const delays = flushed.map((time, index) => arrivals[index + 1] - time).sort((a, b) => a - b)
  return { p99: delays[Math.floor(delays.length * 0.99)] }
}

/** How many batches of 16 deltas a store takes in a second, from 200 sessions that flush as fast as they can. */
async function capacity(open, { root }) {
  const { store: log } = await open(root)
  const at = { turn: 1, step: 1 }
  const sessions = Array.from({ length: 200 }, () => log.sessions.create())
  for (const session of sessions) {
    session.append('turn/start', { turn: 1 })
    session.append('step/start', at)
  }
  await Promise.all(sessions.map((session) => log.sessions.flush(session)))
  let batches = 0
  const elapsed = stopwatch()
  const stream = async (session) => {
    for (; elapsed() < 4000; batches++) {
      for (let word = 0; word < 16; word++)
        session.append('assistant/chunk', {
          ...at,
          chunk: { type: 'text-delta', index: 0, text: wordAt((batches * 16 + word) % 5000) },
        })
      await log.sessions.flush(session)
    }
  }
  await Promise.all(sessions.map(stream))
  const rate = (batches / elapsed()) * 1000
  await log.close()
  return { rate }
}

export const JOBS = { follow, capacity, crowd, growth }
