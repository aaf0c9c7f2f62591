// Record a turn with a tool call. Run it twice: the second run continues the same conversation.
import { type Model, open, textOf } from 'turnlog'

// Stands in for a provider's SDK: it asks for the clock, then streams an answer.
const model: Model = async function* ({ messages }) {
  const [last] = messages.at(-1)!.content
  if (last?.type === 'tool-result') yield* ['It is ', textOf(last), '.']
  else yield { type: 'tool-call-delta', index: 0, id: `call_${messages.length}`, name: 'clock', argumentsDelta: '{}' }
}
const tools = { clock: { description: 'The time now', execute: () => new Date().toISOString() } }
const config = { provider: 'example', model: 'scripted' }

await using log = await open()
await using chat = await log.sessions.acquire('chat-1')
const reply = await log.recorder(chat).run({ prompt: 'What time is it?', config, model, tools })

console.log(reply.text)
console.log(`${chat.deriveMessages().length} messages in ${log.location}`)
