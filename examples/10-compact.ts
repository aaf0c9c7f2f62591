// Keep a long conversation within a token budget.
import { open, providerMessages, type SummaryRequest, transcript } from 'turnlog'

const config = { provider: 'example', model: 'scripted' }
// Stands in for a call to a model.
const summarize = ({ messages }: SummaryRequest): string => `${messages.length} messages about the weather.`

await using log = await open()
await using chat = await log.sessions.acquire('long-chat')
for (let day = 1; day <= 40; day++) {
  await log.recorder(chat).compact({ budget: 400, summarize })
  await log
    .recorder(chat)
    .run({ prompt: `What is the weather on day ${day}?`, config, model: () => 'Sunny, with some wind.' })
}

const messages = providerMessages(chat, config)
console.log(`The model sees ${messages.length} messages. The transcript has ${transcript(chat).length} entries.`)
