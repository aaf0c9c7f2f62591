// Keep your own agent loop, and let the recorder make each model call and tool call crash-safe.
import { type Model, open } from 'turnlog'

const model: Model = ({ messages }) =>
  messages.length > 1 ? 'Sent.' : { content: [{ type: 'tool-call', id: 'c1', name: 'send_mail', arguments: '{}' }] }
const config = { provider: 'example', model: 'scripted' }
const runTool = async (name: string, input: string): Promise<string> => `${name} ran with ${input}`

await using log = await open()
const session = log.sessions.create(undefined, { meta: { cwd: process.cwd() } })

const answer = await log.recorder(session).turn(async (turn) => {
  turn.user('Mail the report to the team.')
  for (;;) {
    const reply = await turn.model({ config, system: 'Be brief.' }, model)
    if (reply.toolCalls.length === 0) return reply.text
    await Promise.all(reply.toolCalls.map((call) => turn.tool(call, () => runTool(call.name, call.arguments))))
  }
})

console.log(answer, `Read it with: turnlog show ${session.id.slice(0, 8)}`)
