// turnlog as the session services of a Cordis application.
import { Context } from '@deepseek-ai/cordis'
import turnlog from 'turnlog/cordis'

const ctx = new Context()
const fiber = await ctx.plugin(turnlog, { store: process.env.TURNLOG_STORE })
ctx.on('session/event', (session, event) => console.log(session.id, event.type))

ctx.sessionTitle.rename(ctx.sessions.create(), 'Made in Cordis')
await fiber.dispose()
