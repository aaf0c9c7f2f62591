// What is timed. A job gets `open` and its settings, and returns its figures in milliseconds and its answer.
import { readdirSync, statSync } from 'node:fs'
import { digestOf, SHAPES } from './shapes.mjs'
import { wordAt } from './workload.mjs'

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
  // A database's tables are made once in its life, so that is not timed.
  if (settings.backend && settings.contender === 'turnlog') {
    const first = store.create('first')
    store.append(first, { type: 'plan/mode', data: {} })
    await store.flush(first)
  }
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

/** Builds the index with a first search, then times others. Titles are read first, so that the build warms nothing for them. */
async function search(open, { root, copies, contender }) {
  const { store, close } = await open(root, { withQuery: true })
  const timed = async (work) => {
    const elapsed = stopwatch()
    return [await work(), elapsed()]
  }
  const find = (rank, limit) =>
    timed(async () =>
      (await store.query.searchSessions({ query: wordAt(rank), limit })).items.map(({ header }) => header.id),
    )
  const ids = Array.from({ length: 50 }, (_, index) => `s${1 + Math.floor((index * (copies - 1)) / 50)}`)
  const [, titles] = await timed(() => store.query.readTitleSnapshots(ids))
  const [, build] = await find(5000, 20)
  const [, rare] = await find(19_000, 20)
  const [, common] = await find(3, 20)
  // Ranks differ, so the answer is a set that one page holds.
  const sessionFilters = [{ kind: 'id', values: ids }]
  const { items } = await store.query.searchSessions({ query: wordAt(1500), limit: 100, sessionFilters })
  const folder = contender === 'dsh' ? `${root}.index` : `${root}/.turnlog`
  const sizeNow = () =>
    readdirSync(folder).reduce(
      (sum, name) => sum + (name.startsWith('search') ? statSync(`${folder}/${name}`).size / 1e6 : 0),
      0,
    )
  const openSize = sizeNow()
  await close()
  return {
    build,
    rare,
    common,
    titles,
    openSize,
    size: sizeNow(),
    answer: items
      .map(({ header }) => header.id)
      .sort()
      .join(),
  }
}

export const JOBS = { search, resume, append, record, readTail, fork, list }
