// What is timed. A job gets `open` and its settings, and returns its figures in milliseconds and its answer.
import { digestOf, SHAPES } from './shapes.mjs'

export function stopwatch() {
  const start = performance.now()
  return () => performance.now() - start
}

export const peakMegabytes = () => process.resourceUsage().maxRSS / 1024

/** Generated ahead and collected after, so that neither making the input nor moving it in the heap is timed. */
export function inputOf({ shape, seed }) {
  const events = JSON.parse(JSON.stringify([...SHAPES[shape](seed)]))
  globalThis.gc()
  return events
}

async function resume(open, { root, id }) {
  const elapsed = stopwatch()
  const store = await open(root)
  const messages = await store.messages(await store.resume(id))
  const time = elapsed()
  await store.close()
  const closed = elapsed()
  const memory = peakMegabytes()
  // Each store words the result of an interrupted call in its own way.
  const answer = digestOf(
    messages.map((message) => (message.id?.startsWith('interrupted-') ? { content: [] } : message)),
  )
  return { time, closed, memory, answer }
}

async function append(open, settings) {
  const events = inputOf(settings)
  const store = await open(settings.root)
  const session = store.create('s')
  const elapsed = stopwatch()
  for (const event of events) store.append(session, event)
  const time = elapsed()
  await store.flush(session)
  const flushed = elapsed()
  const answer = digestOf(store.messages(session))
  await store.close()
  return { time, flushed, answer }
}

async function record(open, settings) {
  const events = inputOf(settings)
  const store = await open(settings.root)
  const session = await store.create('s')
  let flushes = 0
  const elapsed = stopwatch()
  for (const event of events) {
    store.append(session, event)
    if (!event.flush) continue
    await store.flush(session)
    flushes++
  }
  const time = elapsed() / flushes
  const answer = digestOf(await store.messages(session))
  await store.close()
  return { time, answer }
}

async function readTail(open, { root, id, length }) {
  const store = await open(root)
  const elapsed = stopwatch()
  const events = await store.readFrom(id, length - 100)
  const time = elapsed()
  await store.close()
  return { time, answer: digestOf([{ content: [{ text: JSON.stringify(events) }] }]) }
}

async function fork(open, { root, id }) {
  const store = await open(root)
  const parent = await store.resume(id)
  store.messages(parent)
  await store.flush(parent)
  const elapsed = stopwatch()
  const child = store.fork(parent)
  const messages = store.messages(child)
  const time = elapsed()
  await store.flush(child)
  const flushed = elapsed()
  await store.close()
  return { time, flushed, answer: digestOf(messages) }
}

async function list(open, { root }) {
  const elapsed = stopwatch()
  const store = await open(root)
  const answer = await store.list()
  const time = elapsed()
  await store.close()
  return { time, answer }
}

export const JOBS = { resume, append, record, readTail, fork, list }
