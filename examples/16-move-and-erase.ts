// Brings in chats that were kept elsewhere, erases a password from one, and exports what a user has.
import type { UIMessage } from 'ai'
import { eraseMessage, eraseText, exportChats, importChats, open } from 'turnlog'
import { crashSafe } from 'turnlog/ai-sdk'

const uiMessages: UIMessage[] = [
  { id: 'm1', role: 'user', parts: [{ type: 'text', text: 'My password is hunter2' }] },
  { id: 'm2', role: 'assistant', parts: [{ type: 'text', text: 'Please change hunter2 now.' }] },
]
const rows = [
  { id: 'trip', tenant: 'ann', updatedAt: '2026-05-01', messages: [{ role: 'user', content: 'Plan my trip.' }] },
]

await using log = await open()
const mine = log.tenant('ann')
await crashSafe(mine, 'login').import(uiMessages, { title: 'Logging in', updatedAt: '2026-06-01' })
const { imported, notes, problems } = await importChats(log, rows)
console.log(imported, notes, problems)

const { changed, unreached } = await eraseText(mine, 'login', 'hunter2')
await eraseMessage(mine, 'login', 'm2')
console.log(changed, unreached)

for await (const chat of exportChats(mine, { format: 'openai' })) console.log(JSON.stringify(chat))
