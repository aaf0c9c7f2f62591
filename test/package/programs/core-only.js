// Adds one turn to a session and searches for a word of its first turn. It imports no package but turnlog.
import { createRequire } from 'node:module'
import { open } from 'turnlog'

const [location, prompt] = process.argv.slice(2)

const log = await open(location)
const session = await log.sessions.acquire('dig')
await log.recorder(session).run({ prompt, config: { provider: 'p', model: 'm' }, model: () => ['It is ', 'a fossil.'] })
const messages = session.deriveMessages().length
await log.sessions.release(session)
const { items } = await log.query.searchSessions({ query: 'trilobite' })
await log.close()

const release = Number.parseInt(process.versions.node)
const usesAddon = Object.keys(createRequire(import.meta.url).cache).some((path) => path.endsWith('.node'))
console.log(JSON.stringify({ release, messages, found: items.map(({ header }) => header.id), usesAddon }))
