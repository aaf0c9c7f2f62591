import { open } from 'turnlog'

const [location, sabotage] = process.argv.slice(2)
const log = await open(location, { writeBatchMaxDelayMs: 3_600_000 })
const session = log.sessions.create('forgotten')
session.append('turn/start', { turn: 1 })
if (sabotage) (await import('node:fs')).writeFileSync(location, 'a file where the folder should be')
