// node scenes.mjs SERVICES ROOT SCENE
import { startApp } from './scripted-app.mjs'

const [services, root, scene] = process.argv.slice(2)
const app = await startApp(services, root, scene === 'extras' ? { modelTitles: true, tools: true } : {})

const SCENES = {
  async first() {
    const agent = await app.create('main')
    await app.ask(agent, 'hello there')
    await app.ask(agent, 'use slow quick broken missing')
    app.script.onStall = () => setTimeout(() => agent.cancel({ kind: 'user' }), 20)
    await app.ask(agent, 'stall')
    await app.ctx.sessions.flush(app.ctx.sessions.fork(agent.session, undefined, 'copy'))
    const seed = agent.session.events
    const child = await app.create('child', {
      seed,
      meta: { cwd: '/work', parentSession: 'main', seedLength: seed.length },
    })
    await app.ask(child, 'use quick')
    await app.ctx.sessions.flush(child.session)
    await app.ask(agent, 'use deadly')
  },
  second: async () => app.ask(await app.resume('main'), 'what happened'),
  async extras() {
    await app.ask(await app.create('earlier'), 'a zebra')
    const agent = await app.create('asker')
    await app.ask(agent, 'use session_search')
    await app.ctx.sessionTitle.settled(agent.session)
  },
}

await SCENES[scene]()
await app.close()
