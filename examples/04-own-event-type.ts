// Store facts of your own beside the conversation.
import { open, registerEventType } from 'turnlog'
import * as z from 'zod'

const cartItem = z.object({ sku: z.string(), quantity: z.int() })

declare module 'turnlog' {
  interface SessionEventMap {
    'cart/added': z.infer<typeof cartItem>
  }
}
registerEventType('cart/added', { schema: cartItem })

await using log = await open()
const session = log.sessions.create()
session.append('cart/added', { sku: 'tea', quantity: 2 })
await log.sessions.flush(session)

for (const event of session.events) if (event.type === 'cart/added') console.log(event.data.sku, event.data.quantity)
