// Runs one job for one contender in this fresh process, and prints its result.
import { execFileSync } from 'node:child_process'
import { cpSync } from 'node:fs'
import { JOBS } from './jobs.mjs'
import { STORES } from './stores.mjs'

const settings = JSON.parse(process.argv[2])
const { contender, job, root, compression, synced } = settings

async function run() {
  if (contender === 'floor') return (await import('./floors.mjs')).FLOORS[settings.floor ?? job](settings)
  const openStore = await STORES[(contender === 'turnlog' && settings.through) || contender]()
  const options = contender === 'pi' ? { synced } : compression && { compression }
  const open = (at, more) => openStore(at, { ...options, ...more })
  // Imports are not timed, and neither is what a store sets up once in a process.
  await (await open(`${root}_empty`)).close()
  const others = job === 'browse' ? './viewer-jobs.mjs' : './scale-jobs.mjs'
  const work = JOBS[job] ?? (await import(others)).JOBS[job]
  // A server has run this code before, on other sessions.
  for (let count = 0; count < (settings.warmUps ?? 0); count++) {
    const copy = `${root}_warm${count}`
    if (settings.fixture) cpSync(root, copy, { recursive: true })
    await work(open, { ...settings, root: copy })
  }
  if (settings.warmUps) execFileSync('sync')
  // Otherwise the first full collection of the imports' garbage, about 10 ms, falls inside whichever job crosses its threshold.
  globalThis.gc()
  return work(open, settings)
}

console.log(JSON.stringify(await run()))
