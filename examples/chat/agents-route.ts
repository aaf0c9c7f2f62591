// The same routes as in route.ts, answered by an agent of the OpenAI Agents SDK.
import { Agent } from '@openai/agents-core'
import { open } from 'turnlog'
import { chatRoutes } from 'turnlog/openai-agents'
import { userOf } from './stand-ins.ts'

const billing = new Agent({ name: 'Billing', instructions: 'Settle bills.' })
const handle = chatRoutes({
  log: await open(process.env.DATABASE_URL),
  tenant: (request) => userOf(request),
  agent: new Agent({ name: 'Triage', handoffs: [billing] }),
})
export { handle as GET, handle as POST, handle as PATCH, handle as DELETE }
