// The process that `turnlog demo` kills. It tells its parent when it is inside the deploy tool, and waits there.
import { messageOf } from '../events/errors.ts'
import { open } from '../open.ts'
import { DEMO_LEASE_MS, demoAgent } from './demo-script.ts'

const [id, tenant] = process.argv.slice(2)
process.on('disconnect', () => process.exit(1))

try {
  const log = await open(undefined, { leaseMs: DEMO_LEASE_MS, telemetry: { mode: 'DISABLED' } })
  const session = log.sessions.create(id, { meta: { cwd: process.cwd(), tenant } })
  const deploy = (): Promise<never> => new Promise(() => process.send?.({}))
  await log.recorder(session).run({ ...demoAgent(deploy), prompt: 'Release version 2.4.0.' })
} catch (error) {
  process.send?.({ failure: messageOf(error) })
}
