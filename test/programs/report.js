// Records a turn with whatever telemetry the environment asks for, and says whether the SDK was loaded.
import { Session } from 'node:inspector'
import { open } from 'turnlog'

const [location, ending] = process.argv.slice(2)
const log = await open(location, { telemetry: { shutdownTimeoutMillis: 500 } })
await log
  .recorder(log.sessions.create('s'))
  .run({ prompt: 'hi', config: { provider: 'p', model: 'm' }, model: () => 'ok' })
if (ending === 'close') await log.close()
// A debugger is told of each script that has been loaded.
const scripts = []
const inspector = new Session()
inspector.connect()
inspector.on('Debugger.scriptParsed', ({ params }) => scripts.push(params.url))
inspector.post('Debugger.enable')
inspector.disconnect()
console.log(scripts.some((url) => url.includes('otlp-pipeline')) ? 'sdk' : 'no sdk')
