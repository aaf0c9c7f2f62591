// Serves `chatRoutes` over HTTP, and prints its port. It notes each request to the model and each tool run in a folder.
import { appendFileSync, existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { serve } from '@hono/node-server'
import { asSummarizer, chatRoutes } from '../../dist/ai-sdk.js'
import { open } from '../../dist/index.js'
import { chatAgent } from '../support/chat-agent.js'
import { says, scriptedModel } from '../support/scripted-model.js'

const [store, notes] = process.argv.slice(2)
console.error = () => {}

function hasFailedBefore(prompt) {
  const path = join(notes, `failed ${prompt}`)
  return existsSync(path) || void writeFileSync(path, '')
}

const log = await open(store)
const common = {
  log,
  tenant: (request) => request.headers.get('x-user'),
  agent: (_, context) =>
    chatAgent({
      hasFailedBefore,
      onPrompt: (prompt) => appendFileSync(join(notes, `${context.id}.prompts`), `${JSON.stringify(prompt)}\n`),
      onRun: (callId) => appendFileSync(join(notes, 'runs'), `${callId}\n`),
    })(context),
}
const compaction = { budget: 150, summarize: asSummarizer(scriptedModel(() => [says('Gist.')])) }
const [whole, compacting] = [chatRoutes(common), chatRoutes({ ...common, compaction, watch: false })]
const fetch = (request) => (request.headers.get('x-user') === 'compacting' ? compacting : whole)(request)
serve({ fetch, hostname: '127.0.0.1', port: 0 }, ({ port }) => console.log(port))
