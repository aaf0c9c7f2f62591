// Stream an answer to a second reader as it is stored, then copy the session from SQLite to the default store.
import { copySessions, open } from 'turnlog'

await using log = await open('sqlite::memory:')
const session = log.sessions.create()
const config = { provider: 'example', model: 'scripted' }
const turn = log.recorder(session).run({ prompt: 'Count.', config, model: () => ['One', ', two', ', three.'] })

const lastSeen = -1
for await (const event of log.sessions.follow(session.id, { from: lastSeen + 1 })) {
  if (event.type === 'assistant/chunk') console.log(event.seq, event.data.chunk)
  if (event.type === 'turn/end') break
}
await turn

await using other = await open()
console.log(await copySessions(log, other))
