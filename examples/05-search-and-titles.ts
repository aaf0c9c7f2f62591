// Give sessions titles, fold a value of your own, search, and let a model search too.
import { firstPromptTitles, open, sessionTools } from 'turnlog'

const config = { provider: 'example', model: 'scripted' }
const titleModel = (): string => 'Nginx rollout'

await using log = await open()
log.titles.register(firstPromptTitles(titleModel))
log.projections.register({
  key: 'answers',
  stateVersion: 1,
  types: ['assistant/message'],
  init: () => 0,
  apply: (count) => count + 1,
  view: (count) => count,
})

const session = log.sessions.create(undefined, { meta: { cwd: process.cwd() } })
const tools = sessionTools(log.query, session)
await log.recorder(session).run({ prompt: 'Deploy nginx to staging.', config, model: () => 'Deployed.', tools })
await log.titles.settled(session)
console.log(log.projections.snapshot(session).values)

const { items } = await log.query.searchSessions({ query: 'staging deploy*' })
for (const { header, bestMatch } of items) console.log(header.id, bestMatch.snippet)
