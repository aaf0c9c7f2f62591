// Open a store on a backend of your own, check it against the contract, and copy its sessions to the usual store.
import { copySessions, open } from 'turnlog'
import { backendContract } from 'turnlog/testing'
import { mapBackend, newMapStore } from './map-backend.ts'

const cases = backendContract(() => {
  const store = newMapStore()
  return () => mapBackend(store)
})
for (const { run } of cases) await run()

await using log = await open(mapBackend(newMapStore()))
await using chat = await log.sessions.acquire('from-a-map')
await log.recorder(chat).run({ prompt: 'Hello', config: { provider: 'p', model: 'm' }, model: () => 'Hi.' })

await using usual = await open()
const { copied } = await copySessions(log, usual)
console.log(`${cases.length} checks passed; copied ${copied.join()}`)
