// How the chats in a release's stores are served and read. The release does so when its stores are made, and the
// present source does so in the tests, so each function is given the entry points to use, as `{ core, aiSdk }`.
import { jsonSchema, stepCountIs, tool } from 'ai'
import { Page, plain } from './page.js'
import { calls, says, scriptedModel } from './scripted-model.js'

export const TENANT = 'ann'
export const FORMATS = ['ui', 'openai', 'anthropic']
export const NEXT_PROMPT = 'What comes next?'

export const forever = () => new Promise(() => {})
const fails = () => Promise.reject(new Error('the provider is down'))

/** The first word of the prompt chooses what the model does. Answers are numbered, so that their versions differ. */
function answerTo(prompt, number) {
  const { role, content } = prompt.at(-1)
  const asked = role === 'user' ? content.findLast(({ type }) => type === 'text').text : ''
  const [word] = asked.split(' ')
  if (['Look', 'Deploy', 'Pay'].includes(word))
    return [says('One moment.'), calls(`call-${number}`, word.toLowerCase(), { request: asked })]
  if (word === 'Ramble') return [says('This answer goes on and'), forever]
  if (word === 'Break') return [says('This answer breaks in'), () => new Promise((done) => setTimeout(done, 20)), fails]
  return [says(word === 'Repeat' ? `You said: ${asked}` : `This is answer ${number}.`)]
}

/** `chatRoutes` with a scripted agent. `onRun` is awaited inside each tool, and the other options are the routes'. */
export function chatServer({ aiSdk }, log, { onRun, ...options } = {}) {
  const model = scriptedModel((prompt) => answerTo(prompt, model.prompts.length))
  const runs = []
  const toolOf = (name, more) =>
    tool({
      inputSchema: jsonSchema({}),
      async execute() {
        runs.push(name)
        await onRun?.()
        return { done: name }
      },
      ...more,
    })
  const tools = {
    look: aiSdk.safeToRepeat(toolOf('look')),
    deploy: toolOf('deploy'),
    pay: toolOf('pay', { needsApproval: true }),
  }
  const agent = { model, tools, instructions: 'Be brief.', stopWhen: stepCountIs(5) }
  const handle = aiSdk.chatRoutes({ log, tenant: () => TENANT, agent, watch: false, lockWaitMs: 10_000, ...options })
  const headers = { 'content-type': 'application/json' }
  const fetch = (url, init) => handle(new Request(url, { ...init, headers }))

  async function call(method, path, body) {
    const response = await fetch(`http://chat.test/api/chat/${path}`, { method, body: body && JSON.stringify(body) })
    if (!response.ok) throw new Error(`${method} ${path} got ${response.status}: ${await response.text()}`)
    return response.status === 204 ? undefined : response.json()
  }

  return {
    prompts: model.prompts,
    runs,
    call,
    newPage: (id) => new Page(id, { fetch }),
    openPage: async (id) => new Page(id, { fetch }, (await call('GET', id)).messages),
  }
}

/** All that can be read of each chat without changing it, by id. */
export async function readChats({ core, aiSdk }, log) {
  const mine = log.tenant(TENANT)
  const chats = {}
  for (const { header, title, state, usage } of await log.query.summarizeSessions()) {
    const { id } = header
    const { events } = await mine.persistence.readFrom(id, 0)
    const page = await aiSdk.crashSafe(mine, id).load()
    const exports = {}
    for (const format of FORMATS) exports[format] = await core.exportChat(mine, id, { format })
    chats[id] = { header, title, state, usage, events, page, exports }
  }
  return plain(chats)
}

/** The ids of the chats in which the tenant finds a word. */
export const chatsWith = async (log, query) =>
  (await log.tenant(TENANT).query.searchSessions({ query })).items.map(({ header }) => header.id).sort()

/** A file's bytes become base64, so that a request can be kept as JSON. */
function withBytesAsText(key, value) {
  return this[key] instanceof Uint8Array ? { base64: Buffer.from(this[key]).toString('base64') } : value
}

/** Opens a chat on a page and sends a new prompt. `sent` is the messages that the model got for it. */
export async function continueChat(entryPoints, log, id) {
  const server = chatServer(entryPoints, log)
  const page = await server.openPage(id)
  await page.sendMessage({ text: NEXT_PROMPT })
  if (page.error) throw new Error(`${id} did not go on`, { cause: page.error })
  return { page, runs: server.runs, sent: JSON.parse(JSON.stringify(server.prompts[0], withBytesAsText)) }
}
