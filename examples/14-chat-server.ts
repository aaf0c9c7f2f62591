// Serves the routes of chat/route.ts, and uses them as a page does. Then it answers a request without the routes.
import { once } from 'node:events'
import type { AddressInfo } from 'node:net'
import { serve } from '@hono/node-server'
import { open } from 'turnlog'
import { crashSafe } from 'turnlog/ai-sdk'
import { openChat, stop } from './chat/page.ts'
import { POST as handle } from './chat/route.ts'
import { model } from './chat/stand-ins.ts'

const server = serve({ fetch: handle, hostname: '127.0.0.1', port: 0 })
await once(server, 'listening')
const api = `http://127.0.0.1:${(server.address() as AddressInfo).port}/api/chat`

const page = await openChat('trip', api)
await page.sendMessage({ text: 'How do I get to Vienna?' })
await page.regenerate()
await page.sendMessage({ text: 'How do I get to Prague?', messageId: page.messages[0]!.id })
await stop('trip', api)
console.log(JSON.stringify((await openChat('trip', api)).messages, null, 2))
server.close()

await using log = await open()
const [userId, body] = ['ann', { id: 'notes', messages: page.messages.slice(0, 1) }]
const chat = crashSafe(log.tenant(userId), body.id)
const response = await chat.respond(body, ({ writer }) => {
  writer.write({ type: 'data-status', data: 'Looking it up.' })
  return { model, sendReasoning: false, onEnd: ({ totalUsage }) => console.log(totalUsage.totalTokens) }
})
console.log(await response.text())
