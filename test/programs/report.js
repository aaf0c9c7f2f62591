// Records a turn with whatever telemetry the environment asks for, and says whether the SDK was loaded.
import { createRequire } from 'node:module'
import { open } from 'turnlog'

const [location, ending] = process.argv.slice(2)
const log = await open(location, { telemetry: { shutdownTimeoutMillis: 500 } })
await log
  .recorder(log.sessions.create('s'))
  .run({ prompt: 'hi', config: { provider: 'p', model: 'm' }, model: () => 'ok' })
if (ending === 'close') await log.close()
console.log(
  Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes('opentelemetry')) ? 'sdk' : 'no sdk',
)
