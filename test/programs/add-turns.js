// Acquires one session again and again, as one of several servers would.
import { open } from 'turnlog'

const [location, id, cwd, count] = process.argv.slice(2)
const log = await open(location, { lockWaitMs: 60_000 })
for (let turn = 0; turn < Number(count); turn++) {
  const session = await log.sessions.acquire(id, { meta: { cwd } })
  await log.recorder(session).run({ prompt: cwd, config: { provider: 'p', model: 'm' }, model: () => 'ok' })
  await log.sessions.release(session)
}
await log.close()
