// The whole backend. In Next.js, this file is app/api/chat/[[...path]]/route.ts.
import { open } from 'turnlog'
import { chatRoutes } from 'turnlog/ai-sdk'
import { model, userOf } from './stand-ins.ts'

const handle = chatRoutes({
  log: await open(process.env.DATABASE_URL),
  tenant: (request) => userOf(request),
  agent: { model, instructions: 'Be brief.' },
})
export { handle as GET, handle as POST, handle as PATCH, handle as DELETE }
