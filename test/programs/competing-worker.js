// Takes random sessions and records a turn with a tool call in each, printing what it has been promised.
import { randomUUID } from 'node:crypto'
import { writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { open } from 'turnlog'

const [location, count, leaseMs] = process.argv.slice(2)
const tell = (fact) => writeSync(1, `${JSON.stringify(fact)}\n`)
const log = await open(location, { leaseMs: Number(leaseMs), lockWaitMs: 0, onWarning() {} })

for (;;) {
  const id = `s${Math.floor(Math.random() * Number(count))}`
  let session
  try {
    session = await log.sessions.acquire(id, { history: false })
    await log.recorder(session).turn(async (turn) => {
      const call = { type: 'tool-call', id: randomUUID(), name: 'work', arguments: '{}' }
      turn.user(call.id)
      await turn.model({ config: { provider: 'p', model: 'm' } }, () => sleep(30, { content: [call] }))
      await turn.tool(call, () => tell({ id, ran: call.id }))
    })
    tell({ id, durable: session.readEvents(session.seq - 1)[0] })
  } catch (error) {
    tell({ id, failed: error.name })
  }
  if (session) await log.sessions.release(session).catch(() => {})
}
