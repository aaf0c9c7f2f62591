// Send events to a collector without their text. Set TURNLOG_TELEMETRY_MODE and OTEL_EXPORTER_OTLP_ENDPOINT to turn it on.
import { open } from 'turnlog'

await using log = await open(undefined, { telemetry: { serviceName: 'my-agent' } })
log.telemetry.onRecord((record, next) => next({ ...record, body: null }))

const config = { provider: 'example', model: 'scripted' }
await log.recorder(log.sessions.create()).run({ prompt: 'Hello.', config, model: () => 'Hi.' })
console.log('Sharing:', log.telemetry.sharing)
