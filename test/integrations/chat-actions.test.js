// After any sequence of actions, a reload shows exactly what the page showed, and the model is sent that conversation.
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { onBackends } from '../support/backends.js'
import { SECRET } from '../support/chat-agent.js'
import { times } from '../support/effort.js'
import { gist, lastTwoMessages, Page, withoutEarlierOutcomes } from '../support/page.js'
import { start } from '../support/processes.js'
import { scratch } from '../support/stores.js'

const RUNS = Number(process.env.CHAT_RUNS ?? times({ quick: 5, thorough: 20 }))
const WORDS = ['plain', 'look', 'pay', 'paytwice', 'ask', 'think', 'down', 'breaks']
const FILE = { type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,AQID', filename: 'a.png' }
const soon = { interval: 5, timeout: 20_000 }

const linesOf = (path) => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [])

/** One user of one chat. Each request goes to the next server in turn. */
class User {
  #requests = 0
  #prompts = 0
  #checkedRequests = 0
  /** Whether the next POST is delivered to two servers at once. */
  postsTwice = false

  constructor(id, servers, notes, { tenant, sendsWholeList }) {
    Object.assign(this, { id, servers, notes, tenant })
    this.transport = { fetch: this.fetch, ...(!sendsWholeList && { prepareSendMessagesRequest: lastTwoMessages }) }
    this.page = new Page(id, this.transport)
  }

  fetch = async (url, init = {}) => {
    const headers = { 'content-type': 'application/json', 'x-user': this.tenant }
    const send = () =>
      fetch(String(url).replace('http://chat.test', this.servers[this.#requests++ % this.servers.length]), {
        ...init,
        headers,
      })
    if (!this.postsTwice) return send()
    this.postsTwice = false
    const [first, second] = await Promise.all([send(), send()])
    this.otherCopy = first.text()
    return second
  }

  call(path, body) {
    return this.fetch(
      `http://chat.test/api/chat/${this.id}${path}`,
      body && { method: 'POST', body: JSON.stringify(body) },
    )
  }

  async load() {
    const response = await this.call('')
    return response.status === 404 ? { messages: [] } : response.json()
  }

  async newTab() {
    const { messages, resumeFrom } = await this.load()
    const prepareReconnectToStreamRequest = ({ api }) => ({
      api: `${api}/${this.id}/stream?after=${messages.at(-1).id}`,
    })
    const page = new Page(this.id, { ...this.transport, prepareReconnectToStreamRequest }, messages)
    if (resumeFrom !== undefined) await page.resumeStream()
    return page
  }

  prompt(word, hasExtras) {
    return {
      text: `${word} ${this.id}-${this.#prompts++}`,
      ...(hasExtras && { files: [FILE], metadata: { from: 'test' } }),
    }
  }

  pick(role, place) {
    const messages = this.page.messages.filter((message) => message.role === role)
    return messages.at(-1 - (place % messages.length))
  }

  /** Sends a prompt whose answer takes a while, and resolves when the page has some of it. */
  async begin(word) {
    const count = this.page.messages.length
    const sent = this.page.sendMessage(this.prompt(word))
    await vi.waitFor(() => expect(this.page.messages[count + 1]?.parts.length).toBeGreaterThan(1), soon)
    return { sent }
  }

  async check() {
    await this.otherCopy
    const loaded = await this.load()
    const { shown, error } = this.page
    expect(withoutEarlierOutcomes(loaded.messages)).toEqual(withoutEarlierOutcomes(shown))
    const earlierParts = loaded.messages.slice(0, -1).flatMap(({ parts }) => parts)
    expect(earlierParts.filter(({ state }) => /^(input|approval)-/.test(state))).toEqual([])
    expect(JSON.stringify(loaded)).not.toContain(SECRET)
    expect(error?.message ?? 'An error occurred.').toBe('An error occurred.')
    const requests = linesOf(join(this.notes, `${this.id}.prompts`))
    if (requests.length > this.#checkedRequests) this.#checkRequest(JSON.parse(requests.at(-1)), gist(shown))
    this.#checkedRequests = requests.length
  }

  /** The last request has the page's conversation up to the last step, or after a summary, the end of it. */
  #checkRequest(prompt, onPage) {
    const isSummary = ({ content }) => content[1]?.text === 'Gist.'
    const sent = gist(prompt.filter((message) => !isSummary(message)))
    // A stopped answer ends with an empty step, for which nothing was sent.
    const lastStep = this.page.lastMessage.parts.slice(0, -1).findLastIndex(({ type }) => type === 'step-start')
    const beforeLastStep = this.page.shown.with(-1, {
      ...this.page.lastMessage,
      parts: this.page.lastMessage.parts.slice(0, lastStep),
    })
    const comparable = (lines) => (prompt.some(isSummary) ? lines.slice(lines.length - sent.length) : lines)
    expect([onPage, gist(beforeLastStep)].map(comparable)).toContainEqual(sent)
  }
}

async function reply({ page }, isApproved) {
  const [approval] = page.partsIn('approval-requested')
  const question = page.partsIn('input-available').find(({ type }) => type === 'tool-ask')
  if (question)
    await page.addToolOutput({
      tool: 'ask',
      toolCallId: question.toolCallId,
      ...(isApproved ? { output: { city: 'Oslo' } } : { state: 'output-error', errorText: 'no' }),
    })
  else if (approval)
    await page.addToolApprovalResponse({ id: approval.approval.id, approved: isApproved, reason: 'because' })
  return Boolean(approval ?? question)
}

const ACTIONS = {
  send: (user, { word, flag }) => user.page.sendMessage(user.prompt(word, flag)),
  sendTwice(user, { word }) {
    user.postsTwice = !['down', 'breaks'].includes(word)
    return user.page.sendMessage(user.prompt(word))
  },
  regenerate: (user, { place, flag }) =>
    user.page.messages.length > 0 &&
    user.page.regenerate({ messageId: flag ? user.pick('assistant', place)?.id : undefined }),
  edit(user, { word, place, flag }) {
    const messageId = user.pick('user', place)?.id
    return user.page.sendMessage({ ...user.prompt(word, flag), messageId })
  },
  async reply(user, { flag, place }) {
    if (!(await reply(user, flag))) return
    user.postsTwice = place === 0
    await user.page.sendMessage()
  },
  async replyWithPrompt(user, { word, flag }) {
    await reply(user, flag)
    await user.page.sendMessage(user.prompt(word))
  },
  async retry({ page }) {
    const hasOldVerdict = page.messages.some(({ parts }) => parts.some(({ state }) => state === 'approval-responded'))
    if (page.status === 'error' && !hasOldVerdict) await page.sendMessage()
  },
  async stop(user, { flag }) {
    const { sent } = await user.begin(flag ? 'slow' : 'wait')
    await user.call('/stop', {})
    await sent
  },
  async reloadInMidStream(user, { flag }) {
    const { sent } = await user.begin(flag ? 'slow' : 'wait')
    await user.page.stop()
    await sent
    user.page = await user.newTab()
  },
  async secondTab(user, { word }) {
    const other = await user.newTab()
    const { sent } = await user.begin('slow')
    const following = user.newTab()
    await Promise.all([sent, sleep(30).then(() => other.sendMessage(user.prompt(word)))])
    const own = other.shown.slice(user.page.messages.length - 2)
    expect(gist((await following).shown.slice(0, user.page.messages.length))).toEqual(gist(user.page.shown))
    user.page = new Page(user.id, user.transport, [...user.page.messages, ...own])
  },
  async rewind(user, { place, flag }) {
    const message = user.pick(flag ? 'user' : 'assistant', place)
    if (!message) return
    expect((await user.call('/rewind', { messageId: message.id })).status).toBe(204)
    user.page.messages = user.page.messages.slice(0, user.page.messages.indexOf(message))
  },
  async branch(user, { place, flag }) {
    const message = user.pick(flag ? 'user' : 'assistant', place)
    if (!message) return
    const { id } = await (await user.call('/branch', { messageId: message.id })).json()
    const { messages } = await (await user.fetch(`http://chat.test/api/chat/${id}`)).json()
    const expected = user.page.shown.slice(0, user.page.messages.indexOf(message) + 1)
    expect(withoutEarlierOutcomes(messages)).toEqual(withoutEarlierOutcomes(expected))
  },
  reload: async (user) => void (user.page = await user.newTab()),
}

const weighted = [
  ...Object.keys(ACTIONS),
  'send',
  'send',
  'send',
  'reply',
  'reply',
  'reply',
  'retry',
  'edit',
  'regenerate',
]
const step = fc.record({
  action: fc.constantFrom(...weighted),
  word: fc.constantFrom(...WORDS),
  flag: fc.boolean(),
  place: fc.nat(3),
})
const setting = fc.record({ tenant: fc.constantFrom('whole', 'compacting'), sendsWholeList: fc.boolean() })

onBackends(
  (newStore, backend) =>
    test('a reload shows what the page showed, and the model is sent that', { timeout: RUNS * 20_000 }, async () => {
      const [store, notes] = [newStore(), scratch()]
      const servers = []
      for (let count = backend === 'postgres' ? 2 : 1; count > 0; count--) {
        const server = start('chat-server', store, notes)
        await server.ready()
        servers.push(`http://127.0.0.1:${server.output().trim()}`)
      }
      let chats = 0
      const play = async (options, steps) => {
        const user = new User(`chat-${chats++}`, servers, notes, options)
        for (const each of steps) {
          await ACTIONS[each.action](user, each)
          await user.check()
        }
      }
      await fc.assert(fc.asyncProperty(setting, fc.array(step, { minLength: 1, maxLength: 24, size: 'max' }), play), {
        numRuns: RUNS,
      })
      const runs = linesOf(join(notes, 'runs'))
      expect([runs.length > 0, new Set(runs).size]).toEqual([true, runs.length])
    }),
  ['postgres', 'sqlite'],
)
