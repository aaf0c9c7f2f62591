// Put a summary in place of the history that the model sees, and branch from before it.
import { randomUUID } from 'node:crypto'
import { open, textOf, transcript } from 'turnlog'

await using log = await open()
const session = log.sessions.create()
for (const prompt of ['Plan a trip.', 'Make it shorter.']) {
  await log.recorder(session).run({ prompt, config: { provider: 'example', model: 'scripted' }, model: () => 'Done.' })
}
const branch = log.sessions.fork(session)

const { nodes } = session.surface
session.append(
  'user/message',
  {
    id: randomUUID(),
    role: 'user',
    content: [{ type: 'text', text: 'So far: a short trip was planned.' }],
    source: { kind: 'plugin', plugin: 'summary' },
  },
  { surfaceOp: { op: 'replace', start: nodes[0]!, end: nodes.at(-1)! }, sourceEventSeqs: nodes },
)

console.log('The model sees:', session.deriveMessages().map(textOf))
console.log('The branch sees:', branch.deriveMessages().map(textOf))
console.log('The transcript keeps', transcript(session).length, 'entries')
