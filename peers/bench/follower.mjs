// Tells its parent when each event arrives, on the clock that all processes share.
import { open } from '../../dist/index.js'

const log = await open(process.argv[2])
for await (const _ of log.sessions.follow('s')) process.send(Number(process.hrtime.bigint()) / 1e6)
