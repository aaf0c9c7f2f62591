// Stores for the jobs to start from. turnlog and dsh are given the same log, byte for byte.
import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { copySessions, nodeFileSystem, open } from '../../dist/index.js'
import { SHAPES } from './shapes.mjs'
import { STORES } from './stores.mjs'

const UNSYNCED = { fileSystem: { ...nodeFileSystem, sync: () => new Promise(setImmediate) } }

/** Stores a conversation in the workload's batches, with events 5 to 25 ms apart as in a real stream. */
async function storeEvents({ persistence }, id, events, stopAt = Infinity) {
  await persistence.create({ version: 0, id, createdAt: 1_790_000_000_000, cwd: '/work' })
  let time = 1_790_000_000_000
  let seq = 0
  let batch = []
  for (const { type, data, opts, flush } of events) {
    time += 5 + ((Math.imul(seq, 0x9e3779b1) >>> 8) % 21)
    batch.push({ type, seq: seq++, time, data, ...opts })
    if (!flush) continue
    await persistence.append(id, batch)
    batch = []
    if (seq >= stopAt && type === 'tool/call') return seq
  }
  await persistence.append(id, batch)
  return seq
}

async function buildLogs(root, { shape, seed, copies = 1, compression, crashed }, whole) {
  const log = await open(root, { ...UNSYNCED, compression })
  let length
  for (let copy = 0; copy < copies; copy++) {
    length = await storeEvents(
      log,
      copy ? `s${copy}` : 's',
      SHAPES[shape](seed + copy),
      crashed ? whole.length - 1500 : Infinity,
    )
  }
  if (crashed) {
    // What a kill would leave: the log ends inside a tool call, and the checkpoint is the last periodic one.
    await new Promise((resolve) => setTimeout(resolve, 100))
    cpSync(root, `${root}.killed`, { recursive: true })
  }
  await log.close()
  if (crashed) {
    rmSync(root, { recursive: true })
    cpSync(`${root}.killed`, root, { recursive: true })
  }
  return { id: 's', length }
}

async function buildPi(root, { shape, seed, copies = 1 }) {
  const store = await (await STORES.pi())(root)
  let id
  for (let copy = 0; copy < copies; copy++) {
    const conversation = await store.create()
    id ??= conversation.id
    for (const event of SHAPES[shape](seed + copy)) {
      store.append(conversation, event)
      await store.flush(conversation)
    }
  }
  await store.close()
  return { id }
}

/** Builds a fixture once, and returns its folder and what jobs need to know of it. */
export async function fixture(folder, contender, { shape, seed, copies, compression, crashed }) {
  const recipe = { shape, seed, copies, compression, crashed }
  const root = `${folder}/${[contender === 'pi' ? 'pi' : 'logs', ...Object.values(recipe)].join('-')}`
  if (!existsSync(`${root}.json`)) {
    rmSync(root, { recursive: true, force: true })
    const whole = crashed && (await fixture(folder, contender, { ...recipe, crashed: undefined }))
    writeFileSync(
      `${root}.json`,
      JSON.stringify(await (contender === 'pi' ? buildPi(root, recipe) : buildLogs(root, recipe, whole))),
    )
  }
  return { root, ...JSON.parse(readFileSync(`${root}.json`)) }
}

/**
 * A fresh copy for one run. A copy has new inodes, which turnlog treats like a touch. So for the usual case it is
 * read once, which leaves its checkpoint, catalog and cached projections as a clean close would.
 */
export async function stage(from, to, derived) {
  cpSync(from, to, { recursive: true })
  if (derived === 'none') rmSync(`${to}/.turnlog`, { recursive: true, force: true })
  if (derived === 'current' || derived === 'indexed') {
    const log = await open(to)
    for (const { id } of await log.persistence.list()) await log.persistence.readFrom(id, Number.MAX_SAFE_INTEGER)
    await log.query.summarizeSessions()
    if (derived === 'indexed') await log.query.updateIndex()
    await log.close()
  }
  // Otherwise the first sync of a job would pay for writing the copy.
  execFileSync('sync')
}

/** A database holds one copy for all runs. Each finds the log ending in an event, as the first did, and not in a marker. */
export async function stageInDatabase(from, location, isFirstRun) {
  const log = await open(location)
  if (isFirstRun) await copySessions(await open(from), log)
  const session = await log.sessions.resume('s', { history: false })
  session.append('plan/mode', {})
  await log.close()
  execFileSync('sync')
}
