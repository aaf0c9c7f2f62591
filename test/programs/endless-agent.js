// Records turns until it is killed. It prints what has been promised to be durable, at the moment it relies on that.
import { writeSync } from 'node:fs'
import { setImmediate as pause } from 'node:timers/promises'
import { open } from 'turnlog'

const [location, id, options] = process.argv.slice(2)
const tell = (fact) => writeSync(1, `${JSON.stringify(fact)}\n`)

const log = await open(location, { ...JSON.parse(options), writeBatchMaxDelayMs: 1, onWarning() {} })
// Connecting to a server takes longer than most rounds last.
if (location.startsWith('postgres:')) await log.persistence.list()
tell({ ready: true })
const session = await log.sessions.acquire(id)

async function* model({ messages }) {
  const [last] = session.readEvents(session.seq - 1)
  tell({ durable: last })
  for (let word = 0; word < 20; word++) {
    yield ` ${Math.random()}`
    if (word % 5 === 0) await pause()
  }
  if (messages.at(-1).source.kind === 'tool') return
  for (const index of [1, 2])
    yield { type: 'tool-call-delta', index, id: `call-${session.seq}`, name: 'work', argumentsDelta: '{}' }
}

async function execute(_, { call }) {
  tell({ ran: call.id })
  await pause()
  return Array.from({ length: 200 }, Math.random).join(' ')
}

for (;;) {
  await log
    .recorder(session)
    .run({ prompt: 'go', config: { provider: 'p', model: 'm' }, model, tools: { work: { execute } } })
  tell({ durable: session.readEvents(session.seq - 1)[0] })
}
