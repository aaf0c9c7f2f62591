// Runs one job for one contender in this fresh process, and prints its result.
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
  // Otherwise the first full collection of the imports' garbage, about 10 ms, falls inside whichever job crosses its threshold.
  globalThis.gc()
  const others = job === 'browse' ? './viewer-jobs.mjs' : './scale-jobs.mjs'
  return (JOBS[job] ?? (await import(others)).JOBS[job])(open, settings)
}

console.log(JSON.stringify(await run()))
