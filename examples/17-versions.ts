// Regenerates an answer, and then goes back to the first one.
import { open } from 'turnlog'
import { crashSafe } from 'turnlog/ai-sdk'
import { model } from './chat/stand-ins.ts'

await using log = await open()
const chat = crashSafe(log.tenant('ann'), `versions-${Date.now()}`)
const prompt = { id: 'm1', role: 'user', parts: [{ type: 'text', text: 'Name a colour.' }] }
for (const trigger of ['submit-message', 'regenerate-message'])
  await (await chat.respond({ trigger, messages: [prompt] }, { model })).text()

const { messages, versions } = await chat.load()
const ids = versions?.[messages.at(-1)!.id] ?? []
await chat.selectVersion(ids[0]!)
console.log(`The answer has ${ids.length} versions, and ${(await chat.load()).messages[1]?.id} is current.`)
