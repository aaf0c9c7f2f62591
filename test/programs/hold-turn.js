// Owns a session in the middle of a tool call until it is killed.
import { open } from 'turnlog'

const [location, id] = process.argv.slice(2)
const log = await open(location)
const session = await log.sessions.acquire(id)
const execute = () => new Promise(() => (console.log('holding'), process.stdin.resume()))
const model = () => ({ content: [{ type: 'tool-call', id: 'c1', name: 'wait', arguments: '{}' }] })
await log
  .recorder(session)
  .run({ prompt: 'go', config: { provider: 'p', model: 'm' }, model, tools: { wait: { execute } } })
