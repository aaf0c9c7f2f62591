import { open } from 'turnlog'

const [location, count] = process.argv.slice(2)
const log = await open(location)
const sessions = Array.from({ length: Number(count) }, () => log.sessions.create())
const record = (session) =>
  log.recorder(session).run({ prompt: 'hi', config: { provider: 'p', model: 'm' }, model: () => 'ok' })
const outcomes = await Promise.allSettled(sessions.map(record))
const failure = outcomes.find(({ reason }) => reason)?.reason
await log.close().catch(() => {})
console.log(JSON.stringify({ name: failure?.name, code: failure?.code, message: failure?.message }))
