import { chatRoutes } from 'turnlog/ai-sdk'
import { agent } from '@/lib/agent'
import { log } from '@/lib/store'
import { userIn } from '@/lib/users'

const handle = chatRoutes({ log, tenant: (request) => userIn(request.headers), agent })

export { handle as DELETE, handle as GET, handle as PATCH, handle as POST }
